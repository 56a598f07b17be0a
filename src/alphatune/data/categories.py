"""A column of categories: whether its numbers are codes, and what may be disclosed about its values."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from alphatune.data.cells import MISSING, Cells, as_text
from alphatune.data.identifiers import names_subject
from alphatune.data.numerals import matching
from alphatune.data.statistics import witnesses
from alphatune.data.table import Table
from alphatune.schema import COMMON, MAX_CATEGORIES, fold

ASCII_SPACES = " \t\n\v\f\r"

_MANY = 30
_COVERED = 0.8
"""A column is hashed if its common values fill less than this share of its cells, and the others are many."""
_REPEATING = 0.2
"""Values are codes, and no identifiers, if this share of their cells hold one that another cell holds too."""
_POSTCODE = re.compile(r"(.*[^a-z])?(zip|(zip|post|postal)[ _-]?code|plz)([^a-z].*)?")
_QUANTITY = re.compile(
    r"(.*[^a-z])?(age|amount|amt|balance|cost|count|days|distance|duration|height|income|paid|premium|price"
    r"|qty|quantity|salary|score|sum|total|weight|years)"
)
_LETTERED_CODE = re.compile(r"[a-z]{1,3}-?[0-9][0-9a-z.]*")


def names_quantity(name: str) -> bool:
    return _QUANTITY.fullmatch(name) is not None


def are_codes(name: str, cells: Cells, words: Sequence[str], tables: Sequence[Table]) -> bool:
    """Whether a column's numbers name things, as 01025 does, or 250.1 beside V12.

    `words` are those of its words that do not belong among numbers.
    """
    if words:
        return all(map(_LETTERED_CODE.fullmatch, words)) and int(cells.worded.sum()) > 1
    if cells.numbers[0] % 1 > 0 or cells.has_words:
        return False
    parts = zip(tables, np.split(cells.numbers, np.cumsum([len(table) for table in tables])), strict=False)
    is_padded = not names_quantity(name) and any(_is_padded(table, name, own) for table, own in parts)
    if not (is_padded or _POSTCODE.fullmatch(name)):
        return False
    counts = np.unique(cells.numbers[~cells.missing], return_counts=True)[1]
    return bool(counts[counts > 1].sum() >= _REPEATING * counts.sum())


def _is_padded(table: Table, name: str, numbers: NDArray[Any]) -> bool:
    """Whether the numbers are written with one count of digits, and some with a leading zero."""
    is_number = ~np.isnan(numbers)
    if not is_number.any():
        return False
    row, texts = int(np.argmin(np.where(is_number, numbers, np.inf))), table.arrow_columns([name]).get(name)
    least = table.frame[name].iloc[row] if texts is None else texts[row].as_py()
    if not isinstance(least, str) or not re.fullmatch("0[0-9]+", least.strip()):
        return False
    written = as_text(table.frame[name]).filter(is_number)
    return bool(matching(written, rf"\s*[0-9]{{{len(least.strip())}}}\s*").all())


def spellings_of(name: str, cells: Cells, tables: Sequence[Table]) -> tuple[NDArray[Any], list[str]]:
    """Each cell as an index into a list of texts that keep their letter case."""
    parts = [pc.utf8_trim(as_text(table.frame[name]), ASCII_SPACES).dictionary_encode() for table in tables]
    merged, texts = pd.factorize(
        np.array(["", *(t for p in parts for t in p.dictionary.to_pylist())], object)
    )
    starts = np.cumsum([1, *(len(part.dictionary) for part in parts)])
    codes = np.concatenate(
        [merged[start + np.asarray(part.indices)] for part, start in zip(parts, starts, strict=False)]
    )
    return np.where(cells.spread(cells.words == "", False).astype(bool), 0, codes), texts.tolist()


def rival_spellings(
    codes: NDArray[Any], texts: list[str], rows: NDArray[Any], groups: NDArray[Any] | None
) -> tuple[str, ...]:
    """The common spellings that differ from another common one only by case, or as words for missing do."""
    alike = defaultdict(list)
    for code in np.flatnonzero(witnesses(codes, len(texts), rows, groups) >= COMMON):
        alike["" if (word := fold(texts[code])) in MISSING else word].append(texts[code])
    rivals = (
        each
        for each in alike.values()
        if len({"".join(unicodedata.normalize("NFKC", text).split()) for text in each}) > 1
    )
    return tuple(sorted(text for each in rivals for text in each if text and text.isprintable()))


def disclosed_values(
    title: str, cells: Cells, rows: NDArray[Any], groups: NDArray[Any] | None, are_known: bool
) -> dict[str, Any]:
    """The fields of a profile that describe the values. Values that `are_known` as codes are all used."""
    rows = rows[~cells.missing[rows]]
    codes, texts = cells.categories()
    held, counts = witnesses(codes, len(texts), rows, groups), np.bincount(codes[rows], minlength=len(texts))
    is_common = held >= COMMON
    common = tuple(sorted(texts[code] for code in np.flatnonzero(is_common)))
    rare, rare_cells = np.count_nonzero(held[~is_common]), counts[~is_common].sum()
    is_too_many = len(common) > MAX_CATEGORIES
    if is_too_many or (rare > _MANY and rare_cells > (1 - _COVERED) * len(rows)):
        repeats = is_too_many or counts[~is_common & (held > 1)].sum() >= _REPEATING * rare_cells
        if are_known or (repeats and not names_subject(title)):
            undisclosed = int(rare) + len(common) * is_too_many
            return {"categories": () if is_too_many else common, "many": 1 << undisclosed.bit_length()}
    if not are_known and (is_too_many or 2 * rare_cells > len(rows)):
        return {"kind": "text"}
    return {"categories": common}
