"""The plan of a market, as `check` shows it."""

from dataclasses import dataclass

from alphatune.records.entries import Agreed
from alphatune.terms import Terms


@dataclass(frozen=True)
class Plan:
    terms: Terms
    agreed: Agreed
    columns: tuple[list[str], list[list[str]]]
    """The agreed schema by member: a header and rows of text."""
    parameters: int
    appraisal_models: int
    candidates: int
    survivors: dict[int, int]
    """Halving's schedule: how many candidates outlive each round that eliminates some."""
    cost: dict[str, float]
    """Training in reference runs for `appraisal`, `solo` and `tuning`, at the first of each listed value."""
    traffic: int
    """Bytes to and from the coordinator, roughly."""
    memory: int
    """Bytes of models at the coordinator at the peak, roughly."""
