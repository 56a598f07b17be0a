"""The base of every value that is validated, sent or stored, and how its fields keep their stored form."""

import operator
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from alphatune import interrupts


class Frozen(BaseModel):
    """A value that is immutable, and has no unknown field and no NaN or infinity."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    if not TYPE_CHECKING:  # The signatures stay the same, but mypy would take these for fields.
        model_dump = interrupts.held(BaseModel.model_dump)
        model_dump_json = interrupts.held(BaseModel.model_dump_json)


def stored_as(name: str) -> Any:
    """Declare a required field that stored files know by another name."""
    return Field(validation_alias=name, serialization_alias=name)


def unless_default(default: object) -> Any:
    """Declare a field that is stored only when it is used. Stored files rely on its default."""
    return Field(default=default, exclude_if=partial(operator.eq, default))


def upgrade_advice(what: object, error: ValueError) -> str | None:
    """What to say if a value was refused because its format is later than this release knows."""
    for detail in error.errors() if isinstance(error, ValidationError) else ():
        key, number = detail["loc"][-1] if detail["loc"] else "", detail["input"]
        is_version = key in ("version", "format") and detail["type"] != "extra_forbidden"
        if is_version and type(number) is int and number > 1:
            return (
                f"{what} has format {number}, which is from a later release of alphatune; "
                "upgrade alphatune to open it"
            )
    return None
