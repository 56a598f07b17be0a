"""A quick reading of the columns of numbers that a program wrote.

It declines a column wherever `Numerals` could read a cell in another way. Columns are examined together,
because in a wide table the calls to Arrow take longer than the cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alphatune.data.numerals import EXACT, matching

_PLAIN = r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?"
_SHOWS_POINT = r"-?0\..*|.*\.([0-9]{1,2}|[0-9]{4,})([eE].*)?"
"""The point in 1.234 may stand between thousands, and so shows nothing."""
_CAST_BUT_A_WORD = r"[0-9]{16,}|.*[eE][+-]?[0-9]{4,}"
"""Arrow casts a long code with leading zeros, or one such as 1E0005, and the thorough reading does not."""
_GAPS = ("", "NA", "?", "NULL", "null", "N/A", "NaN", "nan")
_FIRST_ROWS = 32
_LONGEST_INTEGER = 15
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class PlainColumn:
    numbers: NDArray[Any]
    """NaN at each gap."""
    codes: NDArray[Any]
    """Each gap's place among the `gaps`, and -1 for a number."""
    gaps: tuple[str, ...]
    """The folded spellings of the column's gaps."""
    shows_point: bool
    """Whether the numbers show that the decimal mark is a point."""


def plain_columns(texts: Mapping[str, pa.ChunkedArray], rows: int) -> dict[str, PlainColumn]:
    """Those of the columns that hold only plain numbers and gaps."""
    names, at_once, found = list(texts), max(1, _CELLS_AT_ONCE // rows), dict[str, PlainColumn]()
    for start in range(0, len(names), at_once):
        group = {name: texts[name] for name in names[start : start + at_once]}
        heads = _joined([column[:_FIRST_ROWS] for column in group.values()])
        is_plain, shows_point, is_gap = (
            each.reshape(len(group), -1)
            for each in (matching(heads, _PLAIN), matching(heads, _SHOWS_POINT), _gap_codes(heads) >= 0)
        )
        likely = np.flatnonzero((is_plain | is_gap).all(axis=1) & is_plain.any(axis=1))
        if chosen := {name: texts[name] for name in (names[start + place] for place in likely)}:
            found |= _read(chosen, shows_point[likely].sum(axis=1) > 0, bool(is_gap[likely].any()))
    return found


def _read(
    texts: Mapping[str, pa.ChunkedArray], shows_point: NDArray[Any], has_gaps: bool
) -> dict[str, PlainColumn]:
    cells, shape = _joined(list(texts.values())), (len(texts), -1)
    numbers, gaps = None if has_gaps else _cast(cells), np.full(len(cells), -1, np.int32)
    if numbers is None or np.isnan(numbers).any():
        gaps = _gap_codes(cells)
        numbers = _cast(pc.if_else(gaps >= 0, None, cells))
    if numbers is None:  # Some column has a word further down.
        apart = (_read({name: texts[name]}, shows_point[[i]], False) for i, name in enumerate(texts))
        return {name: column for each in apart for name, column in each.items()} if len(texts) > 1 else {}
    numbers, gaps = (numbers + 0.0).reshape(shape), gaps.reshape(shape)
    is_sound = ((np.abs(numbers) < EXACT) | (gaps >= 0)).all(axis=1)
    is_sound[_codes_taken_for_numbers(cells, numbers.ravel()) // numbers.shape[1]] = False
    if not shows_point.all():
        is_sound &= shows_point | _have_no_points(cells, len(texts))
    names, is_gappy, found = list(texts), gaps.max(axis=1) >= 0, dict[str, PlainColumn]()
    for place in np.flatnonzero(is_sound).tolist():
        codes, words = _renumbered(gaps[place]) if is_gappy[place] else (gaps[place], ())
        found[names[place]] = PlainColumn(numbers[place], codes, words, bool(shows_point[place]))
    return found


def _joined(columns: list[pa.ChunkedArray]) -> pa.Array:
    chunks = [chunk for column in columns for chunk in column.chunks]
    texts = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    return texts.fill_null("") if texts.null_count else texts


def _cast(texts: pa.Array) -> NDArray[Any] | None:
    try:
        return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _gap_codes(texts: pa.Array) -> NDArray[Any]:
    return np.asarray(pc.index_in(texts, pa.array(_GAPS, texts.type)).fill_null(-1))


def _renumbered(codes: NDArray[Any]) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Places among all the usual gaps, as places among the folded ones that the column has."""
    words, renumbered = dict[str, int](), np.full(len(_GAPS) + 1, -1, np.int32)
    for code in dict.fromkeys(codes[codes >= 0].tolist()):
        renumbered[code] = words.setdefault(_GAPS[code].lower(), len(words))
    return renumbered.take(codes), tuple(words)


def _codes_taken_for_numbers(cells: pa.Array, numbers: NDArray[Any]) -> NDArray[Any]:
    """Their places. Matching every cell is slow, so only long whole numbers and exponents are matched."""
    content, bounds = _characters(cells)
    is_suspect = (np.diff(bounds) > _LONGEST_INTEGER) & (numbers == np.floor(numbers))
    if b"e" in content or b"E" in content:
        exponents = np.flatnonzero(np.frombuffer(content.lower(), np.uint8) == ord("e"))
        is_suspect[np.searchsorted(bounds, exponents, "right") - 1] = True
    suspects = np.flatnonzero(is_suspect)
    return suspects[matching(cells.take(suspects), _CAST_BUT_A_WORD)] if len(suspects) else suspects


def _have_no_points(cells: pa.Array, columns: int) -> NDArray[Any]:
    """Searching each column's characters as one text is several times as fast as searching its cells."""
    content, bounds = _characters(cells)
    spans = pairwise(bounds[:: len(cells) // columns].tolist())
    return np.array([content.find(b".", *span) < 0 for span in spans])


def _characters(cells: pa.Array) -> tuple[bytes, NDArray[Any]]:
    """The cells as one text, and the bounds between them in it."""
    _, offsets, characters = cells.buffers()
    bounds = np.frombuffer(offsets, np.int64, cells.offset + len(cells) + 1)[cells.offset :]
    return characters[bounds[0] : bounds[-1]].to_pybytes(), bounds - bounds[0]
