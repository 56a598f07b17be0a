"""What the terms alone say of each appraisal and tuning method, by the name that the market file gives.

Members and the records may not import the coordinator, so a method has two halves. This one says what is
wrong with its keys and what it will ask. The coordinator's tables hold its rounds, under the same names.
"""

from alphatune.terms.methods.base import AppraisalMethod, TuningMethod, Workload, Workloads
from alphatune.terms.methods.first_order import FirstOrder
from alphatune.terms.methods.in_run import InRun
from alphatune.terms.methods.retraining import Custom, Exact, Probe, Shapley
from alphatune.terms.methods.tuning import Halving, Steering

__all__ = [
    "APPRAISALS",
    "CUSTOM_APPRAISAL",
    "TUNINGS",
    "AppraisalMethod",
    "TuningMethod",
    "Workload",
    "Workloads",
]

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
