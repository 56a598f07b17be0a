"""A column of free text: how it is recognised, its cells as plain strings, and those as hashed words."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.cells import MISSING, spell
from alphatune.data.columns import Column
from alphatune.data.table import Table
from alphatune.errors import InputError
from alphatune.inputs.reading import Indices
from alphatune.schema import COMMON, ColumnProfile, Feature, TextEncoder, fold
from alphatune.wording import quoted

# The classes are ranges of code points. `\w` would cut Indic words at each vowel sign, and what it matches
# depends on Python's version of Unicode.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
"""Thai, Lao, Burmese, Khmer, kana and Han, which are written without spaces between words."""
_PICTURES = "\u20a0-\u20cf\u2600-\u27bf\U0001f000-\U0001faff"
_PUNCTUATION = (
    "\x00-/:-@\\[-`{-\xbf\xd7\xf7\u037e\u0589\u05be\u060c\u061b\u061f\u06d4\u0964\u0965\u0f0b-\u0f14"
    "\u1361-\u1368\u2000-\u200b\u200e-\u206f\u2190-\u25ff\u3000-\u303f\ufe00-\ufe0f"
)
_WORD = re.compile(f"[{UNSPACED}{_PICTURES}$£¥]|[^{UNSPACED}{_PICTURES}{_PUNCTUATION}]+")

_LONGEST_MISSING = max(map(len, MISSING))
_NESTED = (list, tuple, dict, np.ndarray)

_SAMPLE = 1_000
_FEWEST_WORDS = 4
_PROSE_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|(?<!\S)[^\W\d_][^\s\d{UNSPACED}]*(?!\S)")
"""Two characters of a script without spaces, or what stands between spaces and has no digit."""


def words_of(text: str) -> list[str]:
    """The words of a text. In a script without spaces each character is one, as is each emoji."""
    return _WORD.findall(fold(text))


class HashedWords:
    """Each distinct word, and each pair of neighbouring words, adds to one input with a hashed sign."""

    encoder = None

    def vectors(self, texts: Sequence[str], size: int) -> Any:
        from sklearn.feature_extraction import FeatureHasher
        from sklearn.preprocessing import normalize

        return normalize(
            FeatureHasher(size, input_type="dict", dtype=np.float32).transform(map(_terms, texts))
        )


def _terms(text: str) -> dict[str, float]:
    words = words_of(text)
    return dict.fromkeys(words, 1.0) | dict.fromkeys(map(" ".join, pairwise(words)), 0.5)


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
        if isinstance(cell, _NESTED):
            raise InputError(
                f"{table.place(row)}: column {quoted(table.titles[name])} holds a list or a record, and "
                "`task.text` needs one text in each cell. Join its parts, or give each a column."
            )
    return [_plain(cell) for cell in cells]


def _plain(cell: Any) -> str:
    """The one spelling of a cell, whatever the file's format, line endings or way of writing accents."""
    if not (isinstance(cell, str) and cell.isascii()):
        if pd.isna(cell):
            return ""
        content = cell if isinstance(cell, bytes) else _written(cell).encode(errors="replace")
        cell = unicodedata.normalize("NFC", content.decode(errors="replace"))
    text = " ".join(cell.replace("\0", " ").split())
    return "" if len(text) <= _LONGEST_MISSING and text.lower() in MISSING else text


def _written(cell: Any) -> str:
    return spell(cell) if isinstance(cell, float) else str(cell)


def is_prose(column: Column) -> bool:
    """Whether a third of the cells seldom repeat, have several words, and are not a Proper Name."""
    if column.kind() != "category":
        return False
    samples = [
        replace(table, frame=table.frame[[column.name]][:: 1 + len(table) // _SAMPLE])
        for table in column.tables
    ]
    texts = [text for table in samples for text in texts_in(table, column.name) if text]
    seldom = [text for text, count in Counter(texts).items() if count < COMMON for _ in range(count)]
    sentences = sum(
        len(_PROSE_WORD.findall(text[:500])) >= _FEWEST_WORDS and not text.istitle() for text in seldom
    )
    return sentences >= COMMON and 3 * sentences >= len(texts)
