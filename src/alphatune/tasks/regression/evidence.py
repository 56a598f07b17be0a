"""Regression, as evidence: each label in its own units, or per unit of exposure."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema, fold
from alphatune.tasks.baseline import Conversion, Stated
from alphatune.tasks.evidence import EvidenceKind, Outcome
from alphatune.tasks.measurement import Predictions
from alphatune.tasks.regression.links import link_of


class NumberEvidence:
    def outcomes(self, outputs: Tensor, rows: Predictions, schema: Schema) -> list[Outcome]:
        said, truly = (each.reshape(len(each), -1).T for each in (rows.outputs, rows.targets))
        unit = f" per unit of {schema.exposure.name}" if schema.exposure else ""
        return [
            Outcome.of(name + unit, predicted, observed, rows, is_chance=False)
            for name, predicted, observed in zip(schema.label_columns, said, truly, strict=True)
        ]

    def conversions(self, stated: Stated, rows: Predictions, schema: Schema) -> list[Conversion]:
        return [Conversion(form="value")]

    def outputs(self, stated: Stated, conversions: Sequence[Conversion], schema: Schema) -> Vector:
        scaled = [(stated[fold(label.name)] - label.mean) / label.scale for label in schema.labels]
        scaled = scaled or [(stated[""] - schema.target_origin) / schema.target_scale]
        return link_of(schema).outputs_for(np.stack(scaled, axis=1))


EVIDENCE: EvidenceKind = NumberEvidence()
