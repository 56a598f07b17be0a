"""Scoring the model that a member uses today as the market's models are scored. Its scores stay at home."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from alphatune.frozen import Frozen
from alphatune.learners.network.learner import Learner
from alphatune.learners.network.loss import Loss
from alphatune.schema import Schema, fold
from alphatune.schema.thresholds import Aim
from alphatune.tasks import thresholds
from alphatune.tasks.baseline import Conversion, Stated, is_filled, of_rows
from alphatune.tasks.evidence import evidence_for
from alphatune.tasks.measurement import Predictions

_FEWEST_ROWS = 20


class BaselineModel(Frozen):
    """How a baseline's numbers are read, and from which chance it flags a row."""

    is_one_column: bool
    conversions: tuple[Conversion, ...]
    thresholds: tuple[float, ...] | None = None

    @staticmethod
    def fit(stated: Stated, targets: Tensor, loss: Loss, schema: Schema, aim: Aim | None) -> "BaselineModel":
        """With an `aim` it gets thresholds as the member's own models do, or those would win by them."""
        blank = loss.predictions(torch.zeros(len(targets), schema.outputs), targets.cpu(), schema)
        conversions = evidence_for(schema).conversions(stated, blank, schema)
        model = BaselineModel(is_one_column="" in stated, conversions=tuple(conversions))
        if aim is None or not model.has_loss:
            return model
        decision = thresholds.decide(model.predict(stated, targets, loss, schema), schema, aim)
        return model.model_copy(update={"thresholds": decision and decision.thresholds})

    @property
    def has_loss(self) -> bool:
        """Whether it gives probabilities or values, and not only decisions or an order."""
        return bool(self.defined_among(["loss"]))

    def reads(self, stated: Stated, schema: Schema) -> bool:
        """Whether the numbers of another file are still of the form that this was fitted to."""
        if ("" in stated) != self.is_one_column:
            return False
        if len(self.conversions) == 1:
            return self.conversions[0].reads(np.concatenate([*stated.values()]))
        pairs = zip(self.conversions, schema.labels, strict=True)
        return all(conversion.reads(stated[fold(label.name)]) for conversion, label in pairs)

    def defined_among(self, metrics: Iterable[str]) -> list[str]:
        return [name for name in metrics if all(name not in c.undefined_metrics for c in self.conversions)]

    def outputs(self, stated: Stated, schema: Schema) -> Tensor:
        return torch.tensor(evidence_for(schema).outputs(stated, self.conversions, schema))

    def predict(self, stated: Stated, targets: Tensor, loss: Loss, schema: Schema) -> Predictions:
        """The baseline was not trained with the market's class weights, so none are undone."""
        outputs = self.outputs(stated, schema).to(targets.device, torch.float32)
        found = replace(loss, shift=None).predictions(outputs, targets, schema)
        return replace(found, thresholds=self.thresholds)


def fit_baseline(learner: Learner, stated: Stated) -> BaselineModel:
    """The baseline as its training rows show it, or its validation rows where it is empty in most others."""
    data, schema, filled = learner.data, learner.schema, is_filled(stated)
    is_enough = np.count_nonzero(filled[data.splits["train"]]) >= _FEWEST_ROWS
    indices = data.splits["train" if is_enough else "validation"]
    targets = (learner.trainer() if is_enough else learner.scorer()).rows.targets[filled[indices]]
    aim, loss = (
        learner.aim if learner.terms.personal.enabled else None,
        replace(learner.loss, shift=None, custom=None),
    )
    return BaselineModel.fit(of_rows(stated, indices[filled[indices]]), targets, loss, schema, aim)
