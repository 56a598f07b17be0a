"""What a run or an appraisal gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PrivateAttr

from alphatune.api.market import Market, StrPath
from alphatune.errors import InputError
from alphatune.records import files, findings, summary, verification
from alphatune.records.books import Books
from alphatune.records.findings import Flag
from alphatune.records.journal import read_books
from alphatune.records.summary import Cost, ScoreTable, Summary
from alphatune.records.sweep import SweepPoint
from alphatune.records.verification import Verification

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from alphatune.member.network import Network
    from alphatune.schema import Schema

Which = Literal["delivered", "fedavg"]
Factory = str | Callable[..., Any]


class Result(Summary):
    """The fields of result.json, with money as `Decimal`, and the models beside them."""

    _directory: Path = PrivateAttr()
    _books: Books = PrivateAttr()
    _market: Market | None = PrivateAttr(default=None)

    @property
    def directory(self) -> Path:
        return self._directory

    def model(self, which: Which = "delivered", factory: Factory | None = None) -> "nn.Module":
        """The model in evaluation mode. A custom one that was loaded from a directory needs its `factory`."""
        return self._open(which, factory)[0].module

    def predict(
        self, data: Any, which: Which = "delivered", factory: Factory | None = None, **reading: Any
    ) -> "pd.DataFrame":
        """A `prediction` column, and for classes a `probability_CLASS` column each.

        `data` is anything that a member's data may be, with or without the label. `reading` takes a
        member's `encoding`, `delimiter`, `decimal` and `sheet`.
        """
        from alphatune.member.prediction import predict

        return predict(*self._open(which, factory), data, **reading)

    def to_frame(
        self, table: Literal["members", "scores", "benefit", "rounds"] = "members"
    ) -> "pd.DataFrame":
        from alphatune.report.frames import of_result

        return of_result(self._books, self, table)

    def _repr_html_(self) -> str:
        from alphatune.report.pages import notebook_view

        return notebook_view(self._books, self)

    def __repr__(self) -> str:
        payments = {name: f"{payment:f}" for name, payment in self.payments.items()}
        return f"Result(directory={str(self._directory)!r}, currency={self.currency!r}, payments={payments})"

    __str__ = __repr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and dict(self) == dict(other)

    def _open(self, which: Which, factory: Factory | None) -> "tuple[Network, Schema]":
        from alphatune.member.plugins import Plugins
        from alphatune.member.workshop import open_model

        if not (name := {"delivered": files.MODEL, "fedavg": files.FEDAVG}.get(which)):
            raise InputError(f'there is no model "{which}"; the choices are "delivered" and "fedavg"')
        path, market = self._directory / name, self._market
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        verification.check_model(name, path.read_bytes(), self._books)
        if isinstance(factory, str):
            factory = Plugins(Path.cwd()).find(factory)
        elif factory is None and market and ":" in (model := market.terms.task.model or ""):
            factory = Plugins(market._folder, market._code).find(model)
        return open_model(path, factory)


@dataclass(frozen=True)
class Preview:
    """An appraisal. Its scores are on validation rows."""

    directory: Path
    members: list[str]
    benefit: list[list[float]]
    benefit_error: list[list[float]]
    scores: ScoreTable
    cost: Cost
    flags: list[Flag]
    _books: Books = field(repr=False, compare=False)

    def to_frame(self, table: Literal["benefit", "scores"] = "benefit") -> "pd.DataFrame":
        from alphatune.report.frames import of_appraisal

        return of_appraisal(self._books, table)

    def _repr_html_(self) -> str:
        from alphatune.report.pages import notebook_preview

        return notebook_preview(self._books)


def load(out: StrPath) -> Result:
    """The result of a finished run, worked out afresh from its ledger."""
    books = read_books(Path(out))
    if not books.settled:
        raise InputError(f"the run in {out} has not settled; `alphatune run` into it continues it")
    return result_of(Path(out), books)


def verify(out: StrPath) -> Verification:
    """Check a run directory against its ledger. Raises `VerificationError` at the first difference."""
    return verification.verify(Path(out))


def result_of(folder: Path, books: Books, market: Market | None = None) -> Result:
    result = Result(**dict(summary.summarise(books)))
    result._directory, result._books, result._market = folder.absolute(), books, market
    return result


def preview_of(folder: Path, books: Books) -> Preview:
    appraisal, scores = books.appraisal, {name: preview.scores for name, preview in books.previews.items()}
    return Preview(
        folder.absolute(),
        list(books.terms.members),
        appraisal.benefit,
        appraisal.error,
        scores,
        summary.cost(books),
        findings.flags(books),
        books,
    )


def sweep_points(member: str, results: Sequence[Result]) -> list[SweepPoint]:
    return [
        SweepPoint(
            r.bids[member],
            r.payments[member],
            r.influence[member],
            r.scores[member],
            r.score_errors[member],
            r.directory,
        )
        for r in results
    ]
