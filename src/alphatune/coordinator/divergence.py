"""Stopping a market whose training has exploded, before any money rests on it.

Each loss is measured against the same member's loss before training. A loss that leaps and comes down again
is common, so only the rounds that benefit comes from and the finished models are judged.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from alphatune.coordinator.context import RunContext
from alphatune.coordinator.exchange import Answered
from alphatune.errors import RunError
from alphatune.protocol.messages import Assessment
from alphatune.terms import TrainingTerms

_EXPLODED = 10
"""A loss has exploded at so many times the untrained model's."""
_RECOVERED = 0.9
"""It has recovered once it is back below this share of the untrained model's."""
_SMALLEST_START = math.log(2)
"""A pretrained model or a custom loss may start near zero or below it, where a ratio means nothing."""


def require_stable_runs(context: RunContext, losses: Iterable[Mapping[str, float]], t: int) -> None:
    """Refuse a round of the appraisal in which some run's training loss has exploded at all its members.

    A few extreme labels can raise one member's loss tenfold, so a run of one member must go much further.
    """
    for by_member in losses:
        growth = min(_growth(context, by_member).values(), default=0)
        if growth > (_EXPLODED if len(by_member) > 1 else _EXPLODED**2):
            raise diverged(
                f"training diverged by round {t} of the appraisal, where a model's loss was {growth:,.0f} "
                "times the untrained model's",
                context.terms.training,
            )


def require_sound_model(
    context: RunContext,
    model: str,
    assessments: Sequence[Answered[Assessment]],
    weights: Mapping[str, float],
    curve: Iterable[float],
) -> None:
    """Refuse a finished model that has exploded on every member's held-out rows.

    If its training `curve` exploded, it must also have recovered for the members with most of the `weights`.
    A model that was chosen among rounds which all trained soundly has not exploded, however wrong it is on
    the held-out rows. They are then unlike the training rows, as later rows can be.
    """
    rows, scores = context.rows, {a.member: a.answer.scores.get(model, {}) for a in assessments}
    growth = _growth(context, {name: own["loss"] for name, own in scores.items() if "loss" in own})
    known = {name: rows[name] for name in context.untrained_loss}
    start = sum(count * _start(context, name) for name, count in known.items()) / (sum(known.values()) or 1)
    losses = list(curve)
    has_leapt = max(losses, default=0) > _EXPLODED * start
    has_learnt = context.terms.training.early_stopping and bool(losses) and losses[-1] < _RECOVERED * start
    least = min(growth.values(), default=0)
    is_down = 2 * sum(weights[name] for name in growth if growth[name] > _RECOVERED) <= sum(weights.values())
    if least == math.inf or (least > _EXPLODED and not has_learnt) or (has_leapt and not is_down):
        raise diverged(
            f"training diverged, and left the {model} model no better than the untrained one",
            context.terms.training,
        )


def diverged(finding: str, training: TrainingTerms) -> RunError:
    """The error of every kind of divergence, with the keys that would help in this market."""
    rates = "each value of training.lr" if len(training.lr) > 1 else "training.lr"
    remedies = [f"Lower {rates} (try {min(training.lr) / 10:g})"]
    if training.server_lr > 1:
        remedies.append("lower training.server_lr")
    if not training.clip[0]:
        remedies.append("set training.clip (try 1)")
    return RunError(
        f"{finding}, so nobody pays. The usual cause is too large a step, which is no member's fault. "
        f"{' or '.join(remedies)}, and run into a new directory"
    )


def _growth(context: RunContext, losses: Mapping[str, float | None]) -> dict[str, float]:
    """Each loss over the untrained model's, where a member has disclosed that. None is not finite."""
    return {
        name: math.inf if loss is None else loss / _start(context, name)
        for name, loss in losses.items()
        if name in context.untrained_loss
    }


def _start(context: RunContext, name: str) -> float:
    return max(context.untrained_loss[name], _SMALLEST_START)
