"""Guessing a task's kind from its label columns, for `init` to propose."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from alphatune.member.data.cells import MISSING, Cells
from alphatune.member.data.kinds.times import CENSORED, SEEN
from alphatune.schema import NO, YES, Kind

FEW = 20
"""A label or a column of codes with at most this many values is taken for classes."""

_TIME_WORDS = {"t", "time", "futime", "days", "weeks", "months", "years", "duration", "survival", "tenure"}
_EVENT_WORDS = {"e", "event", "status", "died", "dead", "death", "deceased", "observed", "churn", "churned"}


def kind_of(labels: Sequence[Cells], is_table: bool) -> Kind:
    if len(labels) > 1:
        return "multilabel" if all(_values(label) <= YES | NO for label in labels) else "regression"
    (label,) = labels
    numbers = label.numbers[~np.isnan(label.numbers)]
    distinct = np.unique(numbers)
    is_code = not (distinct % 1).any() and (not is_table or len(distinct) <= min(FEW, len(numbers) / 2))
    return "classification" if label.worded.sum() > len(numbers) or is_code else "regression"


def is_time(title: str, cells: Cells) -> bool:
    """Whether a column is named as a length of time, and could be one."""
    return bool(_words(title) & _TIME_WORDS) and not cells.worded.any() and not (cells.numbers < 0).any()


def event_among(columns: Mapping[str, Cells]) -> str | None:
    """The title of the one column that is named as an event, and holds only seen and censored."""
    found = [
        title
        for title, cells in columns.items()
        if _words(title) & _EVENT_WORDS and (values := _values(cells)) & SEEN and values <= SEEN | CENSORED
    ]
    return found[0] if len(found) == 1 else None


def _words(title: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", title)}


def _values(cells: Cells) -> set[str]:
    return set(cells.categories()[1]) - MISSING
