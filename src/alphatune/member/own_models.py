"""The models that a member trains for itself and keeps: its solo model, and its personal one.

The personal model is the best of the solo model and the shared ones, each fine-tuned on the member's rows.
For a table each of them may also have trees. A model that is lost or damaged is made again.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.splits import FEWEST_HELD_OUT
from alphatune.errors import RunError
from alphatune.learners.network import fine_tuning
from alphatune.learners.network.correction import Correction
from alphatune.learners.network.learner import Learner
from alphatune.mechanism.randomness import derive_seed
from alphatune.member import own_trees
from alphatune.methods import appraisal_binding, free_model_is_pilot
from alphatune.protocol import codec
from alphatune.protocol.forest import network_of
from alphatune.protocol.messages import Origin, SharedModels
from alphatune.protocol.model import Model
from alphatune.records import files
from alphatune.records.files import sha256
from alphatune.schema.thresholds import Decision


@dataclass(frozen=True)
class TrainingResult:
    model: Model | None
    """None if training diverged."""
    trained: int = 0
    scored: int = 0


@dataclass(frozen=True)
class FinishedModel:
    """A model as its owner uses it: with what its private columns add, and with its thresholds."""

    model: Model
    correction: Correction | None = None
    decision: Decision | None = None


def path_for(learner: Learner, folder: Path, stem: str, start: str = "") -> Path:
    """The name covers all that the model was made from, so that a stale one is never used."""
    made_from = [appraisal_binding(learner.terms), learner.data.profile.fingerprint, learner.network.digest]
    digest = hashlib.sha256(json.dumps(made_from, sort_keys=True).encode())
    digest.update((learner.schema_json + start).encode())
    return folder / f"{stem}-{digest.hexdigest()[:16]}.safetensors"


def kept(
    learner: Learner, path: Path, make: Callable[[], TrainingResult], *, afresh: bool = False
) -> TrainingResult:
    """The model at `path`, and the work that it took if it had to be made. An empty file is a divergence."""
    made = TrainingResult(None)
    if afresh or (content := files.read_if_checked(path)) is None:
        made = make()
        files.write_with_checksum(
            path, content := export(learner, FinishedModel(made.model)) if made.model else b""
        )
    return TrainingResult(learner.spec.restore(content) if content else None, made.trained, made.scored)


def export(learner: Learner, own: FinishedModel) -> bytes:
    """The content of the model's file, which names its owner so that it is not shared unawares."""
    return learner.builder.export(
        learner.schema, own.model, own.decision, learner.name, learner.owner_data, own.correction
    )


def train_solo(learner: Learner, initial: Model, folder: Path) -> TrainingResult:
    return kept(learner, _solo_path(learner, folder), lambda: _make_solo(learner, initial), afresh=True)


def load_solo(learner: Learner, folder: Path) -> TrainingResult:
    return kept(learner, _solo_path(learner, folder), lambda: _make_solo(learner, learner.initial))


def record_solo(learner: Learner, solo: FinishedModel, folder: Path) -> None:
    """Write the solo model's file again, if finishing it has changed it."""
    path, content = _solo_path(learner, folder), export(learner, solo)
    if content != files.read_if_checked(path):
        files.write_with_checksum(path, content)


def _solo_path(learner: Learner, folder: Path) -> Path:
    return path_for(learner, folder, "solo")


def _make_solo(learner: Learner, model: Model) -> TrainingResult:
    """Beside personal models it gets their care too, or sharing would be credited with what care brings.

    A member that holds the market's start has that without the market, and reads it from its own disk.
    """
    trainer, terms, examples = learner.trainer(), learner.terms, 0
    holds_start = terms.start_held_by(learner.name)
    model = learner.builder.earlier(learner.schema) if holds_start else model
    if terms.personal.enabled:
        fit = fine_tuning.fine_tune if holds_start else fine_tuning.train_alone
        if not (best := fit(trainer, learner.scorer(), network_of(model))):
            return TrainingResult(None)
        return TrainingResult(own_trees.for_solo(learner, best.model, model), best.examples, best.scored)
    model = network_of(model)
    for t in range(1, terms.rounds + 1):
        outcome = trainer.train(model, terms.training.hyperparameters(), t)
        examples += outcome.examples
        if not outcome.update:
            return TrainingResult(None, examples)
        model = outcome.update.applied_to(model)
    return TrainingResult(model, examples)


@dataclass(frozen=True)
class Candidates:
    by_origin: dict[Origin, TrainingResult]

    @property
    def work(self) -> dict[str, int]:
        made = self.by_origin.values()
        return {"trained": sum(each.trained for each in made), "scored": sum(each.scored for each in made)}

    def best(self, learner: Learner, without: Origin | None = None) -> tuple[Origin, Model]:
        """The one to keep, going by the validation rows."""
        models = {name: made.model for name, made in self.by_origin.items() if made.model and name != without}
        if not models:
            raise RunError(f"{learner.name} has no model that it could keep, so nobody pays")
        terms = learner.terms
        choice = fine_tuning.choose(learner.scorer(), models, free_model_is_pilot(terms), bool(terms.privacy))
        return choice, own_trees.without_idle_trees(models[choice])


def candidates(learner: Learner, shared: SharedModels, folder: Path, *, afresh: bool = False) -> Candidates:
    """Each fine-tuned model is kept, so the free one is tuned once, for the preview and for the end.

    With `afresh` the last is tuned even if it is at hand, so that asking again reports the same work.
    """
    made: dict[Origin, TrainingResult] = {"solo": load_solo(learner, folder)}
    for name, model in shared.items():
        path = path_for(learner, folder, f"tuned-{name}", codec.digest(model))
        make = partial(_fine_tuned, learner, model, made["solo"].model)
        made[name] = kept(learner, path, make, afresh=afresh and name == [*shared][-1])
    return Candidates(made)


def latest_rows(learner: Learner) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Under a split by time, the held-out rows for the deployed model to learn from, and to validate on."""
    data, seed = learner.data, derive_seed(learner.terms.seed, "latest")
    later = np.union1d(data.spare, np.union1d(data.splits["validation"], data.splits["test"]))
    later = later[later < data.given["train"]]
    if data.times is None or len(np.unique(data.units.of_row[later])) < 2 * FEWEST_HELD_OUT:
        return None
    is_learnt = data.units.deal(later, [2, 1], seed) == 0
    return later[is_learnt], later[~is_learnt]


def with_latest_rows(
    learner: Learner, model: Model, learnt: NDArray[Any], held_out: NDArray[Any]
) -> TrainingResult:
    """The model to deploy, which under a split by time must also learn from the rows that were held out.

    It is fine-tuned on all the rows, or trained on the latest alone if that is clearly better, as it is once
    the pattern has changed. A third of the held-out rows say which, and when to stop.
    """
    data = learner.data
    every, latest, validation = (
        data.prepare(learner.schema, rows, learner.network.device, is_scored=False)
        for rows in (np.union1d(data.splits["train"], learnt), learnt, held_out)
    )
    trainer, scorer = learner.trainer(), replace(learner.scorer(), rows=validation)
    network, rows = network_of(model), {"latest": latest, "every": every}
    tried = {
        "latest": fine_tuning.train_alone(replace(trainer, rows=latest), scorer, network),
        "every": fine_tuning.fine_tune(replace(trainer, rows=every), scorer, network),
    }
    models = {
        name: own_trees.continued(learner, found.model if found else network, model, rows[name], scorer)
        for name, found in tried.items()
    }
    work = [found for found in tried.values() if found]
    return TrainingResult(
        models[fine_tuning.choose(scorer, models)], sum(w.examples for w in work), sum(w.scored for w in work)
    )


def save_personal(learner: Learner, personal: FinishedModel, folder: Path) -> str:
    """Write the personal model's file, and return its SHA-256."""
    content = export(learner, personal)
    files.write_atomically(folder / files.PERSONAL, content)
    return sha256(content)


def _fine_tuned(learner: Learner, shared: Model, solo: Model | None) -> TrainingResult:
    """If fine-tuning diverges, the shared network stands as it is."""
    best = fine_tuning.fine_tune(learner.trainer(), learner.scorer(), network_of(shared))
    model = own_trees.for_personal(learner, best.model if best else network_of(shared), shared, solo)
    return TrainingResult(model, best.examples, best.scored) if best else TrainingResult(model)
