"""The base of every value that is validated, sent or stored."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """Immutable, with no unknown field and no NaN or infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
