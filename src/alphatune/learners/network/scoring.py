"""Running a model over a member's validation or test rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.learners.network import dense
from alphatune.learners.network.loss import Loss, WithGradient
from alphatune.learners.network.network import Network, gradients_of
from alphatune.learners.network.offsets import calibrated
from alphatune.learners.trees.module import Trees
from alphatune.protocol import codec
from alphatune.protocol.forest import BoostedModel, Forest
from alphatune.protocol.model import Model
from alphatune.rows.batches import Inputs, Rows
from alphatune.schema import Schema
from alphatune.tasks import KINDS, measurement, metrics
from alphatune.tasks.measurement import Measurement, Predictions
from alphatune.tasks.scores import cases_among
from alphatune.terms.plugins import Plugins
from alphatune.torch_runtime import differentiable, seeded, unfused

_VALUES_AT_ONCE = 2**18
_FEWEST_CASES = 5
_MOST_FORESTS_KEPT = 4
_MOST_BATCHES_KEPT = 16
"""The activations of so many batches are kept for the backward pass. More would be computed again."""


@torch.no_grad()
def outputs_for(network: Network, rows: Rows | Inputs) -> Tensor:
    return torch.cat([network.forward(inputs) for _, inputs in _batches(rows)])


@dataclass(frozen=True)
class Scorer:
    network: Network
    loss: Loss
    schema: Schema
    plugins: Plugins
    rows: Rows
    seed: int
    """The bootstrap's seed. It is the same for every model, which is what pairs the errors."""
    _walked: dict[str, Tensor] = field(default_factory=dict, init=False)

    @cached_property
    def has_enough_cases(self) -> bool:
        """Rows with hardly an event reward whichever model predicts the fewest, so they are a poor judge."""
        if not KINDS[self.schema.kind].has_evidence:
            return True
        targets, _ = self.loss.take_apart(self.rows.targets)
        return cases_among(self.loss.kind, targets.cpu().numpy()) >= _FEWEST_CASES

    def predict(self, model: Model) -> Predictions:
        return self.predictions_from(self.outputs(model))

    @np.errstate(all="ignore")
    def outputs(self, model: Model) -> Tensor:
        if not (layers := self._dense_layers(model)):
            self.network.load(model)
            return outputs_for(self.network.with_trees_of(model), self.rows)
        outputs = _joined(self._dense_pass(layers, part)[1] for part in _parts(self.rows))
        if not (isinstance(model, BoostedModel) and model.share):
            return outputs
        return (1 - model.share) * outputs + model.share * self._of_trees(model.forest)

    def measure_each(self, metric: str, models: Sequence[Model]) -> list[Measurement | None]:
        """Scoring is N² a round, so rows that make one batch are fetched once for all the models."""
        if self.network.dense or self.rows.lazy or len(self.rows) > _batch_size(self.rows):
            return [self.measure(metric, self.predict(model)) for model in models]
        measured = []
        with seeded(0), torch.no_grad():
            inputs = self.rows.take(slice(None))
            for model in models:
                self.network.load(model)
                measured.append(
                    self.measure(metric, self.predictions_from(self.network.forward(inputs.clone())))
                )
        return measured

    def measure(self, metric: str, predictions: Predictions) -> Measurement | None:
        return metrics.measure(self._resolved(metric), predictions, self.seed, self.loss.kind)

    def score(self, metric: str, predictions: Predictions) -> float | None:
        """The metric's value alone, with no bootstrap."""
        measured = metrics.measure(self._resolved(metric), predictions, kind=self.loss.kind)
        return measured.value if measured else None

    def gradient(self, model: Model, metric: str) -> tuple[Predictions, NDArray[Any]]:
        """The gradient of the metric's smooth stand-in."""
        outputs, gradient = self.gradient_of(model, self.loss.surrogate_with_gradient(metric))
        return self.predictions_from(outputs), gradient

    def gradient_with_offsets(self, model: Model) -> NDArray[Any]:
        """The gradient of the loss once the member has calibrated the outputs, by which others are paid."""
        return self.gradient_of(model, calibrated(self.loss.mean_with_gradient))[1]

    @np.errstate(all="ignore")
    def gradient_of(self, model: Model, objective: WithGradient) -> tuple[Tensor, NDArray[Any]]:
        """The model's outputs, and the gradient of the objective in its parameters.

        The objective sees the outputs of all rows at once, so it need not be a sum over rows.
        """
        if layers := self._dense_layers(model):
            return self._dense_gradient(model, layers, objective)
        network, parameters = self.network, list(self.network.parameters.values())
        network.load(model)
        total = np.zeros_like(model.parameters)
        outputs = outputs_for(network, self.rows)
        _, by_output = objective(outputs, self._targets)
        with differentiable(network.recurrent):
            for part, inputs in _batches(self.rows):
                # Passing a gradient to `backward` would make torch spend a second importing symbolic shapes.
                along = (network.forward(inputs) * by_output[part]).sum()
                total += network.flatten(gradients_of(along, parameters))
        return outputs, total

    def slopes(self, model: Model, directions: Mapping[str, NDArray[Any]]) -> dict[str, Measurement]:
        """The derivative of each row's loss along each direction."""
        network = self.network
        network.load(model)
        parameters = {name: p.detach() for name, p in network.parameters.items()}

        def along(direction: NDArray[Any], part: slice, inputs: Tensor) -> Tensor:
            targets = self._targets[part]
            tangent = network.in_own_types(network.unflatten(direction))
            with unfused(network.recurrent):
                pair = torch.func.jvp(
                    lambda at: self.loss.per_row(network.forward(inputs, at), targets),
                    (parameters,),
                    (tangent,),
                )
            slope: Tensor = pair[1]
            return slope.detach()

        return {
            name: measurement.of_rows(
                torch.cat([along(d, *batch) for batch in _batches(self.rows)]).double().cpu().numpy()
            )
            for name, d in directions.items()
        }

    def _of_trees(self, forest: Forest) -> Tensor:
        """The same few forests are scored again and again as a member chooses among its models."""
        if (digest := codec.digest(forest)) not in self._walked:
            if len(self._walked) == _MOST_FORESTS_KEPT:
                del self._walked[next(iter(self._walked))]
            trees = Trees(forest)
            self._walked[digest] = torch.cat([trees(self.rows.take(part)) for part in _parts(self.rows)])
        return self._walked[digest]

    def _dense_layers(self, model: Model) -> dense.Layers | None:
        """The model's layers, if its network is a dense stack and nothing about the rows can be random."""
        stack = self.network.dense
        return stack.layers(model.parameters) if stack and not self.rows.lazy else None

    def _dense_pass(self, layers: dense.Layers, part: slice) -> tuple[dense.Pass, NDArray[Any]]:
        inputs = dense.flattened(self.rows.take(part))
        batch = dense.Pass(layers, len(inputs))
        return batch, batch.forward(inputs)

    def _dense_gradient(
        self, model: Model, layers: dense.Layers, objective: WithGradient
    ) -> tuple[Tensor, NDArray[Any]]:
        assert self.network.dense
        parts = _parts(self.rows)
        passes = lru_cache(_MOST_BATCHES_KEPT)(lambda i: self._dense_pass(layers, parts[i]))
        outputs = _joined(passes(i)[1] for i in range(len(parts)))
        by_output = objective(outputs, self._targets)[1].numpy()
        total, gradient = np.zeros_like(model.parameters), np.empty_like(model.parameters)
        for i in reversed(range(len(parts))):
            passes(i)[0].backward(by_output[parts[i]], self.network.dense.layers(gradient))
            total += gradient
        return outputs, total

    def _resolved(self, metric: str) -> str | Callable[..., Any]:
        return self.plugins.find(metric) if ":" in metric else metric

    @property
    def _targets(self) -> Tensor:
        return self.rows.targets.to(self.network.device)

    def predictions_from(self, outputs: Tensor) -> Predictions:
        return self.loss.predictions(outputs, self._targets, self.schema)


def _batches(rows: Rows | Inputs) -> Iterator[tuple[slice, Tensor]]:
    """Seeded, so that every model sees the same inputs even from a data set with random transforms."""
    with seeded(0):
        for part in _parts(rows):
            yield part, rows.take(part)


def _parts(rows: Rows | Inputs) -> list[slice]:
    size = _batch_size(rows)
    return [slice(start, start + size) for start in range(0, len(rows), size)]


def _joined(parts: Iterable[NDArray[Any]]) -> Tensor:
    return torch.from_numpy(np.concatenate([*parts]))


def _batch_size(rows: Rows | Inputs) -> int:
    return max(8, min(4096, _VALUES_AT_ONCE // max(1, rows.take(slice(0, 1)).numel())))
