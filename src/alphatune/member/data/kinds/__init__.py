"""The table of task kinds at the member."""

from alphatune.member.data.kinds.base import LabelKind
from alphatune.member.data.kinds.classes import Classification
from alphatune.member.data.kinds.numbers import Regression

KINDS: dict[str, LabelKind] = {"classification": Classification(), "regression": Regression()}
