"""How much a model relies on each column: the rise in its loss once that column's cells are shuffled."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.dummy import DummyRegressor
from sklearn.inspection import permutation_importance

from alphatune import torch_runtime
from alphatune.evaluation.labelled_rows import LabelledRows
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.network import Network

SHUFFLES = 5
_MOST_ROWS, _FEWEST_ROWS = 2_000, 200
_CELLS = 2**30
"""A wide table is shuffled on fewer rows, so that about so many inputs pass through the model in all."""


class Importance(NamedTuple):
    column: str
    is_private: bool
    rise: float
    least: float
    most: float
    """The mean, the least and the greatest rise in loss over the shuffles."""


def importances(
    network: Network, loss: Loss, rows: LabelledRows, chosen: NDArray[Any], seed: int
) -> list[Importance]:
    """The most important column comes first. Inputs that are no table have none."""
    if not (features := rows.schema.features):
        return []
    count = min(
        max(_CELLS // (SHUFFLES * len(features) * rows.schema.input_shape[0]), _FEWEST_ROWS), _MOST_ROWS
    )
    sample = np.sort(np.random.default_rng(seed).permutation(chosen)[:count])
    inputs, targets = rows.inputs(sample).take(slice(None)), rows.targets(sample)
    ends, order = np.cumsum([0, *(feature.width for feature in features)]), np.arange(len(sample))

    @torch.no_grad()
    def minus_loss(_: object, sources: NDArray[Any], __: object) -> float:
        """A column makes several inputs, so what is shuffled is the row that each cell is taken from."""
        shuffled = inputs.clone()
        for column in np.flatnonzero((sources != order[:, None]).any(axis=0)):
            block = slice(ends[column], ends[column + 1])
            shuffled[:, block] = inputs[:, block][torch.tensor(sources[:, column])]
        return -float(loss.per_row(network.forward(shuffled), targets).mean())

    sources = np.tile(order[:, None], len(features))
    with torch_runtime.repeatable(1):  # On a busy machine, threads would wait for each other at every step.
        found = permutation_importance(
            DummyRegressor(),
            sources,
            order,
            scoring=minus_loss,
            n_repeats=SHUFFLES,
            random_state=seed % 2**32,
        )
    shared = len(rows.card.shared_schema.features)
    ranked = [
        Importance(
            rows.title_of(each.name),
            index >= shared,
            float(rises.mean()),
            float(rises.min()),
            float(rises.max()),
        )
        for index, (each, rises) in enumerate(zip(features, found.importances, strict=True))
    ]
    return sorted(ranked, key=lambda each: -each.rise)
