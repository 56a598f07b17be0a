"""How the targets of each kind of task are agreed."""

from alphatune.coordinator.agreement.base import SchemaPart
from alphatune.coordinator.agreement.kinds.classes import ClassTargets
from alphatune.coordinator.agreement.kinds.numbers import NumberTargets

KINDS: dict[str, SchemaPart] = {"classification": ClassTargets(), "regression": NumberTargets()}
