"""Survival: two outputs that give each row a log-logistic time to its event.

With t the time over the agreed scale, the first output is a, and the second gives the shape k:

    z = a + k log t        S(t) = 1 / (1 + exp z)

The loss is minus the log-likelihood of log t, which is −log S(t) for a censored row. It is a sum over rows,
where Cox's partial likelihood would compare each row with those of other members. Its gradient in a is
bounded, so a very early or very late event cannot make training diverge.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks.binary import PAIRED_ROWS, running_totals, sigmoid
from alphatune.tasks.measurement import Predictions, Statistic, by_bootstrap
from alphatune.tasks.scores import Batch, BuiltInMetric, Reduction, ScoreKind, Thresholds, as_arrays, reduced

_EARLIEST = 1e-3
"""A time of 0 counts as this share of the scale."""
_LOG_SHAPE_LIMIT = 3.0
_SHAPE_RATE = 0.1
"""The shape learns this much more slowly than the risk, so that few events do not make it vary by row."""


class Survival:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {"c_index": BuiltInMetric(by_bootstrap(_c_index), _soft_c_index)}

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        times, seen = targets.unbind(dim=1)
        z = _log_odds(outputs, times)
        return reduced((1 + seen) * functional.softplus(z) - seen * (z + _log_shape(outputs)), reduction)

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        times, seen = targets.T
        bent = np.tanh(_SHAPE_RATE * outputs[:, 1] / _LOG_SHAPE_LIMIT)
        scaled_times = np.exp(_LOG_SHAPE_LIMIT * bent) * np.log(times.clip(min=_EARLIEST))
        by_risk = (1 + seen) * sigmoid(outputs[:, 0] + scaled_times) - seen
        return np.stack([by_risk, (by_risk * scaled_times - seen) * _SHAPE_RATE * (1 - bent**2)], axis=1)

    def events(self, targets: NDArray[Any]) -> int:
        return int(np.count_nonzero(targets[:, 1]))

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, Vector]:
        """The log-odds of the event by the time scale, and each row's time and event."""
        return outputs[:, 0].double().cpu().numpy(), targets.double().cpu().numpy() * [schema.target_scale, 1]

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        scale, log_median = schema.target_scale, -outputs[:, 0] / _log_shape(outputs).exp()
        return {
            "risk": outputs[:, 0].sigmoid(),
            "median_time": outputs.new_tensor([scale]) * log_median.clamp(max=60).exp(),
            **{
                f"survival_{time:.10g}": (-_log_odds(outputs, outputs.new_tensor(time / scale))).sigmoid()
                for time in schema.horizons
            },
        }

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        return as_arrays(self.values(outputs.double(), schema))


def _log_shape(outputs: Tensor) -> Tensor:
    return _LOG_SHAPE_LIMIT * torch.tanh(_SHAPE_RATE * outputs[:, 1] / _LOG_SHAPE_LIMIT)


def _log_odds(outputs: Tensor, times: Tensor) -> Tensor:
    """The log-odds that the event has happened by these times."""
    return outputs[:, 0] + _log_shape(outputs).exp() * times.clamp(min=_EARLIEST).log()


def _c_index(predictions: Predictions) -> Statistic:
    """Harrell's C: how often an event has a higher risk than a row that outlasted it.

    Equal risks count a half. A row that is censored at the time of an event has outlasted it.
    """
    times, seen = predictions.targets.T
    events, rows = np.flatnonzero(seen), len(times)
    lateness = 2 * np.unique(times, return_inverse=True)[1] + (seen == 0)
    risks = np.unique(predictions.outputs, return_inverse=True)[1]

    def outlasting(weights: Vector, groups: NDArray[Any], wanted: NDArray[Any]) -> Vector:
        """For each event, the weight of the rows in its `wanted` group that outlasted it."""
        keys = groups * 2 * rows + lateness
        order = np.argsort(keys, kind="stable")
        first = np.searchsorted(keys[order], wanted * 2 * rows + lateness[events], side="right")
        last = np.searchsorted(keys[order], (wanted + 1) * 2 * rows, side="left")
        totals = running_totals(weights, order)
        later: Vector = totals[:, last] - totals[:, first]
        return later

    def statistic(weights: Vector) -> Vector:
        pairs = outlasting(weights, 0 * risks, 0 * events)
        right = outlasting(weights, risks, risks[events]) / 2
        for groups, wanted in _lower_ranks(risks, events):
            right += outlasting(weights, groups, wanted)
        index: Vector = (weights[:, events] * right).sum(axis=1) / (weights[:, events] * pairs).sum(axis=1)
        return index

    return statistic


def _lower_ranks(ranks: NDArray[Any], rows: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The ranks below each row's, as one block for each set bit of its own, so that no pair is ever listed.

    Each bit gives every rank's block, and the block that each of `rows` wants, which is -1 for none.
    """
    for bit in range(int(ranks.max()).bit_length()):
        blocks = ranks >> bit
        yield blocks, np.where(blocks[rows] % 2, blocks[rows] - 1, -1)


def _soft_c_index(batch: Batch) -> Tensor:
    """The step "this event has the higher risk" becomes a sigmoid."""
    risks, (times, seen), weights = batch.outputs[:, 0], batch.targets.T, batch.weights
    events, others = seen.nonzero()[:PAIRED_ROWS, 0], slice(PAIRED_ROWS)
    pairs = (times[events, None] < times[others]) * weights[events, None] * weights[others]
    right = torch.sigmoid(risks[events, None] - risks[others]) * pairs
    share: Tensor = right.sum() / pairs.sum().clamp(min=1e-30)
    return -share


SCORES: ScoreKind = Survival()
