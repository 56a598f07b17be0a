"""The coordinator's half of each tuning method. `methods` has the other, under the same names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.tuning import halving, steering
from alphatune.coordinator.tuning.local_round import Roles


@dataclass(frozen=True)
class Tuner:
    step: Callable[[RunContext, Exchange, Any, int, Roles], Step]
    """One round, from the state that the last one left, which is None at first."""
    cost: Callable[[RunContext], Cost]
    state: type[Any]
    """The type of that state. Its `model` is what would be delivered."""


TUNERS = {
    "halving": Tuner(halving.tune_round, halving.cost, halving.HalvingState),
    "steer": Tuner(steering.tune_round, steering.cost, steering.SteeringState),
}
