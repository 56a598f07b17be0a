"""What a private member says of its budget. All of it follows from the terms and its public row counts."""

from typing import Annotated

from pydantic import Field

from alphatune.frozen import Frozen

_Size = Annotated[float, Field(ge=0, le=1e12)]


class Budget(Frozen):
    """The ε and δ of differential privacy, as allowed or as spent."""

    epsilon: _Size
    delta: _Size


class Noise(Frozen):
    """Each multiplier is the deviation of the noise on a sum, over the most that one row adds to the sum."""

    budget: Budget
    training: _Size
    appraisal: _Size
    offsets: _Size
    steering: _Size
    base_rates: _Size
    on_training: _Size
    """The deviation that is left on one coordinate of the mean gradient of all tuning's steps, in clips."""
    on_appraisal: _Size
    """The same for the mean of all the pilots' validation gradients."""
