"""The model that a member trains on its own rows alone."""

from pathlib import Path

from alphatune.member import own_models
from alphatune.member.learner import Learner
from alphatune.member.learning import fine_tuning
from alphatune.member.own_models import Made
from alphatune.protocol.model import Model
from alphatune.records import checksums
from alphatune.schema.decision import Decision


def train(learner: Learner, initial: Model, folder: Path) -> Made:
    return own_models.kept(learner, _path(learner, folder), lambda: _make(learner, initial), afresh=True)


def load(learner: Learner, folder: Path) -> Made:
    return own_models.kept(learner, _path(learner, folder), lambda: _make(learner, learner.initial))


def record(learner: Learner, model: Model, decision: Decision, folder: Path) -> None:
    """Write the solo model's file again, with its thresholds."""
    checksums.write(_path(learner, folder), own_models.export(learner, model, decision))


def _path(learner: Learner, folder: Path) -> Path:
    return own_models.path_for(learner, folder, "solo")


def _make(learner: Learner, model: Model) -> Made:
    """Beside personal models it gets their care too, or sharing would be credited with what care brings.

    A member that holds the market's start has that without the market, and reads it from its own disk.
    """
    trainer, terms, examples = learner.trainer(), learner.terms, 0
    holds_start = terms.start_held_by(learner.name)
    model = learner.builder.start(learner.schema) if holds_start else model
    if terms.personal.enabled:
        fit = fine_tuning.fine_tune if holds_start else fine_tuning.train_alone
        best = fit(trainer, learner.scorer(), model)
        return Made(best.model, best.examples, best.scored) if best else Made(None)
    for t in range(1, terms.rounds + 1):
        outcome = trainer.train(model, terms.training.hyperparameters(), t)
        examples += outcome.examples
        if not outcome.update:
            return Made(None, examples)
        model = outcome.update.applied_to(model)
    return Made(model, examples)
