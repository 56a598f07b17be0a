"""A model file: a `state_dict`, and a card that says how to build the network and prepare its inputs."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import safetensors
import safetensors.torch
import torch
from pydantic import Field, JsonValue, ValidationError
from torch import Tensor, nn

from alphatune.errors import InputError
from alphatune.frozen import Frozen, added, stored_as
from alphatune.member.language import adapters
from alphatune.member.learning import convention, models, runtime
from alphatune.member.learning.network import Network
from alphatune.records.ledger import unreadable
from alphatune.schema import Schema
from alphatune.schema.decision import Decision
from alphatune.terms.keys import LATEST_EDITION

_CARD = "alphatune"
_WHICH_FILES = "Give a run directory, or a model file from one, such as model.safetensors"


class ModelCard(Frozen):
    """What a model file says of itself: all that `predict` needs."""

    format: Literal[1] = 1
    model: str
    options: dict[str, JsonValue]
    data_schema: Schema = stored_as("agreed")
    edition: Annotated[int, Field(le=LATEST_EDITION)] = added(1)
    """From edition 2, a module that ends in softmax is known to give probabilities."""
    decision: Decision | None = added(None)
    """The thresholds of a member's own model."""
    owner: str | None = added(None)
    """The member whose personal or solo model this is. Edition 1's solo models do not say."""
    checksum: str | None = added(None)
    """From edition 2, a SHA-256 of the tensors and the rest of the card, to show damage to a lone file."""

    def with_base_at(self, base_model: str | None) -> "ModelCard":
        """The card of a language model whose base is now under this name, if one is given."""
        if not base_model:
            return self
        if not (tokens := self.data_schema.tokens):
            raise InputError("base_model: only a language model has one, and this is another kind of model")
        moved = tokens.model_copy(update={"base_model": base_model})
        return self.model_copy(update={"data_schema": self.data_schema.model_copy(update={"tokens": moved})})


def export(network: Network, card: ModelCard) -> bytes:
    """The content of a model file for the network as it stands."""
    # A tied tensor is saved under each of its names, so that `load_state_dict` takes the file.
    tensors = {name: t for name, t in network.state_dict().items() if isinstance(t, Tensor)}
    state = {name: t.detach().to_dense().contiguous().clone() for name, t in tensors.items()}
    if card.edition > 1:
        card = card.model_copy(update={"checksum": _checksum(state, card)})
    return safetensors.torch.save(state, metadata={_CARD: card.model_dump_json()})


def _checksum(state: Mapping[str, Tensor], card: ModelCard) -> str:
    digest = hashlib.sha256(card.model_dump_json(exclude={"checksum"}).encode())
    for name, tensor in sorted(state.items()):
        digest.update(f"{name} {tuple(tensor.shape)} {tensor.dtype}".encode())
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def load_state(network: Network, saved: Mapping[str, Tensor]) -> None:
    """Load a file's tensors. Extra state that is no tensor is not saved, and stays as the factory made it."""
    state: dict[str, Any] = dict(saved)
    for name, own in network.state_dict().items():
        if not isinstance(own, Tensor):
            state[name] = own
        elif own.layout != torch.strided and name in saved:
            state[name] = saved[name].to_sparse(layout=own.layout)
    network.load_state_dict(state)


def read_card(path: Path) -> ModelCard:
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_CARD)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is not a model file, or is cut short or damaged. {_WHICH_FILES}") from error
    if text is None:
        raise InputError(f"{path} holds tensors, but no schema to prepare its inputs by. {_WHICH_FILES}")
    try:
        return ModelCard.model_validate_json(text)
    except ValidationError as error:
        raise InputError(unreadable(path, error)) from error


def read_tensors(path: Path, card: ModelCard) -> dict[str, Tensor]:
    state = safetensors.torch.load_file(path)
    if card.checksum and card.checksum != _checksum(state, card):
        raise InputError(f"{path} is damaged or was altered: it does not match its checksum. Copy it again")
    return state


@runtime.reporting_memory()
def open_model(
    path: Path, factory: Callable[..., Any] | None, folder: Path = Path(), base_model: str | None = None
) -> tuple[Network, Schema]:
    """Load a model file. The factory that it names is not imported: the caller must supply it.

    The path of a base model starts from `folder`, and `base_model` names one that has moved.
    """
    card = read_card(path)
    if not (factory := models.BUILT_IN.get(card.model, factory)):
        raise InputError(
            f'{path} holds a custom model, "{card.model}", and code is never imported on a file\'s word. '
            "If you trust it, name it yourself, with --factory or the factory argument"
        )
    with runtime.seeded(0):
        network = build(card.with_base_at(base_model), factory, runtime.CPU, folder)
    try:
        load_state(network, read_tensors(path, card))
    except RuntimeError as error:
        raise InputError(f"the factory's model does not fit {path}: {error}") from error
    network.set_mode(training=False)
    return network, card.data_schema


def build(
    card: ModelCard, factory: Callable[..., Any], device: torch.device, folder: Path = Path()
) -> Network:
    try:
        if tokens := card.data_schema.tokens:
            return adapters.build(tokens, factory, card.options, device, folder)
        module = convention.copy_of(factory) if isinstance(factory, nn.Module) else _call(factory, card)
        if not isinstance(module, nn.Module):
            raise TypeError(f"the factory returned {type(module).__name__}, not a torch.nn.Module")
        if card.model in models.BUILT_IN:
            if card.edition == 1:
                models.round_as_edition_1(module)
            return Network(module, device, convention.Convention(integers_as=torch.float32))
        found = convention.discover(module, card.data_schema, undo_activations=card.edition > 1)
        if any(map(nn.parameter.is_lazy, module.parameters())):
            module.eval()(convention.example(module, card.data_schema, found.integers_as))
        return Network(module, device, found)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f'task.model: cannot build "{card.model}": {error}') from error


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
