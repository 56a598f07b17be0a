"""Format 1, as commit 5ac5790 released it. Nothing here may change, or its runs would no longer verify."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations
from operator import attrgetter
from typing import TYPE_CHECKING

from alphatune.mechanism import guard
from alphatune.mechanism.rules import impartial
from alphatune.records.flags import MEASURABLE, Flag, FlagKind, measurably_beats, tuning_metric
from alphatune.records.formats.base import Format
from alphatune.terms import Terms

if TYPE_CHECKING:
    from alphatune.records.state import LedgerState

_KEYS = {
    "": "format preset seed rounds members task rules training appraisal tuning",
    "task": "label kind model model_options loss columns ignore categorical classes group image_size "
    "pinned_schema",
    "rules": "payment currency decimals reserve tau_alpha tau_pay",
    "training": "optimizer lr lr_decay schedule momentum weight_decay proximal clip epochs steps batch_size "
    "class_weights server server_lr server_momentum server_beta2 server_epsilon threads stack",
    "appraisal": "metric direction method probes permutations curvature",
    "tuning": "metric direction method candidates weights rate eliminate_after fedex",
}
_METRICS = "loss accuracy f1 precision recall auc rmse mae r2"
_NAMES = {
    "task.kind": "classification regression",
    "rules.payment": "paper impartial",
    "training.optimizer": "sgd adamw",
    "training.server": "fedavg fedavgm fedadam fedyogi",
    "appraisal.method": "exact probe first-order shapley",
    "tuning.method": "halving steer",
}
_RESULT = (
    "format members currency bids payments benefit benefit_error influence weights scores score_errors rows "
    "cost flags ledger_hash"
)
_COST = "appraisal solo tuning scoring bytes"
_LONGER, _SHORTER = math.log(1.13), math.log(1.5)


def holds(terms: Terms) -> bool:
    keys = terms.model_dump(mode="json")
    known = all(keys.get(table, keys).keys() <= set(names.split()) for table, names in _KEYS.items())
    metrics = (scored.metric for scored in (terms.appraisal, terms.tuning, terms.tuning.fedex))
    return (
        known
        and all(attrgetter(key)(terms) in names.split() for key, names in _NAMES.items())
        and all(":" in metric or metric in _METRICS.split() for metric in metrics)
    )


def flags(state: LedgerState) -> list[Flag]:
    found = [Flag(kind=kind, member=None) for kind in _market_flags(state)]
    rounds, members = state.appraisal_rounds, state.terms.members
    stretches = {
        name: own for name in members if (own := [r.stretch[name] for r in rounds if name in r.stretch])
    }
    found += [
        Flag(kind="treats-shadows-differently", member=name)
        for name in guard.suspects(stretches, _LONGER, _SHORTER)
    ]
    for k, name in enumerate(members):
        found += [Flag(kind=kind, member=name) for kind in _member_flags(state, k, name)]
    return found


def _market_flags(state: LedgerState) -> Iterator[FlagKind]:
    appraisal = state.appraisal
    benefit, error, places = appraisal.benefit, appraisal.error, range(len(state.terms.members))
    if state.terms.appraisal.method == "first-order":
        yield "first-order"
    if all(benefit[i][k] < 0 for i in places for k in places if i != k):
        yield "all-benefit-negative"
    # A member's help to the others is a sum over their independent validation rows. Three standard
    # errors, not two, because every pair of members is compared.
    helped = [sum(benefit[i][k] for k in places if k != i) for i in places]
    variance = [sum(error[i][k] ** 2 for k in places if k != i) for i in places]
    if all(
        (helped[i] - helped[j]) ** 2 <= 9 * (variance[i] + variance[j]) for i, j in combinations(places, 2)
    ):
        yield "within-noise"


def _member_flags(state: LedgerState, k: int, name: str) -> Iterator[FlagKind]:
    appraisal = state.appraisal
    benefit, error = appraisal.benefit, appraisal.error
    others = [i for i in range(len(benefit)) if i != k]
    harmed = sum(impartial.shown_harmful(benefit[k][i], error[k][i]) for i in others)
    noise = MEASURABLE * math.hypot(*(error[k][i] for i in others))
    if 2 * harmed > len(others) and sum(benefit[k][i] for i in others) < -noise:
        yield "harmful"
    if impartial.is_within_noise(benefit, error, k):
        yield "not-helped"
    if assessment := state.assessments.get(name):
        metric = tuning_metric(state.terms)
        if measurably_beats(assessment, "delivered", "solo", metric) is False:
            yield "as-good-alone"
        if state.bids[name] and measurably_beats(assessment, "delivered", "fedavg", metric) is False:
            yield "no-gain"


FORMAT = Format(
    version=1,
    holds=holds,
    flags=flags,
    result_fields=frozenset(_RESULT.split()),
    cost_fields=frozenset(_COST.split()),
    records_clearing=False,
)
