"""Early stopping: a run ends with the moving average of its models that the members scored best.

The run still takes all its rounds, so that its cost and its ledger are known beforehand.
"""

import math
from collections.abc import Mapping

import numpy as np

from alphatune.coordinator.exchange import Exchange
from alphatune.frozen import Frozen
from alphatune.mechanism import report_clipping
from alphatune.protocol.messages import ScoreForTuning
from alphatune.protocol.model import Model, blend
from alphatune.records.ledger import Entry
from alphatune.terms import Terms

_HORIZON = 1 / 6
"""How far back the moving average reaches, as a share of the rounds."""


class Stopping(Frozen):
    average: Model
    best: Model
    scores: dict[str, float]
    """Each member's validation score of the best model."""
    asked: tuple[str, ...]
    """The members who had a say in the last round."""


def take_in(
    terms: Terms, exchange: Exchange, before: Stopping | None, latest: Model, say: Mapping[str, float]
) -> tuple[Stopping, list[Entry]]:
    """Move the average towards a round's model, and have it scored by the members who have a `say`."""
    average = blend(before.average, latest, min(1.0, 1 / (_HORIZON * terms.rounds))) if before else latest
    scores, entries = _scored(exchange, average, say)
    if before and set(before.asked).isdisjoint(say):
        # All who scored the best model are absent, so those who stand in for them score it too.
        of_best, more = _scored(exchange, before.best, say)
        before, entries = before.model_copy(update={"scores": of_best}), entries + more
    if before and before.scores and not improves(terms, before.scores, scores, say):
        return Stopping(average=average, best=before.best, scores=before.scores, asked=(*say,)), entries
    return Stopping(average=average, best=average, scores=scores, asked=(*say,)), entries


def _scored(
    exchange: Exchange, model: Model, say: Mapping[str, float]
) -> tuple[dict[str, float], list[Entry]]:
    answers = list(exchange.ask_all([*say], ScoreForTuning(model=model)))
    scores = {each.member: each.answer.score for each in answers if each.answer.score is not None}
    return scores, [each.entry() for each in answers]


def improves(
    terms: Terms, old: Mapping[str, float], new: Mapping[str, float], say: Mapping[str, float]
) -> bool:
    """Whether the changes in the members' scores, weighted by their say, add up to no loss.

    Where the rule bounds reports, each change is bounded, so that an inflated score cannot choose the round.
    """
    names = [name for name in new if name in old]
    changes = np.array([terms.tuning.objective.as_loss(new[name] - old[name]) for name in names])
    if terms.rules.rule.clips_reports:
        changes = report_clipping.bound_scalars(changes, 0.0)
    return bool(names) and math.fsum(changes * [say[name] for name in names]) <= 0
