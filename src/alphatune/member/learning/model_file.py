"""A model file: a `state_dict`, and a card that says how to build the network and prepare its inputs."""

import copy
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
import torch
from pydantic import JsonValue
from torch import nn

from alphatune.errors import InputError
from alphatune.frozen import Frozen, stored_as
from alphatune.member.learning import models, runtime
from alphatune.member.learning.network import Network
from alphatune.schema import Schema

_CARD = "alphatune"


class ModelCard(Frozen):
    """What a model file says of itself: all that `predict` needs."""

    format: Literal[1] = 1
    model: str
    options: dict[str, JsonValue]
    data_schema: Schema = stored_as("agreed")


def export(network: Network, card: ModelCard) -> bytes:
    """The content of a model file for the network as it stands."""
    # A tied tensor is saved under each of its names, so that `load_state_dict` takes the file.
    state = {name: t.detach().contiguous().clone() for name, t in network.module.state_dict().items()}
    return safetensors.torch.save(state, metadata={_CARD: card.model_dump_json()})


def open_model(path: Path, factory: Callable[..., Any] | None) -> tuple[Network, Schema]:
    """Load a model file. The factory that it names is not imported: the caller must supply it."""
    with safetensors.safe_open(path, "pt") as file:
        card = ModelCard.model_validate_json(file.metadata()[_CARD])
    if not (factory := models.BUILT_IN.get(card.model, factory)):
        raise InputError(
            f'{path} holds a custom model, "{card.model}", and code is never imported on a file\'s word. '
            "If you trust it, name it yourself, with --factory or the factory argument"
        )
    with runtime.seeded(0):
        network = build(card, factory, runtime.CPU)
    try:
        network.module.load_state_dict(safetensors.torch.load_file(path))
    except RuntimeError as error:
        raise InputError(f"the factory's model does not fit {path}: {error}") from error
    network.set_mode(training=False)
    return network, card.data_schema


def build(card: ModelCard, factory: Callable[..., Any], device: torch.device) -> Network:
    try:
        module = copy.deepcopy(factory) if isinstance(factory, nn.Module) else _call(factory, card)
        if not isinstance(module, nn.Module):
            raise TypeError(f"the factory returned {type(module).__name__}, not a torch.nn.Module")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            module.eval()(torch.zeros(2, *card.data_schema.input_shape))
        return Network(module, device)
    except Exception as error:
        raise InputError(f'task.model: cannot build "{card.model}": {error}') from error


def _call(factory: Callable[..., Any], card: ModelCard) -> object:
    """Pass the options, and whichever of `input_shape` and `outputs` the factory has a parameter for."""
    shapes = {"input_shape": card.data_schema.input_shape, "outputs": card.data_schema.outputs}
    wanted = inspect.signature(factory).parameters
    return factory(**{name: value for name, value in shapes.items() if name in wanted} | card.options)
