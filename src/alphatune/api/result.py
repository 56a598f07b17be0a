"""What a run or an appraisal gives back, and the models that come with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PrivateAttr

from alphatune import interrupts
from alphatune.api.market import Market, resolved
from alphatune.mechanism.rules import Settle
from alphatune.records import verification
from alphatune.records.flags import Flag
from alphatune.records.forecasts import Gain, gains
from alphatune.records.formats import format_of
from alphatune.records.state import LedgerState
from alphatune.records.store import read_state
from alphatune.records.summary import Cost, ScoreTable, Summary
from alphatune.records.verification import Verification
from alphatune.report.publishing import every_page
from alphatune.report.sweeps import SweepPoint, Varied
from alphatune.report.view import MarketView
from alphatune.serving.stored_models import Which, model_path, owner_data_in, require_settled
from alphatune.serving.trained_model import Exported, Factory, TrainedModel
from alphatune.terms.plugins import Plugins
from alphatune.terms.values import StrPath

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn

    from alphatune.api.evaluation import Evaluation


class HasModels:
    """The methods by which a result or a preview opens the model files in its directory."""

    if TYPE_CHECKING:

        @property
        def directory(self) -> Path: ...
        @property
        def _state(self) -> LedgerState: ...
        @property
        def _market(self) -> Market | None: ...

    def model(
        self, which: Which | None = None, factory: Factory | None = None, *, member: str | None = None
    ) -> "nn.Module":
        """A model in evaluation mode: by default the `member`'s personal one, and otherwise the delivered.

        A custom model that was loaded from a directory needs its `factory`.
        """
        return self._open(which, factory, member).module

    def prepare(self, data: Any, *, member: str | None = None, **reading: Any) -> "Tensor":
        """The rows of `data` as this market's models receive them, with any private columns of `member`."""
        from alphatune.serving.prediction import prepared

        if member is not None:
            return self._open("solo", None, member).prepare(data, **reading)
        reading = {"folder": self._folder(), **reading}
        return prepared(self._state.agreed.data_schema, data, **reading).take(slice(None))

    def predict(
        self,
        data: Any,
        which: Which | None = None,
        factory: Factory | None = None,
        *,
        member: str | None = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """The predictions of the model that `model` would give. `options` are `TrainedModel.predict`'s."""
        return self._open(which, factory, member).predict(data, **options)

    def export(
        self,
        out: StrPath,
        which: Which | None = None,
        factory: Factory | None = None,
        *,
        member: str | None = None,
        **options: Any,
    ) -> Exported:
        """Write the model that `model` would give. `options` are `TrainedModel.export`'s."""
        return self._open(which, factory, member).export(out, **options)

    def _open(self, which: Which | None, factory: Factory | None, member: str | None) -> TrainedModel:
        path, own = (
            model_path(self.directory, self._state, which, member),
            owner_data_in(self.directory, member),
        )
        return TrainedModel(path, self._factory(factory), self._folder(), owner_data=own)

    def _factory(self, given: Factory | None) -> Factory | None:
        if given is None and self._market and ":" in (model := self._market.terms.task.model or ""):
            return resolved(self._market).plugins.find(model)
        return given

    def _folder(self) -> Path:
        return resolved(self._market).plugins.folder if self._market else Path()


class Result(Summary, HasModels):
    """The fields of result.json, with money as `Decimal`, and the models beside them."""

    _directory: Path = PrivateAttr()
    _state: LedgerState = PrivateAttr()
    _market: Market | None = PrivateAttr(default=None)

    @property
    def directory(self) -> Path:
        return self._directory

    def evaluate(
        self, data: Any = None, *, member: str, factory: Factory | None = None, **options: Any
    ) -> "Evaluation":
        """What `alphatune.evaluate` gives for this run. Without `data`, it is on the member's test rows."""
        from alphatune.api.evaluation import evaluate

        if data is None and self._market and (own := resolved(self._market).configs.get(member)):
            data = own.data if own.test is None else own.test
            options = own.model_dump(include={"encoding", "delimiter", "sheet"}) | options
        options = {"folder": self._folder(), "factory": self._factory(factory), **options}
        return evaluate(self._directory, data, member=member, **options)

    def to_frame(
        self, table: Literal["members", "scores", "benefit", "rounds"] = "members"
    ) -> "pd.DataFrame":
        from alphatune.report.frames import of_result

        return of_result(self._state, self, table)

    def _repr_html_(self) -> str:
        from alphatune.report.pages import notebook_view

        return notebook_view(MarketView(self._state, self))

    def __repr__(self) -> str:
        payments = {name: f"{payment:f}" for name, payment in self.payments.items()}
        where = f"directory={str(self._directory)!r}" + ", is_trial=True" * self.is_trial
        return f"Result({where}, currency={self.currency!r}, payments={payments})"

    __str__ = __repr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and dict(self) == dict(other)


@dataclass(frozen=True)
class Preview(HasModels):
    """An appraisal. Its scores are on validation rows, and its models are those made before the bids."""

    directory: Path
    members: list[str]
    benefit: list[list[float]]
    benefit_error: list[list[float]]
    scores: ScoreTable
    cost: Cost
    flags: list[Flag]
    forecasts: dict[str, Gain]
    _state: LedgerState = field(repr=False, compare=False)
    _market: Market | None = field(default=None, repr=False, compare=False)

    def to_frame(self, table: Literal["benefit", "scores"] = "benefit") -> "pd.DataFrame":
        from alphatune.report.frames import of_appraisal

        return of_appraisal(self._state, table)

    def _repr_html_(self) -> str:
        from alphatune.report.pages import notebook_preview

        return notebook_preview(MarketView(self._state))


def load(out: StrPath) -> Result | Preview:
    """The result of a finished run, worked out afresh from its ledger.

    A run that an earlier release left unfinished cannot be continued, and gives its preview if it has one.
    """
    state = read_state(Path(out))
    if state.phase and state.appraised and not state.is_latest:
        return preview_of(Path(out), state)
    require_settled(out, state)
    return result_of(Path(out), state)


@interrupts.watched()
def verify(out: StrPath, rule: str | Settle | None = None) -> Verification:
    """Check a run directory against its ledger. Raises `VerificationError` at the first difference.

    Payments under a custom rule are recomputed only if `rule` gives its function or its import path.
    """
    function = Plugins(Path.cwd()).find(rule) if isinstance(rule, str) else rule
    return verification.verify(Path(out), function, every_page)


def state_of(outcome: Result | Preview) -> LedgerState:
    """The ledger behind a result or a preview, which is not public."""
    return outcome._state


def result_of(folder: Path, state: LedgerState, market: Market | None = None) -> Result:
    result = Result(**dict(format_of(state).summarise(state)))
    result._directory, result._state, result._market = folder.absolute(), state, market
    return result


def preview_of(folder: Path, state: LedgerState, market: Market | None = None) -> Preview:
    appraisal, scores = state.appraisal, {name: preview.scores for name, preview in state.previews.items()}
    return Preview(
        folder.absolute(),
        list(state.terms.members),
        appraisal.benefit,
        appraisal.error,
        scores,
        format_of(state).cost(state),
        format_of(state).flags(state),
        gains(state),
        state,
        market,
    )


def sweep_points(member: str, results: Sequence[Result], varied: Varied) -> list[SweepPoint]:
    return [
        SweepPoint(
            r.bids[member],
            r.payments[member],
            r.influence[member],
            r.scores[member] | state_of(r).assessments[member].scores,
            r.score_errors[member] | state_of(r).assessments[member].errors,
            r.directory,
            r.trained,
            member in r.took_part,
            r.limits[member],
            r.asks[member],
            r.price,
            member in r.trained,
            varied,
            member,
        )
        for r in results
    ]
