"""What is private to one member, and so no part of the terms: its data, how to read it, and its bid."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from alphatune.schema import fold
from alphatune.schema.notation import DateOrder
from alphatune.schema.thresholds import Aim, Share
from alphatune.terms.database import Database, as_source, is_url
from alphatune.terms.keys import Delta, Epsilon
from alphatune.terms.party import Party
from alphatune.terms.values import Several, Text
from alphatune.wording import quoted

SOURCES = ("data", "validation", "test")
_QUERIES = dict(zip(SOURCES, ("query", "validation_query", "test_query"), strict=True))


def with_databases(keys: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A member's keys, in which each source that is a URL or has a query is a `Database`."""
    found = dict(keys)
    for key, query_key in _QUERIES.items():
        query = keys.get(query_key) if isinstance(keys.get(query_key), str) else None
        source = keys.get("data") if query and keys.get(key) is None else keys.get(key)
        if is_url(source) or (query and isinstance(source, str | os.PathLike | Database)):
            found[key] = as_source(source, query, folder)
    return found


class MemberConfig(Party):
    """A `[members.NAME]` table. Each source is a `Path`, a `Database`, or data in memory."""

    data: Any
    validation: Any = None
    test: Any = None
    query: str | None = None
    validation_query: str | None = None
    test_query: str | None = None
    """The SELECT for each source that is a database. The last two ask `data` if they have no source."""
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: DateOrder | None = None
    sheet: str | None = None
    rename: dict[Text, Text] = Field(default_factory=dict)
    """The market's name for each column that this member calls something else."""
    missing: dict[Text, Several[Text]] | Several[Text] | None = None
    """This member's own values for a missing cell, in all columns or by column."""
    new_rows: int | None = Field(default=None, ge=0)
    """How many rows of `data` the earlier model was not sold, where no record of rows sold can say."""
    baseline: Text | dict[Text, Text] | None = None
    """The column with the predictions of the model that it uses today, or one for each class or label."""
    private: Several[Text] = ()
    """The columns that only this member has, and that only its own models read."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    bid: Any = "0"
    limit: Any = None
    """The most that it will pay in all."""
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

    @property
    def baseline_columns(self) -> dict[str, str]:
        """The baseline's columns by class or label, or its lone column under an empty name."""
        return {"": self.baseline} if isinstance(self.baseline, str) else self.baseline or {}

    @field_validator(*_QUERIES.values())
    @classmethod
    def _has_a_database(cls, query: str | None, info: ValidationInfo) -> str | None:
        key = next(key for key, query_key in _QUERIES.items() if query_key == info.field_name)
        if query is not None and not isinstance(info.data.get(key), Database):
            raise ValueError("should be a SELECT, with a database URL or a SQLite file as `data`")
        return query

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
