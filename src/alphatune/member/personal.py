"""A member's personal model: the best of its solo model and the shared ones, each fine-tuned on its rows."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from alphatune.errors import RunError
from alphatune.member import own_models, solo
from alphatune.member.learner import Learner
from alphatune.member.learning import fine_tuning
from alphatune.member.own_models import Made
from alphatune.protocol import codec
from alphatune.protocol.messages import Origin, SharedModels
from alphatune.protocol.model import Model
from alphatune.records import files
from alphatune.records.ledger import sha256
from alphatune.schema.decision import Decision


@dataclass(frozen=True)
class Candidates:
    by_origin: dict[Origin, Made]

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
        choice = fine_tuning.choose(learner.scorer(), models, terms.free_model_is_pilot, bool(terms.privacy))
        return choice, models[choice]


def candidates(learner: Learner, shared: SharedModels, folder: Path, *, afresh: bool = False) -> Candidates:
    """Each fine-tuned model is kept, so the free one is tuned once, for the preview and for the end.

    With `afresh` the last is tuned even if it is at hand, so that asking again reports the same work.
    """
    made: dict[Origin, Made] = {"solo": solo.load(learner, folder)}
    for name, model in shared.items():
        path = own_models.path_for(learner, folder, f"tuned-{name}", codec.digest(model))
        made[name] = own_models.kept(
            learner, path, partial(_fine_tuned, learner, model), afresh=afresh and name == [*shared][-1]
        )
    return Candidates(made)


def save(learner: Learner, model: Model, decision: Decision | None, folder: Path) -> str:
    """Write the personal model's file, and return its SHA-256."""
    content = own_models.export(learner, model, decision)
    files.write_atomically(folder / files.PERSONAL, content)
    return sha256(content)


def _fine_tuned(learner: Learner, model: Model) -> Made:
    """If fine-tuning diverges, the shared model stands as it is."""
    best = fine_tuning.fine_tune(learner.trainer(), learner.scorer(), model)
    return Made(best.model, best.examples, best.scored) if best else Made(model)
