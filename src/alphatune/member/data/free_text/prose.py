"""Telling a column of sentences from names, codes and categories, so that `init` can propose it as text."""

import re
from collections import Counter
from dataclasses import replace

from alphatune.member.data.columns import Column
from alphatune.member.data.free_text.column import texts_in
from alphatune.member.data.free_text.hashing import UNSPACED
from alphatune.schema import COMMON

_SAMPLE = 1_000
_FEWEST_WORDS = 4
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|(?<!\S)[^\W\d_][^\s\d{UNSPACED}]*(?!\S)")
"""Two characters of a script without spaces, or what stands between spaces and has no digit."""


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
    sentences = sum(len(_WORD.findall(text[:500])) >= _FEWEST_WORDS and not text.istitle() for text in seldom)
    return sentences >= COMMON and 3 * sentences >= len(texts)
