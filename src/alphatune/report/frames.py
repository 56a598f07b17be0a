"""A result as data frames. Money stays `Decimal`, and an undefined score is missing."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import pandas as pd

from alphatune.errors import InputError
from alphatune.records.books import Books
from alphatune.records.summary import Summary
from alphatune.report.notation import listing

Rows = Iterator[tuple[Any, ...]]


def frame(books: Books, summary: Summary, table: str) -> pd.DataFrame:
    """One row for each observation, ready for `pivot`, `groupby` or a plotting library."""
    if table not in _TABLES:
        choices = listing([f'"{name}"' for name in _TABLES])
        raise InputError(f'there is no table "{table}"; the choices are {choices}')
    rows, columns = _TABLES[table]
    found = pd.DataFrame(rows(books, summary), columns=columns)
    return found.astype({"score": float, "error": float}) if table == "scores" else found


def _members(books: Books, summary: Summary) -> Rows:
    for name in summary.members:
        bid, payment = summary.bids[name], summary.payments[name]
        tuned = summary.influence[name], summary.weights[name]
        yield name, bid, bid - payment, payment, *tuned, books.agreed.rows[name].train


def _scores(books: Books, summary: Summary) -> Rows:
    for name, models in summary.scores.items():
        for model, scores in models.items():
            for metric, score in scores.items():
                yield name, model, metric, score, summary.score_errors[name][model][metric]


def _benefit(books: Books, summary: Summary) -> Rows:
    for (i, helper), (k, helped) in product(enumerate(summary.members), repeat=2):
        yield helper, helped, summary.benefit[i][k], summary.benefit_error[i][k]


def _rounds(books: Books, summary: Summary) -> Rows:
    for (t, record), name in product(enumerate(books.tuning_rounds, start=1), summary.members):
        yield t, name, record.influence[name], record.weights[name]


_TABLES: dict[str, tuple[Callable[[Books, Summary], Rows], list[str]]] = {
    "members": (_members, ["member", "bid", "received", "payment", "influence", "weight", "training_rows"]),
    "scores": (_scores, ["member", "model", "metric", "score", "error"]),
    "benefit": (_benefit, ["helper", "helped", "benefit", "error"]),
    "rounds": (_rounds, ["round", "member", "influence", "weight"]),
}
