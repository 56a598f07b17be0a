"""What is private to one member, and so no part of the terms: its data, how to read it, and its bid."""

from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from alphatune.frozen import Frozen
from alphatune.schema import fold
from alphatune.schema.thresholds import Aim, Share
from alphatune.terms.keys import Delta, Epsilon
from alphatune.terms.values import Several, Text
from alphatune.wording import quoted

SOURCES = ("data", "validation", "test")


class MemberConfig(Frozen):
    """A `[members.NAME]` table. Each source is a `Path`, or a frame, arrays or a data set in memory."""

    data: Any
    validation: Any = None
    test: Any = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    rename: dict[Text, Text] = Field(default_factory=dict)
    """The market's name for each column that this member calls something else."""
    missing: Several[Text] = ()
    """The values that this member writes for a missing cell, beside the usual ones."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    bid: Any = "0"
    ask: Any = "0"
    """The least that it must earn to train beyond the pilot. It is public, and becomes one of the terms."""
    epsilon: Epsilon | None = None
    delta: Delta | None = None
    """The member's own budget under `[privacy]`, if it is stricter than the market's."""
    recall: Share | None = None
    precision: Share | None = None
    """Either sets the threshold of the member's own models."""
    key: str | None = None
    """The member's public key. It is shared too, and only a deployed market reads it."""

    @property
    def aim(self) -> Aim:
        return Aim(recall=self.recall, precision=self.precision)

    @field_validator("rename")
    @classmethod
    def _renames_each_column_once(cls, rename: dict[str, str]) -> dict[str, str]:
        for names, fault in ((rename, "is renamed twice"), (rename.values(), "is given to two columns")):
            seen: set[str] = set()
            for name in names:
                if not fold(name):
                    raise ValueError("a column's name cannot be empty")
                if fold(name) in seen:
                    raise ValueError(f"the name {quoted(name)} {fault}")
                seen.add(fold(name))
        return rename

    @field_validator("precision")
    @classmethod
    def _has_one_aim(cls, precision: float | None, info: ValidationInfo) -> float | None:
        if precision is not None and info.data.get("recall") is not None:
            raise ValueError("a threshold can be set by a recall or by a precision, not both")
        return precision
