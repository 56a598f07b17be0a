"""Reading which rows had their event, and recognising a table that holds censored times."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import canonical
from alphatune.data.columns import Column
from alphatune.data.roles import title_of, title_words
from alphatune.errors import InputError
from alphatune.schema import NO, YES
from alphatune.tasks.multilabel.labels import read_flags
from alphatune.wording import listed

SEEN = {"event", "dead", "died", "death", "deceased", "1:deceased"}
CENSORED = {"censored", "alive", "living", "0:living"}

_MEANS_CENSORED = {"cnsr", "censored", "alive", "survived", "living"}
"""A yes in a column with such a title means that no event was seen. CNSR is the name that CDISC gives it."""
_EITHER_WAY = {"censor", "cens", "censoring", "censorship"}
"""Published tables under such titles mark events by 1 about as often as they mark censored times so."""
_REVERSING = {"not", "no", "non", "free", "without", "active", "ongoing", "open", "current", "inforce"}
"""Under a title with such a word, as in `event_free` or `not_censored`, a yes may mean the opposite."""
_EVENTS = {
    *("e", "event", "status", "died", "dead", "death", "deceased", "observed", "churn", "churned"),
    *("fstat", "fustat", "relapse", "relapsed", "recurrence", "progression", "progressed"),
    *("lapsed", "defaulted", "failed", "failure"),
}
_BESIDE_EVENTS = {"os", "pfs", "dfs", "dss", "rfs", "vital", "survival", "flag", "indicator", "is", "patient"}
_TIMES = {
    *("t", "time", "futime", "days", "weeks", "months", "years", "duration", "survival", "tenure"),
    *("aval", "os", "pfs", "dfs", "followup", "follow", "survtime", "tte", "lenfol"),
}
_CODES = {"0", "1", "2", "3", "4"}
_REMEDY = (
    "no event that is understood. Correct it, or list the values that mean the event in `task.event_values`."
)


def read_events(column: Column, event_values: Iterable[str] = ()) -> NDArray[Any]:
    """1 where the event was seen, and 0 where the time is censored."""
    held, words = _values(column), _words(column)
    if named := {*map(canonical, event_values)}:
        is_other_code = len(held) > 1 and held.isdisjoint(named) and not held | named <= _CODES
        if is_other_code and not column.tables[0].rows_apart:
            raise InputError(
                f"{column.about} holds none of `task.event_values`, so every time would count as censored. "
                "Add the value that means the event at this member."
            )
        return read_flags(column, named, held - named, _REMEDY)
    if "cnsr" in words and all(value.isdigit() for value in held):
        return read_flags(column, {"0"}, held - {"0"}, _REMEDY)
    is_coded = held <= _CODES and not held <= YES | NO
    if is_coded or (words & (_EITHER_WAY | _REVERSING) and held & (YES | NO)):
        raise InputError(
            f"{column.about} holds {listed(sorted(held))}, and it is not plain which of those means that the "
            f"event was seen. Say so under [task], as in `event_values = [{max(held)}]`. Every other value "
            "then counts as censored."
        )
    yes, no = (NO, YES) if words & _MEANS_CENSORED else (YES, NO)
    return read_flags(column, SEEN | yes, CENSORED | no, _REMEDY)


def events_beside(label: Column, columns: Iterable[Column]) -> list[Column]:
    """The columns that seem to say whether the label, as a length of time, ended in an event."""
    if label.cells.has_words or (label.cells.numbers < 0).any() or len(_values(label)) < 3:
        return []
    is_time = not _TIMES.isdisjoint(title_words(title_of(label)))
    return [column for column in columns if _is_event(column, is_time)]


def _is_event(column: Column, label_is_time: bool) -> bool:
    words = _words(column)
    is_about_censoring = any(re.fullmatch("cnsr|cens|censor.*", word) for word in words)
    if not (is_about_censoring or (label_is_time and words & (_EVENTS | _MEANS_CENSORED))):
        return False
    held = _values(column)
    is_plain = is_about_censoring or words <= _EVENTS | _MEANS_CENSORED | _BESIDE_EVENTS
    if held & (SEEN | CENSORED):
        return len(held) <= len(_CODES)
    return len(held) > 1 and (is_plain or "status" not in words) and held <= YES | NO | _CODES


def _words(column: Column) -> set[str]:
    """SAS's short names run words together, as in OSCNSR."""
    return {"cnsr" if word.endswith("cnsr") else word for word in title_words(title_of(column))}


def _values(column: Column) -> set[str]:
    codes, texts = column.cells.categories()
    return {texts[code] for code in np.unique(codes[~column.cells.missing])}
