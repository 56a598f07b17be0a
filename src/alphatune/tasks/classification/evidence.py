"""Classification, as evidence: the chance of the positive class, or that of each class against the rest."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema, fold
from alphatune.tasks.baseline import Conversion, Stated, form_of_shares, to_log_odds
from alphatune.tasks.classification.scores import probabilities_of
from alphatune.tasks.evidence import EvidenceKind, Outcome
from alphatune.tasks.measurement import Predictions
from alphatune.wording import quoted


class ClassEvidence:
    def outcomes(self, outputs: Tensor, rows: Predictions, schema: Schema) -> list[Outcome]:
        chances, is_one = probabilities_of(rows.outputs), schema.positive is not None
        return [
            Outcome.of(
                f"{schema.label} = {quoted(name)}",
                chances[:, index],
                (rows.targets == index).astype(float),
                rows,
                is_chance=True,
                threshold=(rows.thresholds or [0.5])[0] if is_one else None,
            )
            for index, name in enumerate(schema.written_classes)
            if schema.positive in (index, None)
        ]

    def conversions(self, stated: Stated, rows: Predictions, schema: Schema) -> list[Conversion]:
        if "" not in stated:
            return [form_of_shares(np.concatenate([*stated.values()]))]
        return [to_log_odds(stated[""], (rows.targets == schema.positive).astype(float))]

    def outputs(self, stated: Stated, conversions: Sequence[Conversion], schema: Schema) -> Vector:
        (conversion,), nothing = conversions, 0 * next(iter(stated.values()))
        if "" in stated:
            return np.outer(conversion.apply(stated[""]), np.arange(2) == schema.positive)
        chances = np.stack([stated.get(fold(name), nothing) for name in schema.classes], axis=1)
        return np.asarray(np.log(chances.clip(min=conversion.floor)))


EVIDENCE: EvidenceKind = ClassEvidence()
