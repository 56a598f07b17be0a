"""All that an evaluation found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from alphatune.evaluation.calibration import Band
from alphatune.evaluation.comparison import Gap, Score
from alphatune.evaluation.drift import Drift
from alphatune.evaluation.importance import Importance
from alphatune.evaluation.selection import Selection
from alphatune.evaluation.subgroups import Subgroup
from alphatune.evaluation.trade_offs import TradeOff
from alphatune.member.baseline import BaselineModel
from alphatune.records.state import LedgerState


@dataclass(frozen=True)
class Subject:
    """What was evaluated, on which rows."""

    state: LedgerState
    member: str
    time: datetime
    model_files: Mapping[str, str]
    """The SHA-256 of each model's file."""
    source: str
    source_digest: str | None
    selection: Selection
    unlabelled: int
    without_baseline: int
    """How many rows were left out because the baseline is empty in them."""
    has_record: bool
    has_learnt_latest: bool
    """Whether the final model has learnt from later rows than the member's own model has."""
    is_own_model: bool
    """Whether the final model predicts what the member's own model does."""
    lacks_weights: bool
    private_columns: Sequence[str]
    baseline_columns: Sequence[str]
    baseline: BaselineModel | None
    """It is None where there is no baseline, or the file lacks its columns."""
    is_baseline_fitted_here: bool
    widening: float
    has_enough_rows: bool
    """Whether the rows can support an interval and a verdict."""


@dataclass(frozen=True)
class OutcomeFindings:
    title: str
    is_chance: bool
    cases: int
    """How many rows have an outcome other than zero."""
    bands: Sequence[Band]
    trade_offs: Sequence[TradeOff]
    found: Mapping[str, Sequence[float]]
    """By model, the share of the outcome that flagging each whole percentage of the rows finds."""


@dataclass(frozen=True)
class Findings:
    subject: Subject
    scores: Sequence[Score]
    gaps: Sequence[Gap]
    outcomes: Sequence[OutcomeFindings]
    outcomes_left_out: int
    importance: Sequence[Importance]
    subgroups: Sequence[Subgroup]
    periods: Sequence[Subgroup]
    drift: Sequence[Drift]

    def score(self, model: str, metric: str) -> Score | None:
        return next((each for each in self.scores if (each.model, each.metric) == (model, metric)), None)

    def gap(self, rival: str, metric: str) -> Gap | None:
        return next((each for each in self.gaps if (each.rival, each.metric) == (rival, metric)), None)
