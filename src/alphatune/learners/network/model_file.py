"""A model file: a `state_dict`, and a card that says how to build the network and prepare its inputs."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from alphatune import torch_runtime
from alphatune.errors import InputError
from alphatune.learners.network import built_in, language, signature
from alphatune.learners.network.correction import PREFIX, Correction
from alphatune.learners.network.network import Network
from alphatune.learners.trees.module import take_trees, tensors_of
from alphatune.protocol.forest import BoostedModel, with_trees
from alphatune.protocol.model import Model
from alphatune.records.model_card import CARD_KEY, ModelCard, card_text, read_card
from alphatune.schema import Schema


def export(
    network: Network, card: ModelCard, model: Model | None = None, correction: Correction | None = None
) -> bytes:
    """The content of a model file for the network as it stands, with any trees of `model`."""
    # A tied tensor is saved under each of its names, so that `load_state_dict` takes the file.
    tensors = {name: t for name, t in network.state_dict().items() if isinstance(t, Tensor)}
    state = {name: t.detach().to_dense().contiguous().clone() for name, t in tensors.items()}
    state |= tensors_of(model) if isinstance(model, BoostedModel) else {}
    state |= correction.tensors if correction else {}
    card = card.model_copy(update={"checksum": _checksum(state, card.model_dump_json(exclude={"checksum"}))})
    return safetensors.torch.save(state, metadata={CARD_KEY: card.model_dump_json()})


def _checksum(state: Mapping[str, Tensor], card: str) -> str:
    digest = hashlib.sha256(card.encode())
    for name, tensor in sorted(state.items()):
        digest.update(f"{name} {tuple(tensor.shape)} {tensor.dtype}".encode())
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def load_model(network: Network, saved: Mapping[str, Tensor], name: str) -> Model:
    """Load a file's tensors, and give the model that they make. `name` is that of the model's factory."""
    saved = {key: tensor for key, tensor in saved.items() if not key.startswith(PREFIX)}
    own, trees = take_trees(saved) if name in built_in.BUILT_IN else (saved, None)
    load_state(network, own)
    return with_trees(network.snapshot(), *trees) if trees else network.snapshot()


def load_state(network: Network, saved: Mapping[str, Tensor]) -> None:
    """Load a file's tensors. Extra state that is no tensor is not saved, and stays as the factory made it."""
    state: dict[str, Any] = dict(saved)
    for name, own in network.state_dict().items():
        if not isinstance(own, Tensor):
            state[name] = own
        elif own.layout != torch.strided and name in saved:
            state[name] = saved[name].to_sparse(layout=own.layout)
    network.load_state_dict(state)


def read_tensors(path: Path, card: ModelCard) -> dict[str, Tensor]:
    state = safetensors.torch.load_file(path)
    unsummed = card_text(path).replace(f',"checksum":"{card.checksum}"', "")
    if card.checksum and card.checksum != _checksum(state, unsummed):
        raise InputError(f"{path} is damaged or was altered: it does not match its checksum. Copy it again")
    return state


@torch_runtime.reporting_memory()
def open_model(
    path: Path, factory: Callable[..., Any] | None, folder: Path = Path(), base_model: str | None = None
) -> tuple[Network, Schema]:
    """Load a model file. The factory that it names is not imported: the caller must supply it.

    The path of a base model starts from `folder`, and `base_model` names one that has moved.
    """
    card = read_card(path)
    if not (factory := built_in.BUILT_IN.get(card.model, factory)):
        raise InputError(
            f'{path} holds a custom model, "{card.model}", and code is never imported on a file\'s word. '
            "If you trust it, name it yourself, with --factory or the factory argument"
        )
    shared, saved = card.model_copy(update={"data_schema": card.shared_schema}), read_tensors(path, card)
    with torch_runtime.seeded(0):
        network = build(shared.with_base_at(base_model), factory, torch_runtime.CPU, folder)
    try:
        network = network.with_trees_of(load_model(network, saved, card.model))
    except RuntimeError as error:
        raise InputError(f"the factory's model does not fit {path}: {error}") from error
    if card.private_columns:
        network = Correction.among(saved, card.data_schema.features[-card.private_columns :]).on_top_of(
            network
        )
    network.set_mode(training=False)
    return network, card.data_schema


def build(
    card: ModelCard, factory: Callable[..., Any], device: torch.device, folder: Path = Path()
) -> Network:
    try:
        return _BUILDERS.get(card.data_schema.form, _as_it_is)(card, factory, device, folder)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f'task.model: cannot build "{card.model}": {error}') from error


def _as_it_is(card: ModelCard, factory: Callable[..., Any], device: torch.device, folder: Path) -> Network:
    module = signature.copy_of(factory) if isinstance(factory, nn.Module) else _call(factory, card)
    if not isinstance(module, nn.Module):
        raise TypeError(f"the factory returned {type(module).__name__}, not a torch.nn.Module")
    if card.model in built_in.BUILT_IN:
        return Network(module, device, signature.ModelSignature(integers_as=torch.float32))
    found = signature.discover(module, card.data_schema, undo_activations=card.reads_probabilities)
    if any(map(nn.parameter.is_lazy, module.parameters())):
        module.eval()(signature.example(module, card.data_schema, found.integers_as))
    return Network(module, device, found)


def _on_a_base(card: ModelCard, factory: Callable[..., Any], device: torch.device, folder: Path) -> Network:
    assert card.data_schema.tokens
    return language.build(card.data_schema.tokens, factory, card.options, device, folder)


_BUILDERS = {"tokens": _on_a_base}
"""The forms of input for which the factory's module is only a part of the network."""


def _call(factory: Callable[..., Any], card: ModelCard) -> object:
    """Pass the options, and whichever of `input_shape` and `outputs` the factory has a parameter for."""
    shapes = {"input_shape": card.data_schema.input_shape, "outputs": card.data_schema.outputs}
    signature = inspect.signature(factory)
    arguments = {name: value for name, value in shapes.items() if name in signature.parameters} | card.options
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise TypeError(
            f"{error}. A factory is given `input_shape` and `outputs` if it has parameters of those names, "
            "and all else from task.model_options"
        ) from error
    return factory(**arguments)
