"""The market file as validated, frozen values."""

from alphatune.terms.keys import (
    AppraisalTerms,
    FedExTerms,
    Metric,
    Recipe,
    Rules,
    TaskTerms,
    Terms,
    TrainingTerms,
    TuningTerms,
)
from alphatune.terms.seat import Seat

__all__ = [
    "AppraisalTerms",
    "FedExTerms",
    "Metric",
    "Recipe",
    "Rules",
    "Seat",
    "TaskTerms",
    "Terms",
    "TrainingTerms",
    "TuningTerms",
]
