"""The market file as validated, frozen values."""

from alphatune.terms.keys import (
    AppraisalTerms,
    FedExTerms,
    Hyperparameters,
    Rules,
    Terms,
    TrainingTerms,
    TuningTerms,
)
from alphatune.terms.member_config import MemberConfig
from alphatune.terms.task import Metric, TaskTerms

__all__ = [
    "AppraisalTerms",
    "FedExTerms",
    "Hyperparameters",
    "MemberConfig",
    "Metric",
    "Rules",
    "TaskTerms",
    "Terms",
    "TrainingTerms",
    "TuningTerms",
]
