"""How the targets of each kind of task are agreed."""

from alphatune.coordinator.agreement.base import SchemaPart
from alphatune.coordinator.agreement.kinds.arrays import ArrayTargets
from alphatune.coordinator.agreement.kinds.classes import ClassTargets
from alphatune.coordinator.agreement.kinds.flags import FlagTargets
from alphatune.coordinator.agreement.kinds.language import NextTokens
from alphatune.coordinator.agreement.kinds.numbers import NumberTargets
from alphatune.coordinator.agreement.kinds.times import TimeTargets

KINDS: dict[str, SchemaPart] = {
    "classification": ClassTargets(),
    "regression": NumberTargets(),
    "multilabel": FlagTargets(),
    "survival": TimeTargets(),
    "language": NextTokens(),
    "custom": ArrayTargets(),
}
