"""Every source, once it is read: named columns, and rows that know where they are from."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from alphatune.data.splits import Split
from alphatune.errors import InputError
from alphatune.schema import MAX_COLUMNS, MAX_PREPARED_BYTES, fold
from alphatune.schema.notation import DateOrder
from alphatune.wording import gist, listed, quoted

MissingCodes = Mapping[str, tuple[str, ...]] | tuple[str, ...] | None
"""A member's `missing` key, which names values for all columns or by column, or None if it is not set."""


@dataclass(frozen=True)
class Reading:
    """What is known about a source before it is opened."""

    label: str
    columns: tuple[str, ...] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    features: tuple[str, ...] = ()
    """Names besides the label by which the header can be recognised."""
    labelled: bool = True
    """False for rows to be predicted."""
    ignored: tuple[str, ...] = ()
    """The folded names in `task.ignore`."""
    other_labels: tuple[str, ...] = ()
    """The columns after `label` from which the targets are made."""
    weight: str | None = None
    by_line: bool = False
    """Whether a .txt file is plain text with one row on each line, and not a table."""
    folder: Path = Path()
    """The folder from which the path of a pretrained model starts, which is that of the market file."""
    rows_apart: bool = False
    """Whether no row may bear on how another is read, as privacy demands."""
    rename: Mapping[str, str] = field(default_factory=dict)
    """The market's name for each column that the owner calls something else."""
    missing: MissingCodes = None
    """The values that the owner writes for a missing cell, beside the usual ones."""
    dates: DateOrder | None = None
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The values that a model or the terms expect in a column, by its folded name, and none for a number.

    They decide whether a code of SAS, SPSS or Stata is read as itself or as its label.
    """

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label, *self.other_labels)

    @property
    def known_names(self) -> set[str]:
        """The folded names by which a row is recognised as the header."""
        return {fold(name) for name in (self.label, *self.features, *self.rename)}


@dataclass(frozen=True, eq=False)
class Table:
    """The frame's index holds the row numbers that the owner sees, or the file names in a folder."""

    origin: str
    frame: pd.DataFrame
    titles: dict[str, str]
    """The name of each column as its owner wrote or renamed it, by the folded name that the frame uses."""
    delimiter: str | None = None
    tensors: Any = None
    """Inputs that are passed on as they are. Row n of the frame then describes input n."""
    parts: Mapping[Split, "Table"] = field(default_factory=dict)
    """The same rows by split, if the source names its own splits."""
    target_arrays: Any = None
    """Targets that are arrays, stacked. The label's column then holds each row's place among them."""
    made_of: tuple[pd.DataFrame, Mapping[str, pa.ChunkedArray]] | None = None
    """A frame with the Arrow strings that it wraps, which are slow to get back from pandas."""
    missing: MissingCodes = None
    """The values that the owner writes for a missing cell, beside the usual ones."""
    rows_apart: bool = False
    """Whether no row may bear on how another is read, as privacy demands."""
    dates: DateOrder | None = None
    own_titles: Mapping[str, str] = field(default_factory=dict)
    """The source's title for each column that was renamed, by the folded name that the frame uses."""

    @staticmethod
    def of(origin: str, frame: pd.DataFrame, **details: Any) -> "Table":
        check_width(origin, frame.shape[1])
        titles = [str(name).strip() for name in frame.columns]
        names = [fold(title) for title in titles]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"{origin}: several columns are named {listed(map(quoted, repeated))}. Rename or delete one."
            )
        if len(frame) == 0:
            raise InputError(f"{origin}: there are no rows of data.")
        return Table(origin, frame.set_axis(names, axis=1), dict(zip(names, titles, strict=True)), **details)

    def __len__(self) -> int:
        return len(self.frame)

    def __getstate__(self) -> dict[str, Any]:
        """Another process would be sent the strings twice, and would then hold them twice."""
        return vars(self) | {"made_of": None}

    def as_declared(self, reading: Reading) -> "Table":
        """The table and its parts with the owner's `rename`, `missing` and `dates`. It can be done twice."""
        table = self._renamed(reading) if reading.rename and not self.own_titles else self
        parts = {split: part.as_declared(reading) for split, part in self.parts.items()}
        missing = self.missing if reading.missing is None else reading.missing
        rows_apart, dates = reading.rows_apart or self.rows_apart, reading.dates or self.dates
        return replace(table, parts=parts, missing=missing, rows_apart=rows_apart, dates=dates)

    def _renamed(self, reading: Reading) -> "Table":
        """Rows to be predicted may lack a column, such as the label, or have the market's name for it."""
        absent = [old for old in reading.rename if fold(old) not in self.titles]
        if absent and reading.labelled:
            raise InputError(*(self.lacks(old, "which the member's `rename` names") for old in absent))
        given = {fold(old): new.strip() for old, new in reading.rename.items()}
        titles: dict[str, str] = {}
        sources: dict[str, str] = {}
        for old, own_title in self.titles.items():
            title = given.get(old, own_title)
            if sources.setdefault(fold(title), old) != old:
                raise InputError(
                    f"{self.origin}: under `rename`, the columns {quoted(self.titles[sources[fold(title)]])} "
                    f"and {quoted(own_title)} would both be named {quoted(title)}. Give one another name."
                )
            titles[fold(title)] = title
        frame, made_of = self.frame.set_axis(list(titles), axis=1), None
        if self.made_of and self.made_of[0] is self.frame:
            made_of = frame, {name: self.made_of[1][old] for name, old in sources.items()}
        own_titles = {name: self.titles[old] for name, old in sources.items() if old in given}
        return replace(self, frame=frame, titles=titles, made_of=made_of, own_titles=own_titles)

    def arrow_columns(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        """Those of the named columns that the frame holds as Arrow strings."""
        if self.made_of and self.made_of[0] is self.frame:
            return {name: self.made_of[1][name] for name in names}
        arrays = ((name, self.frame[name].array) for name in names)
        return {
            name: each.__arrow_array__()
            for name, each in arrays
            if isinstance(each, pd.arrays.ArrowStringArray)
        }

    def with_dates_as_text(self) -> "Table":
        """Spell each typed date alone. Pandas would give every date in a column a time if one had any."""
        frame = self.frame.copy(deep=False)
        dated = [name for name, dtype in frame.dtypes.items() if _holds_dates(dtype)]
        for name in dated:
            frame[name] = frame[name].astype(object).map(_spell_date, na_action="ignore")
        return replace(self, frame=frame) if dated else self

    def place(self, row: int) -> str:
        where = self.frame.index[row]
        return f"{self.origin}, {where}" if isinstance(where, str) else f"{self.origin}, row {where}"

    def cell(self, row: int, name: str) -> str:
        title = self.own_titles.get(name, self.titles[name])
        return f"{self.place(row)}: column {quoted(title)} has {quoted(self.frame[name].iloc[row])}"

    def lacks(self, name: str, role: str, remedy: str = "") -> str:
        """The message for a column that is not there."""
        close = get_close_matches(fold(name), list(self.titles), n=1)
        if close:
            remedy = f"Did you mean {quoted(self.titles[close[0]])}?"
        elif self.delimiter and len(self.titles) == 1:
            remedy = "No separator was recognised; set the member's `delimiter`."
        found = listed(map(quoted, self.titles.values()), 12)
        return f"{self.origin}: there is no column {quoted(name)} ({role}) among {found}. {remedy}".strip()


@contextmanager
def readable_as(origin: str, format: str) -> Iterator[None]:
    """Each library has exceptions of its own for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{origin}: it cannot be read as {format} ({gist(error)}). Save it again.") from None


def arrow_texts(column: "pd.Series[Any]") -> pa.Array:
    """The column's cells as Arrow strings, with "" for a null."""
    texts = pa.array(
        (column if isinstance(column.dtype, pd.StringDtype) else column.astype("string[pyarrow]")).array
    )
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    return texts.cast(pa.large_string()).fill_null("") if texts.null_count else texts


def _holds_dates(dtype: Any) -> bool:
    return bool((dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind == "M")


def _spell_date(date: object) -> str:
    return str(date).removesuffix(" 00:00:00")


def check_width(origin: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{origin}: {width:,} columns are past the limit of {MAX_COLUMNS:,}. Remove some.")


def check_size(origin: str, rows: int, width: int) -> None:
    """A small file may state a huge table, and each cell takes at least four bytes once it is prepared."""
    check_width(origin, width)
    if 4 * rows * width > MAX_PREPARED_BYTES:
        raise InputError(
            f"{origin}: {rows:,} rows of {width:,} columns are past the limit of "
            f"{MAX_PREPARED_BYTES // 2**30} GiB for a member's prepared rows. Use fewer rows or columns."
        )


def locate(tables: Sequence[Table], row: int) -> tuple[Table, int]:
    """The table and the position in it of a row, when rows are counted through the tables in turn."""
    for table in tables:
        if row < len(table):
            return table, row
        row -= len(table)
    raise IndexError(row)


def cell_at(tables: Sequence[Table], row: int, name: str) -> str:
    table, position = locate(tables, row)
    return table.cell(position, name)
