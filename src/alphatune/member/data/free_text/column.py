"""A column of free text: its cells as plain strings, and those as inputs."""

import hashlib
import json
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.member.data.batches import Indices
from alphatune.member.data.cells import MISSING, spell
from alphatune.member.data.table import Table
from alphatune.problems import quoted
from alphatune.schema import ColumnProfile, Feature, TextEncoder

_LONGEST_MISSING = max(map(len, MISSING))


class Vectorizer(Protocol):
    """A way to turn a text into a vector that depends on no other text."""

    @property
    def encoder(self) -> TextEncoder | None:
        """What the members must have in common, if they need more than the terms."""

    def vectors(self, texts: Sequence[str], size: int) -> Any:
        """A dense or sparse float32 matrix with a row of length 1 for each text, or of zeros for ""."""


@dataclass(frozen=True, eq=False)
class TextColumn:
    name: str
    codes: NDArray[Any]
    """Each row's place in `texts`."""
    texts: Sequence[str]
    """The distinct texts in the order of their first rows. An empty cell is ""."""
    _vectors: dict[int, Any] = field(default_factory=dict)

    @staticmethod
    def read(name: str, tables: Sequence[Table]) -> "TextColumn":
        cells = [text for table in tables for text in texts_in(table, name)]
        codes, texts = pd.factorize(np.array(cells, object))
        return TextColumn(name, codes, texts.tolist())

    @property
    def digest(self) -> bytes:
        digest = hashlib.sha256(json.dumps([self.name, self.texts]).encode())
        digest.update(self.codes.astype(np.int64).tobytes())
        return digest.digest()

    def profile(self, train: NDArray[Any]) -> ColumnProfile:
        """All that is disclosed is whether some of the cells are empty, or all."""
        is_empty = np.array([not text for text in self.texts])[self.codes[train]]
        return ColumnProfile(
            kind="free_text", has_missing=bool(is_empty.any()), is_blank=bool(is_empty.all())
        )

    def inputs(
        self, feature: Feature, rows: NDArray[Any], vectorizer: Vectorizer
    ) -> Callable[[Indices], NDArray[Any]]:
        """The way to take batches of these rows. Hashed words stay sparse until then.

        The first call makes the vectors of all the rows, so that no text can fail later in the market.
        """
        if feature.size not in self._vectors:
            self._vectors[feature.size] = vectorizer.vectors(self.texts, feature.size)
        vectors, codes = self._vectors[feature.size], self.codes[rows]

        def take(batch: Indices) -> NDArray[Any]:
            chosen = vectors[codes[batch]] / np.float32(feature.scale)
            return np.asarray(chosen if isinstance(chosen, np.ndarray) else chosen.toarray(), np.float32)

        return take


def texts_in(table: Table, name: str) -> list[str]:
    """The cells of one column. A message says where a cell is, and never what it holds."""
    cells = table.frame[name].astype(object).tolist()
    for row, cell in enumerate(cells):
        if isinstance(cell, list | tuple | dict | np.ndarray):
            raise InputError(
                f"{table.place(row)}: column {quoted(table.titles[name])} holds a list or a record, and "
                "`task.text` needs one text in each cell. Join its parts, or give each a column."
            )
    return [_plain(cell) for cell in cells]


def _plain(cell: Any) -> str:
    """The one spelling of a cell, whatever the file's format, line endings or way of writing accents."""
    if pd.isna(cell):
        return ""
    content = cell if isinstance(cell, bytes) else _written(cell).encode(errors="replace")
    text = " ".join(unicodedata.normalize("NFC", content.decode(errors="replace")).replace("\0", " ").split())
    return "" if len(text) <= _LONGEST_MISSING and text.lower() in MISSING else text


def _written(cell: Any) -> str:
    return spell(cell) if isinstance(cell, float) else str(cell)
