"""How each kind of task is learnt and scored. `terms.task.TASK_KINDS` has the same names."""

from alphatune.member.learning.kinds.arrays import Custom
from alphatune.member.learning.kinds.base import Kind
from alphatune.member.learning.kinds.classification import Classification
from alphatune.member.learning.kinds.language import Language
from alphatune.member.learning.kinds.multilabel import MultiLabel
from alphatune.member.learning.kinds.regression import Regression
from alphatune.member.learning.kinds.survival import Survival

KINDS: dict[str, Kind] = {
    "classification": Classification(),
    "regression": Regression(),
    "multilabel": MultiLabel(),
    "survival": Survival(),
    "language": Language(),
    "custom": Custom(),
}
