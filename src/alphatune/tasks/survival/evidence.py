"""Survival, as evidence: the chance of the event by each horizon.

A row that is censored before the horizon has no outcome. The others stand in for such rows, each weighted by
one over its chance of not being censored (Graf et al. 1999), so that their mean is Kaplan and Meier's.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks import metrics
from alphatune.tasks.baseline import Conversion, Stated
from alphatune.tasks.evidence import EvidenceKind, Outcome
from alphatune.tasks.measurement import Predictions
from alphatune.tasks.survival.scores import SCORES

_LEAST_FOLLOWED = 0.1
"""A horizon is left out if a row has less than this chance of being followed for so long."""
_ROUNDING = 1e-6
"""Times have been held in single precision, so one at a horizon may seem to be just beyond it."""


class SurvivalEvidence:
    def outcomes(self, outputs: Tensor, rows: Predictions, schema: Schema) -> list[Outcome]:
        (times, seen), columns = rows.targets.T, SCORES.values(outputs.double(), schema)
        # An event comes before any censoring at the same time.
        ends = times * np.where(seen, 1 - _ROUNDING, 1)
        followed = stats.ecdf(stats.CensoredData.right_censored(ends, seen > 0)).sf.evaluate
        found = []
        for horizon in schema.horizons:
            early, late = horizon * (1 - _ROUNDING), horizon * (1 + _ROUNDING)
            if followed(early) >= _LEAST_FOLLOWED and times.max() >= early:
                happened = seen * (times <= late)
                observed = np.where(happened + (times >= early), happened, np.nan)
                chances = 1 - columns[f"survival_{horizon:.10g}"].cpu().numpy()
                title = f"{schema.event} by {schema.label} {horizon:g}"
                outcome = Outcome.of(title, chances, observed, rows, is_chance=True)
                found.append(replace(outcome, weights=outcome.weights / followed(np.minimum(ends, early))))
        return found

    def conversions(self, stated: Stated, rows: Predictions, schema: Schema) -> list[Conversion]:
        """A risk and an expected time rank the rows in opposite ways."""
        values = stated[""]
        order = metrics.measure("c_index", replace(rows, outputs=values))
        factor = (-1.0 if order and order.value < 0.5 else 1.0) / (float(values.std()) or 1.0)
        return [Conversion(form="rank", factor=factor, offset=-factor * values.mean())]

    def outputs(self, stated: Stated, conversions: Sequence[Conversion], schema: Schema) -> Vector:
        return np.outer(conversions[0].apply(stated[""]), [1.0, 0.0])


EVIDENCE: EvidenceKind = SurvivalEvidence()
