"""The types of the market file's values, which are as lenient as they can be without guessing."""

import os
import re
import unicodedata
from collections.abc import Collection
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

LONGEST_LINE = 200


def not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _fold_case(value: object) -> object:
    """Fixed words are read in any letter case. An import path, which has a colon, keeps its own."""
    return value.strip().lower() if isinstance(value, str) and ":" not in value else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Decimal) else value


def _date_as_text(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else value


def _not_empty(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("needs at least one value")
    return values


def _a_pair(bounds: object) -> object:
    if not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise ValueError(f"give each number its lowest and highest value, such as [0, 110], not {bounds}")
    return bounds


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if not bounds[1] - bounds[0] > 1e-30:
        raise ValueError(f"the lowest value comes first and is under the highest, unlike in {list(bounds)}")
    return bounds


def is_import_path(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.<>#]+", name))


def is_one_line(text: str, longest: int) -> bool:
    """Whether the text is not blank or too long, and has no control code or line break."""
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in text)
    return bool(text.strip()) and len(text) <= longest and not has_controls


def _one_line(text: str) -> str:
    if not is_one_line(text, LONGEST_LINE):
        raise ValueError(f"should be one line of 1 to {LONGEST_LINE} characters")
    return text.strip()


def one_of(table: Collection[str]) -> AfterValidator:
    """Refuse a name that is not in a table of methods."""

    def check(name: str) -> str:
        if name not in table:
            raise ValueError(choices_in_place_of(name, table))
        return name

    return AfterValidator(check)


def choices_in_place_of(name: object, known: Collection[str]) -> str:
    *others, last = map(repr, known)
    return f"should be {', '.join(others)} or {last}, not {name!r}"


T = TypeVar("T")
Word = Annotated[T, BeforeValidator(_fold_case)]
Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Choices = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_not_empty)]
Text = Annotated[str, BeforeValidator(_as_text)]
OneLine = Annotated[Text, AfterValidator(_one_line)]
Day = Annotated[Text, BeforeValidator(_date_as_text)]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(not_a_flag)]
Positive = Annotated[float, Field(gt=0, le=1e30), BeforeValidator(not_a_flag)]
NonNegative = Annotated[float, Field(ge=0, le=1e30), BeforeValidator(not_a_flag)]
BelowOne = Annotated[float, Field(ge=0, lt=1), BeforeValidator(not_a_flag)]
Direction = Word[Literal["minimize", "maximize"]]
_Bound = Annotated[float, Field(ge=-1e30, le=1e30), BeforeValidator(not_a_flag)]
Range = Annotated[tuple[_Bound, _Bound], BeforeValidator(_a_pair), AfterValidator(_rising)]
StrPath = str | os.PathLike[str]
