"""Several labels, as evidence: the chance of each."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema, fold
from alphatune.tasks.baseline import Conversion, Stated, to_log_odds
from alphatune.tasks.binary import sigmoid
from alphatune.tasks.evidence import EvidenceKind, Outcome
from alphatune.tasks.measurement import Predictions


class LabelEvidence:
    def outcomes(self, outputs: Tensor, rows: Predictions, schema: Schema) -> list[Outcome]:
        chances, thresholds = sigmoid(rows.outputs), rows.thresholds or [0.5] * len(schema.labels)
        return [
            Outcome.of(label.name, chances[:, i], rows.targets[:, i], rows, True, thresholds[i])
            for i, label in enumerate(schema.labels)
        ]

    def conversions(self, stated: Stated, rows: Predictions, schema: Schema) -> list[Conversion]:
        return [to_log_odds(*pair) for pair in zip(_columns(stated, schema), rows.targets.T, strict=True)]

    def outputs(self, stated: Stated, conversions: Sequence[Conversion], schema: Schema) -> Vector:
        pairs = zip(conversions, _columns(stated, schema), strict=True)
        return np.stack([conversion.apply(values) for conversion, values in pairs], axis=1)


def _columns(stated: Stated, schema: Schema) -> list[Vector]:
    return [stated["" if "" in stated else fold(label.name)] for label in schema.labels]


EVIDENCE: EvidenceKind = LabelEvidence()
