"""Format 2, which adds pilots, asks, personal models and withdrawal, and records the rule's decision."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from alphatune.mechanism import update_checks
from alphatune.records.flags import SCORE_FLAGS, Flag, measurably_beats, tuning_metric
from alphatune.records.formats import v1
from alphatune.records.formats.base import Format

if TYPE_CHECKING:
    from alphatune.records.entries import AppraisalRound
    from alphatune.records.state import LedgerState
    from alphatune.terms import Terms

_LONGEST_UPDATE = 3.0
_LEAST_NOVELTY = 0.3


def flags(state: LedgerState) -> list[Flag]:
    """Format 1's flags and the checks on pilots. A member is judged on its personal model, if any."""
    if not state.terms.personal.enabled:
        return [*_update_flags(state), *v1.flags(state)]
    of_appraisal = [flag for flag in v1.flags(state) if flag["kind"] not in SCORE_FLAGS]
    return [*_update_flags(state), *of_appraisal, *_personal_flags(state)]


def update_flags(terms: Terms, rows: Mapping[str, float], rounds: Sequence[AppraisalRound]) -> Iterator[Flag]:
    """The checks on the pilots' updates. `rows` are those that count at each member."""
    settings = terms.training.hyperparameters()
    steps = {
        name: settings.steps or settings.epochs * math.ceil(count / settings.batch_size)
        for name, count in rows.items()
    }
    lengths = {name: [r.lengths[name] for r in rounds if r.lengths] for name in rows}
    for name in update_checks.scaling(
        lengths, steps, settings.lr * terms.appraisal.lr_factor, _LONGEST_UPDATE
    ):
        yield Flag(kind="scales-updates", member=name)
    novelties = {name: [r.novelty[name] for r in rounds if name in r.novelty] for name in rows}
    for name in update_checks.replaying(novelties, _LEAST_NOVELTY):
        yield Flag(kind="replays-updates", member=name)


def _update_flags(state: LedgerState) -> Iterator[Flag]:
    rows = {name: state.agreed.counted_rows(name) for name in state.terms.members}
    return update_flags(state.terms, rows, state.appraisal_rounds)


def _personal_flags(state: LedgerState) -> Iterator[Flag]:
    metric = tuning_metric(state.terms)
    for name, assessment in state.assessments.items():
        if measurably_beats(assessment, "personal", "solo", metric) is False:
            yield Flag(kind="as-good-alone", member=name)
        is_buyer = state.bids[name] if state.cleared.transfers is None else name in state.cleared.transfers
        if is_buyer and measurably_beats(assessment, "personal", "unpaid", metric) is False:
            yield Flag(kind="no-gain", member=name)


FORMAT = Format(
    version=2,
    holds=lambda terms: True,
    flags=flags,
    result_fields=v1.FORMAT.result_fields | {"asks", "trained", "took_part", "payment_ranges", "privacy"},
    cost_fields=v1.FORMAT.cost_fields | {"personal"},
    records_clearing=True,
    records_tasks=True,
)
