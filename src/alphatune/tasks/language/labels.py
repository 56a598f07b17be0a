"""A language model's text is its own label. All that a row needs beside its tokens is how many they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.tasks.labels import LabelKind, Labels
from alphatune.tasks.regression.labels import Numbers
from alphatune.terms import TaskTerms


class LanguageLabels:
    """Its column holds each passage's length, which `cut_into_passages` put in the place of the text."""

    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        return columns[0].cells.missing

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        lengths = columns[0].cells.numbers
        return Numbers(columns[0].name, lengths, lengths, np.inf, [])


LABELS: LabelKind = LanguageLabels()
