"""What the terms alone say of each appraisal and tuning method, by the name that the market file gives.

Members and the records may not import the coordinator, so a method has two halves. This one says what is
wrong with its keys and what it will ask. The coordinator's tables hold its rounds, under the same names.
"""

from functools import cache
from typing import Any

from alphatune.methods.in_run import InRun
from alphatune.methods.retraining import Custom, Exact, FirstOrder, Probe, Shapley
from alphatune.methods.tuning import Halving, Steering
from alphatune.methods.workload import AppraisalMethod, TuningMethod, Workload, Workloads
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins

APPRAISALS: dict[str, AppraisalMethod] = {
    "in-run": InRun(),
    "exact": Exact(),
    "probe": Probe(),
    "first-order": FirstOrder(),
    "shapley": Shapley(),
}
CUSTOM_APPRAISAL = Custom()
"""The method behind any import path."""

TUNINGS: dict[str, TuningMethod] = {"halving": Halving(), "steer": Steering()}


def appraisal_of(terms: Terms) -> AppraisalMethod:
    return APPRAISALS.get(terms.appraisal.method, CUSTOM_APPRAISAL)


def tuning_of(terms: Terms) -> TuningMethod:
    return TUNINGS[terms.tuning.method]


def workloads_of(terms: Terms, plugins: Plugins) -> Workloads:
    @cache
    def appraisal_among(members: tuple[str, ...]) -> Workload:
        return appraisal_of(terms).workload(terms.model_copy(update={"members": members}), plugins)

    return Workloads(appraisal_among(terms.members), tuning_of(terms).workload(terms), appraisal_among)


def settled_rounds(terms: Terms) -> range:
    return appraisal_of(terms).settled_rounds(terms)


def scored_rounds(terms: Terms) -> range:
    return appraisal_of(terms).scored_rounds(terms)


def free_model_is_pilot(terms: Terms) -> bool:
    """Whether the `fedavg` model, which every member gets, is cut short because some ask a price."""
    return appraisal_of(terms).rounds(terms) < terms.rounds


def appraisal_binding(terms: Terms) -> dict[str, Any]:
    """The keys that an appraisal depends on. It serves any market that agrees on these."""
    bound = {"seed", "rounds", "members", "task", "training", "appraisal", "personal", "privacy", "audit"}
    return terms.model_dump(mode="json", include=bound) | appraisal_of(terms).binding(terms)
