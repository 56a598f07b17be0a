"""The table of task kinds at the member."""

from alphatune.member.data.kinds.arrays import Custom
from alphatune.member.data.kinds.base import LabelKind
from alphatune.member.data.kinds.classes import Classification
from alphatune.member.data.kinds.flags import MultiLabel
from alphatune.member.data.kinds.language import Language
from alphatune.member.data.kinds.numbers import Regression
from alphatune.member.data.kinds.times import Survival

KINDS: dict[str, LabelKind] = {
    "classification": Classification(),
    "regression": Regression(),
    "multilabel": MultiLabel(),
    "survival": Survival(),
    "language": Language(),
    "custom": Custom(),
}
