"""Fitting a member's private columns to what a model of the shared columns gets wrong."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor

from alphatune.data.splits import Split
from alphatune.learners.network.correction import Correction
from alphatune.learners.network.learner import Learner
from alphatune.learners.network.scoring import outputs_for
from alphatune.learners.trees import alone
from alphatune.learners.trees.sample import Sample
from alphatune.mechanism.randomness import stream
from alphatune.mechanism.vectors import Vector
from alphatune.methods.boosting import most_own_trees
from alphatune.protocol.model import Model
from alphatune.records.boosting import has_trees
from alphatune.rows.batches import Rows
from alphatune.schema import Schema
from alphatune.tasks.measurement import of_rows

_PENALTIES = (100.0, 20.0, 4.0, 0.8)
"""The ridge penalties that are tried, each as the weight of so many rows."""
_DOUBT = 1.0
"""A fall in the validation loss counts for so many of its standard errors less."""
_MOST_CELLS, _MOST_STEPS = 2**26, 50


def outputs_of(learner: Learner, model: Model, correction: Correction, split: Split) -> Tensor:
    rows = learner.data.rows(learner.schema, split, learner.network.device)
    return _outputs(learner, model, correction, _widened(learner, rows, learner.data.splits[split]))


def fit(
    learner: Learner, model: Model, indices: tuple[NDArray[Any], NDArray[Any]] | None = None
) -> Correction | None:
    """The correction of a model, if the member has private columns.

    `indices` are those of the rows to train and to validate on, if they are not the usual ones.
    """
    data = learner.data
    if not data.own.private:
        return None
    schema = learner.schema.with_features((*learner.schema.features, *data.own.private.features))
    train, validation = (
        _widened(learner, data.prepare(learner.schema, each, learner.network.device, is_scored=False), each)
        for each in indices or (data.splits["train"], data.splits["validation"])
    )
    linear = Correction(data.own.private.features, _weights(learner, model, schema, train, validation))
    if not has_trees(learner.terms, learner.schema):
        return linear

    def sample(rows: Rows) -> Sample:
        return Sample(
            schema, rows, learner.loss, _outputs(learner, model, linear, rows).double().cpu().numpy()
        )

    rng = stream(learner.terms.seed, "private columns", learner.name)
    forest = alone.grow(sample(train), sample(validation), None, most_own_trees(learner.terms), rng)
    return replace(linear, forest=forest)


def _widened(learner: Learner, shared: Rows, indices: NDArray[Any]) -> Rows:
    """The rows with their private inputs after the shared ones."""
    private = learner.data.own.private
    assert private
    take = private.columns.prepare(learner.schema.with_features(private.features), indices)
    return Rows(
        lambda batch: torch.cat([shared.take(batch).cpu(), torch.from_numpy(take(batch))], dim=1),
        shared.targets.to(learner.network.device),
    )


def _outputs(learner: Learner, model: Model, correction: Correction | None, rows: Rows) -> Tensor:
    width = learner.schema.input_shape[0]
    learner.network.load(model)
    network = learner.network.with_trees_of(model)
    if correction:
        return outputs_for(correction.on_top_of(network), rows)
    return outputs_for(network, replace(rows, take=lambda batch: rows.take(batch)[:, :width]))


def _weights(learner: Learner, model: Model, schema: Schema, train: Rows, validation: Rows) -> Vector:
    """A ridge regression by the task's own loss, with the penalty that validation supports.

    It reads only the private inputs, since a small member would fit the shared ones a second time to noise.
    """
    from scipy import optimize

    loss, device, width = learner.loss, learner.network.device, schema.input_shape[0]

    def design(rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
        some = np.arange(0, len(rows), 1 + len(rows) * width // _MOST_CELLS)
        inputs = torch.cat(
            [rows.take(some)[:, learner.schema.input_shape[0] :], torch.ones(len(some), 1)], dim=1
        ).to(device)
        return inputs, _outputs(learner, model, None, rows)[some], rows.targets[some]

    (inputs, outputs, targets), held = design(train), design(validation)

    def shaped(flat: Vector) -> Tensor:
        return inputs.new_tensor(flat).reshape(-1, schema.outputs)

    def objective(flat: Vector, penalty: float) -> tuple[float, Vector]:
        value, by_output = loss.mean_with_gradient(outputs + inputs @ shaped(flat), targets)
        gradient = (inputs.T @ by_output.to(inputs.dtype)).double().cpu().numpy().ravel()
        return float(value) + penalty * np.square(flat).sum() / 2, gradient + penalty * flat

    def losses(flat: Vector) -> Vector:
        return loss.per_row(held[1] + held[0] @ shaped(flat), held[2]).double().cpu().numpy()

    best = flat = np.zeros(inputs.shape[1] * schema.outputs)
    before, lowest = losses(flat), 0.0
    steps = {"maxiter": _MOST_STEPS}
    with threadpool_limits(learner.terms.training.threads, "blas"):  # SciPy has just loaded its own BLAS.
        for rows in _PENALTIES:
            flat = optimize.minimize(
                objective, flat, (rows / len(inputs),), "L-BFGS-B", True, options=steps
            ).x
            change = of_rows(losses(flat) - before)
            if (doubted := change.value + _DOUBT * float(np.linalg.norm(change.spread))) < lowest:
                best, lowest = flat, doubted
    return best.reshape(-1, schema.outputs)
