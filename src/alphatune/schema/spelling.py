"""How names and values are compared and sorted, whoever typed them."""

import math
import re
import unicodedata

YES = frozenset({"1", "true", "t", "yes", "y", "positive", "pos", "ja", "oui"})
NO = frozenset({"0", "false", "f", "no", "n", "negative", "neg", "nein", "non"})
MISSING = frozenset(
    {"", "?", ".", "-", "--", "–", "—", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "\\n"}
    | {"null", "(null)", "#null!", "none", "nil", "missing", "(blank)"}
)
"""The folded words that stand for a missing cell in any column."""


def fold(text: str) -> str:
    """The spelling under which names and values are compared: letter case and stray spaces do not count."""
    visible = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFKC", text))
    return " ".join(visible.split()).casefold()


def is_number(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) is not None


def natural(text: str) -> tuple[float, list[str | tuple[int, str]], str]:
    """A sort key that puts 2 before 10 and x2 before x10, so that labels 0 to 11 are classes 0 to 11."""
    parts = re.split("([0-9]+)", fold(text))
    value = float(text) if is_number(text) else math.inf
    return value, [(len(part), part) if odd % 2 else part for odd, part in enumerate(parts)], text
