"""The model that a member trains on its own rows alone. It is kept in the member's folder."""

import hashlib
import json
from pathlib import Path

from alphatune.member.learner import Learner
from alphatune.protocol.model import Model
from alphatune.records.files import write_atomically


def train(learner: Learner, model: Model, folder: Path) -> int:
    """Train as the reference does, with nobody to merge with, and return the examples processed.

    An empty file records that training diverged.
    """
    trainer, terms, examples, content = learner.trainer(), learner.terms, 0, b""
    for t in range(1, terms.rounds + 1):
        outcome = trainer.train(model, terms.training.hyperparameters(), t)
        examples += outcome.examples
        if not outcome.update:
            break
        model = outcome.update.applied_to(model)
    else:
        content = learner.spec.export(model)
    write_atomically(_path(learner, folder), content)
    return examples


def load(learner: Learner, folder: Path) -> tuple[Model | None, int]:
    """The solo model, or None if it diverged, and the examples processed to make it again if it was lost."""
    path = _path(learner, folder)
    examples = 0 if path.exists() else train(learner, learner.initial, folder)
    content = path.read_bytes()
    return learner.spec.restore(content) if content else None, examples


def _path(learner: Learner, folder: Path) -> Path:
    """The name covers all that the model was made from, so that a stale one is never used."""
    made_from = [learner.terms.appraisal_binding(), learner.data.profile.fingerprint, learner.network.digest]
    digest = hashlib.sha256(json.dumps(made_from, sort_keys=True).encode())
    digest.update(learner.schema.model_dump_json().encode())
    return folder / f"solo-{digest.hexdigest()[:16]}.safetensors"
