"""Fitting a model to one member's own rows, and choosing among the models that it then holds.

Every run here keeps a moving average of its models, and ends with the average that had the lowest validation
loss. The solo model gets the same care as the shared ones, so that sharing is not credited with that care.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from alphatune.learners.network.scoring import Scorer
from alphatune.learners.network.training import Trainer
from alphatune.mechanism.randomness import derive_seed
from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS, Moments, Settings
from alphatune.protocol.model import Model, blend
from alphatune.tasks.measurement import Measurement, contrast
from alphatune.terms import Hyperparameters, Terms

Name = TypeVar("Name", bound=str)

_NEWEST = 0.3
"""The weight of the latest model in the moving average."""
_FINE_RATE = 0.15
"""Fine-tuning's learning rate, as a share of the market's."""
_PATIENCE, _LEAST_PATIENCE = 0.25, 3
"""A run ends once this share of its rounds in a row, or else this number, has brought no better model."""
_DOUBT = 0.5
"""The lead, in standard errors, that a model needs to be chosen over one that comes after it."""
_DOUBT_OF_SOLO = 3.0
"""The lead that the solo model needs over a finished shared one. It was stopped on these very rows."""
_LEAD_WITHOUT_CASES = 3.0
"""The summed lead that it needs on rows with hardly a case, whose standard error is too small to trust.

This is the rule of three: to see no case is surprising only under a model that expects over three.
"""


@dataclass(frozen=True)
class Candidate:
    model: Model
    loss: float
    """The loss on the validation rows."""
    examples: int
    """How many examples were trained on to make it."""
    scored: int
    """How many validation examples were scored to make it."""


def train(trainer: Trainer, scorer: Scorer, initial: Model) -> Candidate | None:
    """The best model on the way through the market's training on the trainer's rows."""
    return _best_average(trainer, scorer, initial, trainer.terms.training.hyperparameters())


def train_alone(trainer: Trainer, scorer: Scorer, initial: Model) -> Candidate | None:
    """The solo model: the market's training on this member's rows alone, and then fine-tuning.

    It is None if training diverged before it had improved on the initial model.
    """
    trained = train(trainer, scorer, initial)
    tuned = trained and fine_tune(trainer, scorer, trained.model)
    if not trained or not tuned:
        return trained
    return replace(tuned, examples=trained.examples + tuned.examples, scored=trained.scored + tuned.scored)


def fine_tune(trainer: Trainer, scorer: Scorer, start: Model) -> Candidate | None:
    """The best model on the way from `start`, which is `start` itself if no round improves on it.

    It is None if training diverged before any improvement, or if no model has a finite loss.
    """
    terms = trainer.terms
    gentle = terms.model_copy(
        update={
            "seed": derive_seed(terms.seed, "fine-tuning"),
            "rounds": terms.fine_tuning_rounds,
            "training": terms.training.model_copy(
                update={"schedule": "constant", "server": "fedavg", "server_lr": 1.0}
            ),
        }
    )
    usual = terms.training.hyperparameters()
    hyperparameters = usual.model_copy(update={"lr": usual.lr * _FINE_RATE, "lr_decay": 1.0, "proximal": 0.0})
    return _best_average(replace(trainer, terms=gentle), scorer, start, hyperparameters)


def choose(
    scorer: Scorer, candidates: Mapping[Name, Model], free_is_pilot: bool = False, are_noisy: bool = False
) -> Name:
    """The name of the candidate to keep. Later ones have learnt from more rows, so they win a close call.

    A lead on a few validation rows is mostly luck. But where the shared models `are_noisy`, as under privacy,
    the solo model is often truly better, and needs no more of a lead than any other.
    """
    measured = {name: _validation_loss(scorer, model) for name, model in candidates.items()}
    *earlier, chosen = candidates
    for name in reversed(earlier):
        ours, theirs = measured[name], measured[chosen]
        if ours and theirs:
            lead, error = contrast([(1.0, theirs), (-1.0, ours)])
            is_finished = chosen != "fedavg" or not free_is_pilot
            if name == "solo" and is_finished and not are_noisy:
                wins = lead > _DOUBT_OF_SOLO * error and (
                    scorer.has_enough_cases or lead * len(scorer.rows) > _LEAD_WITHOUT_CASES
                )
            else:
                wins = lead > _DOUBT * error
            chosen = name if wins else chosen
        elif ours:
            chosen = name
    return chosen


def _best_average(
    trainer: Trainer, scorer: Scorer, start: Model, hyperparameters: Hyperparameters
) -> Candidate | None:
    """Train while that helps, with the server's optimiser stepping on this member's update alone."""
    training, moments = trainer.terms.training, Moments()
    settings = Settings(training.server_momentum, training.server_beta2, training.server_epsilon)
    model = average = best = start
    lowest, examples, scorings = _validation_loss(scorer, start), 0, 1
    patience, improved = _patience(trainer.terms, hyperparameters), 0
    for t in range(1, trainer.terms.rounds + 1):
        outcome = trainer.train(model, hyperparameters, t)
        examples += outcome.examples
        if not (update := outcome.update):
            lowest = None if best is start else lowest
            if trainer.terms.privacy:
                _take_as_long(trainer, scorer, start, hyperparameters, t)
            break
        step, moments = SERVER_OPTIMIZERS[training.server].step(update.delta, moments, settings)
        model = Model(
            parameters=model.parameters + training.server_lr * step,
            buffers=update.buffers,
            counters=update.counters,
        )
        average = blend(average, model, _NEWEST)
        loss, scorings = _validation_loss(scorer, average), scorings + 1
        if loss and (not lowest or loss.value < lowest.value):
            best, lowest, improved = average, loss, t
        if t - improved >= patience:
            break
    return Candidate(best, lowest.value, examples, scorings * len(scorer.rows)) if lowest else None


def _patience(terms: Terms, hyperparameters: Hyperparameters) -> int:
    """A falling rate brings its gains late, and the time that a private member takes must reveal nothing."""
    is_steady = terms.training.schedule == "constant" and hyperparameters.lr_decay == 1
    if terms.privacy or not (is_steady and terms.training.early_stopping):
        return terms.rounds
    return max(_LEAST_PATIENCE, math.ceil(_PATIENCE * terms.rounds))


def _take_as_long(
    trainer: Trainer, scorer: Scorer, start: Model, hyperparameters: Hyperparameters, diverged: int
) -> None:
    """Do the work of the rounds that are left, and throw it away.

    The operator chooses `start`, and can make it diverge on one row. An early reply would give that row away.
    """
    _validation_loss(scorer, start)
    for t in range(diverged + 1, trainer.terms.rounds + 1):
        trainer.train(start, hyperparameters, t)
        _validation_loss(scorer, start)


def _validation_loss(scorer: Scorer, model: Model) -> Measurement | None:
    return scorer.measure("loss", scorer.predict(model))
