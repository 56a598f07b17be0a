"""What one bid of a sweep bought and cost."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path


@dataclass(frozen=True)
class SweepPoint:
    bid: Decimal
    payment: Decimal
    influence: float
    scores: dict[str, dict[str, float | None]]
    """The member's own, by `solo`, `fedavg` or `delivered` and then by metric, on its test rows."""
    score_errors: dict[str, dict[str, float | None]]
    directory: Path
