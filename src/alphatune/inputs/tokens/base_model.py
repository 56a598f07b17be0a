"""The frozen language model and its tokenizer, each loaded once in a process."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from alphatune import torch_runtime
from alphatune.errors import InputError
from alphatune.extras import import_extra
from alphatune.inputs.pretrained import (
    find_model,
    load_config,
    load_tokenizer,
    load_weights,
    model_digest,
    most_positions,
    quiet,
)
from alphatune.schema import TokenProfile
from alphatune.wording import gist

KEY = "task.base_model"
_TEXTS_AT_ONCE = 1_000


@dataclass(frozen=True)
class BaseModel:
    name: str
    folder: Path
    digest: str

    @staticmethod
    def find(name: str, folder: Path, download: bool = True) -> "BaseModel":
        """The model that `name` means, as a path from `folder` or on the hub."""
        for module in ("transformers", "peft"):
            import_extra(module, "pretrained", KEY)
        found = find_model(name, folder, KEY, download)
        return BaseModel(name, found, model_digest(found))

    @staticmethod
    def agreed(tokens: TokenProfile, folder: Path) -> "BaseModel":
        """The model that a schema names, which must still be the one that the members held."""
        with suppress(InputError):  # A cached copy with the right digest needs no more of the hub's files.
            if (held := BaseModel.find(tokens.base_model, folder, download=False)).digest == tokens.digest:
                return held
        found = BaseModel.find(tokens.base_model, folder)
        if found.digest != tokens.digest:
            raise InputError(
                f"{KEY}: the weights or the tokenizer in {found.folder} are not those of the "
                f"{found.name} that the members agreed on. Replace them with a member's copy."
            )
        return found

    @property
    def positions(self) -> int | None:
        """The most tokens that the model reads at once, if it has a limit."""
        with _loading(self) as (_, config):
            return most_positions(config)

    def tokenize(self, texts: Sequence[str]) -> Iterator[NDArray[Any]]:
        """Each text's tokens between those for a start and an end. A blank text has none."""
        tokenizer = _tokenizer(self)
        end = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        start = end if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            some = list(texts[first : first + _TEXTS_AT_ONCE])
            for tokens in tokenizer(some, add_special_tokens=False, verbose=False)["input_ids"]:
                yield np.array([*start, *tokens, *end] if tokens else [], np.int32)

    def module(self, dtype: torch.dtype) -> nn.Module:
        """A new module for adapters to be put into. Its weights are those that the process already holds."""
        return sharing_frozen_weights(_module(self, dtype))


def sharing_frozen_weights(module: nn.Module) -> nn.Module:
    """A copy whose frozen parameters use the original's memory, until it moves to another device."""
    frozen = (parameter for parameter in module.parameters() if not parameter.requires_grad)
    return copy.deepcopy(module, {id(p): nn.Parameter(p.data, requires_grad=False) for p in frozen})


@lru_cache(maxsize=1)
def _tokenizer(base: BaseModel) -> Any:
    with _loading(base) as (transformers, config):
        return load_tokenizer(transformers, config, base.folder)


@lru_cache(maxsize=1)
def _module(base: BaseModel, dtype: torch.dtype) -> Any:
    with _loading(base) as (transformers, config):
        if type(config) not in (causal := transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
            raise ValueError(f"it is a {config.model_type}")
        _turn_dropout_off(config.get_text_config())
        module = load_weights(causal[type(config)], config, base.folder, dtype=dtype)
        if _looks_ahead(module.requires_grad_(False).eval()):
            raise ValueError("it sees the tokens that it is to predict")
    module.name_or_path = module.config.name_or_path = base.name  # PEFT records it with the adapters.
    return module


def _turn_dropout_off(config: Any) -> None:
    """Dropout in frozen layers only adds noise to paid updates. Not every model keeps it in `nn.Dropout`."""
    config.update({key: 0.0 for key, rate in vars(config).items() if "drop" in key and type(rate) is float})


@torch.no_grad()
def _looks_ahead(module: nn.Module) -> bool:
    """Whether the logits after a first token depend on the second, as a masked language model's do."""
    tokens = torch.tensor([[1, 2], [1, 3]])
    first, second = module(input_ids=tokens, attention_mask=torch.ones_like(tokens)).logits[:, 0]
    rounding = max(1e-3 * first.std(), 4 * torch.finfo(first.dtype).eps * first.abs().max())
    return bool((first - second).abs().max() > rounding)


@contextmanager
def _loading(base: BaseModel) -> Iterator[tuple[Any, Any]]:
    """The library and the model's settings. Loading draws nothing from the stream that seeds adapters."""
    transformers = import_extra("transformers", "pretrained", KEY)
    try:
        with torch_runtime.seeded(0), quiet(transformers.logging):
            yield transformers, load_config(transformers, base.folder)
    except Exception as error:
        raise InputError(
            f"{KEY}: {base.name} cannot be used ({gist(error)}). Give a causal language model, such as "
            "distilbert/distilgpt2."
        ) from error
