"""Language modelling. The network's two outputs are a row's loss per token and its number of tokens.

A row weighs as much as it has tokens, so a mean over rows is the loss per token of them all.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks.measurement import Measurement, Predictions, of_rows
from alphatune.tasks.scores import Batch, BuiltInMetric, Reduction, ScoreKind, Thresholds, as_arrays, reduced


class Language:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {"perplexity": BuiltInMetric(_perplexity, _log_perplexity)}

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        return reduced(outputs[:, 0], reduction)

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, Vector]:
        return outputs[:, 0].double().cpu().numpy(), targets.double().cpu().numpy()

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        """A row without text has no loss."""
        loss = torch.where(outputs[:, 1] > 0, outputs[:, 0], torch.nan)
        return {"loss": loss, "perplexity": loss.exp()}

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        return as_arrays({"tokens": outputs[:, 1].long(), **self.values(outputs.double(), schema)})


def _perplexity(predictions: Predictions, seed: int | None) -> Measurement:
    """The exponential of the loss per token, with its error by the delta method."""
    loss = of_rows(predictions.outputs, predictions.weights)
    perplexity = float(np.exp(loss.value))
    return Measurement(perplexity, perplexity * loss.spread)


def _log_perplexity(batch: Batch) -> Tensor:
    return (batch.outputs[:, 0] * batch.weights).mean()


SCORES: ScoreKind = Language()
