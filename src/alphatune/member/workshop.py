"""Building the network that the terms describe, and the model files that hold it."""

import copy
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
import torch
from pydantic import JsonValue
from torch import nn

from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.mechanism.randomness import derive_seed
from alphatune.member import models, runtime, stacking
from alphatune.member.network import Network
from alphatune.member.plugins import Plugins
from alphatune.protocol.model import Blueprint, Model
from alphatune.schema import Schema
from alphatune.terms import Terms

_CARD = "alphatune"
_STEADY_BATCH = 16


class Card(Frozen):
    """What a model file says of itself: all that `predict` needs."""

    format: Literal[1] = 1
    model: str
    options: dict[str, JsonValue]
    agreed: Schema


class Workshop:
    """Builds each network once. Members in one process share it, as every task loads its own weights."""

    def __init__(self, terms: Terms, plugins: Plugins) -> None:
        self.terms, self.plugins = terms, plugins
        self._built: dict[torch.device, tuple[Schema, Network, Model]] = {}

    def network(self, schema: Schema, device: torch.device) -> tuple[Network, Model]:
        """The network and its initial weights."""
        if device not in self._built or self._built[device][0] != schema:
            card, seed = self._card(schema), derive_seed(self.terms.seed, "initial weights")
            factory = models.BUILT_IN.get(card.model) or self.plugins.find(card.model)
            with runtime.seeded(seed), runtime.repeatable(self.terms.training.threads):
                network = _build(card, factory, device)
            self._built[device] = schema, network, network.snapshot()
        return self._built[device][1:]

    def blueprint(self, schema: Schema) -> Blueprint:
        network, initial = self.network(schema, runtime.CPU)
        self._require_fit(schema, network, initial)

        def export(model: Model) -> bytes:
            network.load(model)
            # A tied tensor is saved under each of its names, so that `load_state_dict` takes the file.
            state = {name: t.detach().contiguous().clone() for name, t in network.module.state_dict().items()}
            return safetensors.torch.save(state, metadata={_CARD: self._card(schema).model_dump_json()})

        def restore(content: bytes) -> Model:
            network.load(initial)
            network.module.load_state_dict(safetensors.torch.load(content))
            return network.snapshot()

        return Blueprint(initial, network.sizes, network.digest, export, restore, self._warnings(network))

    def _card(self, schema: Schema) -> Card:
        task = self.terms.task
        return Card(model=task.model_for(schema.form), options=task.model_options, agreed=schema)

    def _warnings(self, network: Network) -> tuple[str, ...]:
        size = self.terms.training.recipe().batch_size
        if size >= _STEADY_BATCH or not network.normalises_batches:
            return ()
        return (
            f"BatchNorm on batches of {size} can make training so unsteady that benefit is mostly noise. "
            f"Raise training.batch_size to {_STEADY_BATCH} or more, or use GroupNorm or LayerNorm.",
        )

    def _require_fit(self, schema: Schema, network: Network, initial: Model) -> None:
        problems = list(stacking.problems(self.terms, network, initial))
        if self.terms.appraisal.method == "first-order" and initial.buffers.size:
            problems.append(
                "appraisal.method: the first-order recursion follows parameters alone, and this model also "
                'has buffers, such as BatchNorm\'s statistics; use "probe"'
            )
        if isinstance(weights := self.terms.training.class_weights, Mapping):
            problems += [
                f'training.class_weights: there is no class "{name}"; they are {", ".join(schema.classes)}'
                for name in weights
                if name not in schema.classes
            ]
        if problems:
            raise InputError(*problems)


def open_model(path: Path, factory: Callable[..., Any] | None) -> tuple[Network, Schema]:
    """Load a model file. The factory that it names is not imported: the caller must supply it."""
    with safetensors.safe_open(path, "pt") as file:
        card = Card.model_validate_json(file.metadata()[_CARD])
    if not (factory := models.BUILT_IN.get(card.model, factory)):
        raise InputError(
            f'{path} holds a custom model, "{card.model}", and code is never imported on a file\'s word. '
            "If you trust it, name it yourself, with --factory or the factory argument"
        )
    with runtime.seeded(0):
        network = _build(card, factory, runtime.CPU)
    try:
        network.module.load_state_dict(safetensors.torch.load_file(path))
    except RuntimeError as error:
        raise InputError(f"the factory's model does not fit {path}: {error}") from error
    network.set_mode(training=False)
    return network, card.agreed


def _build(card: Card, factory: Callable[..., Any], device: torch.device) -> Network:
    try:
        module = copy.deepcopy(factory) if isinstance(factory, nn.Module) else _call(factory, card)
        if not isinstance(module, nn.Module):
            raise TypeError(f"the factory returned {type(module).__name__}, not a torch.nn.Module")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            module.eval()(torch.zeros(2, *card.agreed.input_shape))
        return Network(module, device)
    except Exception as error:
        raise InputError(f'task.model: cannot build "{card.model}": {error}') from error


def _call(factory: Callable[..., Any], card: Card) -> object:
    """Pass the options, and whichever of `input_shape` and `outputs` the factory has a parameter for."""
    shapes = {"input_shape": card.agreed.input_shape, "outputs": card.agreed.outputs}
    wanted = inspect.signature(factory).parameters
    return factory(**{name: value for name, value in shapes.items() if name in wanted} | card.options)
