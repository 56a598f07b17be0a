"""Hashed words (Weinberger et al. 2009, arXiv 0902.2206), which need no vocabulary and no download."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from alphatune.schema import fold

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
