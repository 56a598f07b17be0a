"""Regular expressions for the cells that fold to a given text.

ONNX cannot fold a text as `schema.fold` does, so the folding is undone here instead. The patterns cover
letter case, spaces, accents however they are composed, wide and narrow forms, and plain numbers. The rarer
spellings are listed too, so that a graph can refuse them and not take them for unseen values.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from itertools import pairwise

import numpy as np

from alphatune.schema import fold

_SPACE = r"\pZ\t-\r\x1c-\x1f\x{85}"
_INVISIBLE = r"\x{200b}\x{feff}"
PADDING = f"[{_SPACE}{_INVISIBLE}]*"
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]+)?")
PLAIN_NUMBER = rf"{PADDING}[+-]?[0-9]{{0,15}}(\.[0-9]{{0,5}}0*)?{PADDING}"
"""More digits may round to a known number, as those of a 32-bit float do in `predict`."""
_SIGNS = rf"[{_SPACE}()%+\-−–$€£¥₹]*"
_GAP = f"[.,'’{_SPACE}]"
ANY_NUMBER = (
    rf"{_SIGNS}[.,]?\pN+(({_GAP}\pN\pN)*({_GAP}\pN\pN\pN)+)?([.,]\pN*)?([eE][+-]?\pN{{1,3}})?{_SIGNS}"
)
"""Whatever `data.numerals` might read as a number."""
POINT_IN_DOUBT = rf"{PADDING}[+-]?[1-9][0-9]{{0,2}}\.[0-9]{{3}}{PADDING}"
"""A number whose point may stand between thousands."""
_LAST_WITH_VARIANTS = 0x2FFFF


def any_of(texts: Iterable[str]) -> str:
    """The pattern of the cells that fold to one of these folded texts, or that spell the same number."""
    patterns = ["".join(map(_spellings, _segments(text))) for text in sorted(texts)]
    patterns += [_same_number(text) for text in sorted(texts) if is_number(text)]
    return f"{PADDING}({'|'.join(patterns)}){PADDING}"


def exactly(text: str) -> str:
    """The pattern of the cells that hold this text in this letter case."""
    return rf"[\t-\r ]*{escaped(text)}[\t-\r ]*"


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def beyond(texts: Collection[str]) -> str:
    """The pattern of the cells with a character by which they might fold to one of these texts unnoticed."""
    joined = "\n".join(texts)
    decomposed = unicodedata.normalize("NFD", joined)
    covered = Counter(segment for text in texts for segment in _segments(text))
    letters = ""
    for folded, variants in _variants().items():
        if unicodedata.normalize("NFD", folded) in decomposed:
            places = len(re.findall(f"(?={re.escape(folded)})", joined)) if len(folded) > 1 else 0
            letters += "".join(v for v in variants if places > covered[folded] or not _is_usual(v))
    rare = [f"[{escaped(letters)}]"] if letters else []
    # Folding also puts adjacent marks in order, such as the vowels and doubling signs of Arabic.
    pairs = (pair for pair in sorted({*pairwise(decomposed)}) if all(map(unicodedata.combining, pair)))
    rare += [escaped(b + a) for a, b in pairs if unicodedata.combining(a) < unicodedata.combining(b)]
    rare.append(rf"\S[{_INVISIBLE}]+\S")
    return f".*({'|'.join(rare)}).*"


def _segments(text: str) -> list[str]:
    """The text's letters, except that those to which one character folds, as ß does to ss, stay together."""
    return _segment().findall(text)


@cache
def _segment() -> re.Pattern[str]:
    several = [text for text, found in _variants().items() if len(text) > 1 and any(map(_is_usual, found))]
    return re.compile("|".join([*map(re.escape, sorted(several, key=len, reverse=True)), "."]), re.DOTALL)


@cache
def _spellings(segment: str) -> str:
    if segment == " ":
        return f"{PADDING}[{_SPACE}]{PADDING}"
    whole = "".join(filter(_is_usual, _variants().get(segment, ()))) + segment * (len(segment) == 1)
    in_parts = [segment] if len(segment) > 1 else _with_a_mark_apart(segment)
    options = [f"[{escaped(whole)}]", *("".join(map(_spellings, parts)) for parts in in_parts)]
    return f"(?:{'|'.join(options)})" if in_parts else options[0]


def _with_a_mark_apart(letter: str) -> list[str]:
    """Each way to write an accented letter as a simpler one followed by a mark."""
    parts = unicodedata.normalize("NFD", letter)
    ways = (unicodedata.normalize("NFC", parts[:i] + parts[i + 1 :]) + parts[i] for i in range(1, len(parts)))
    return [way for way in dict.fromkeys(ways) if unicodedata.normalize("NFC", way) == letter]


def _same_number(text: str) -> str:
    whole, _, fraction = np.format_float_positional(abs(float(text))).partition(".")
    if not float(text):
        return r"[+-]?(0+\.?|0*\.0+)"
    sign = "-" if text.startswith("-") else r"\+?"
    return f"{sign}0*{whole.lstrip('0')}" + (rf"\.{fraction}0*" if fraction else r"(\.0*)?")


@cache
def _variants() -> dict[str, str]:
    """By folded text, the single characters that fold to it."""
    found: dict[str, str] = defaultdict(str)
    for letter in map(chr, range(_LAST_WITH_VARIANTS + 1)):
        may_change = unicodedata.decomposition(letter) or letter.casefold() != letter
        if may_change and (folded := fold(letter)) not in ("", letter):
            found[folded] += letter
    return dict(found)


def _is_usual(letter: str) -> bool:
    """Whether a variant differs only in case, is in Latin-1, or is a wide or narrow form."""
    return letter.casefold() == fold(letter) or letter <= "\xff" or "\uff00" <= letter <= "\uffef"


def escaped(letters: str) -> str:
    return "".join(c if c.isalnum() else rf"\x{{{ord(c):x}}}" for c in letters)
