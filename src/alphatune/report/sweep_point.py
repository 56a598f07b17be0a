"""What one bid of a sweep would buy and cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path


@dataclass(frozen=True)
class SweepPoint:
    bid: Decimal
    payment: Decimal
    influence: float
    scores: dict[str, dict[str, float | None]]
    """The member's own scores on its test rows, by model and then by metric."""
    score_errors: dict[str, dict[str, float | None]]
    directory: Path
    trained: Sequence[str] = ()
    """The members who trained after the appraisal."""
    took_part: bool = True

    @property
    def model(self) -> str:
        """The model that the member ends with."""
        return "personal" if "personal" in self.scores else "delivered" if self.took_part else "fedavg"
