"""How names and values are compared and sorted, whoever typed them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

YES = frozenset({"1", "true", "t", "yes", "y", "positive", "pos", "ja", "oui"})
NO = frozenset({"0", "false", "f", "no", "n", "negative", "neg", "nein", "non"})
MISSING = frozenset(
    {"", "?", ".", "-", "--", "–", "—", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "\\n"}
    | {"null", "(null)", "#null!", "none", "nil", "missing", "(blank)"}
)
"""The folded words that stand for a missing cell in any column."""


def fold(text: str) -> str:
    """The spelling under which names and values are compared: letter case and stray spaces do not count."""
    if text.isascii():  # This is several times as fast, and every text of a file passes here.
        return " ".join(text.split()).lower()
    visible = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFKC", text))
    return " ".join(visible.split()).casefold()


def is_genotype(text: str) -> bool:
    """Whether the text is pairs of one letter, such as Aa or AaBB, whose letter case may be meant."""
    return re.fullmatch(r"(?i)(?:([a-z])/?\1 ?)+", text) is not None


def class_finder(classes: Sequence[str]) -> Callable[[str], int | None]:
    """The way to find a label's index. Letter case counts only where it tells two of the classes apart."""
    sharing = Counter(map(fold, classes))
    exact = {name: index for index, name in enumerate(classes)}
    loose = {fold(name): index for name, index in exact.items() if sharing[fold(name)] == 1}
    return lambda label: exact.get(label, loose.get(fold(label)))


def is_number(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) is not None


def natural(text: str) -> tuple[float, list[str | tuple[int, str]], str]:
    """A sort key that puts 2 before 10 and x2 before x10, so that labels 0 to 11 are classes 0 to 11."""
    parts = re.split("([0-9]+)", fold(text))
    value = float(text) if is_number(text) else math.inf
    return value, [(len(part), part) if odd % 2 else part for odd, part in enumerate(parts)], text
