"""How each kind of task is learnt and scored. `terms.task.TASK_KINDS` has the same names."""

from alphatune.member.learning.kinds.base import Kind
from alphatune.member.learning.kinds.classification import Classification
from alphatune.member.learning.kinds.regression import Regression

KINDS: dict[str, Kind] = {"classification": Classification(), "regression": Regression()}
