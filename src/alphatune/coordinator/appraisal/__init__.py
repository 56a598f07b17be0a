"""The coordinator's half of each appraisal method. `methods` has the other, under the same names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from alphatune.coordinator.appraisal import first_order, in_run, retraining
from alphatune.coordinator.appraisal.reference import AppraisalState
from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.terms import Terms
from alphatune.terms.values import is_import_path


@dataclass(frozen=True)
class Appraiser:
    step: Callable[[RunContext, Exchange, Any, int], Step]
    """One round, from the state that the last one left, which is None at first."""
    cost: Callable[[RunContext], Cost]
    state: type[AppraisalState] = AppraisalState


_RETRAINING = Appraiser(retraining.appraise_round, retraining.cost)
APPRAISERS = {
    "in-run": Appraiser(in_run.appraise_round, in_run.cost, in_run.PilotState),
    "exact": _RETRAINING,
    "probe": _RETRAINING,
    "first-order": Appraiser(first_order.appraise_round, first_order.cost),
    "shapley": _RETRAINING,
}


def appraiser_for(terms: Terms) -> Appraiser:
    """A custom appraisal weighs coalitions, so it retrains."""
    return _RETRAINING if is_import_path(terms.appraisal.method) else APPRAISERS[terms.appraisal.method]
