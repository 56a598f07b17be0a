"""The frozen language model and its tokenizer, each loaded once in a process."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from alphatune.errors import InputError
from alphatune.extras import import_extra
from alphatune.member.learning import runtime
from alphatune.member.pretrained import find_model, model_digest
from alphatune.problems import gist, listed
from alphatune.schema import TokenProfile

KEY = "task.base_model"
_FROM_FILES = {"local_files_only": True, "trust_remote_code": False}
_TEXTS_AT_ONCE = 1_000


@dataclass(frozen=True)
class BaseModel:
    name: str
    folder: Path
    digest: str

    @staticmethod
    def find(name: str, folder: Path) -> "BaseModel":
        """The model that `name` means, as a path from `folder` or on the hub."""
        for module in ("transformers", "peft"):
            import_extra(module, "pretrained", KEY)
        found = find_model(name, folder, KEY).resolve()
        if (found / "adapter_config.json").exists():
            raise InputError(f"{KEY}: {name} holds adapters. Merge them into it, or give the model alone.")
        state = tuple((path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(found.glob("*.*")))
        return BaseModel(name, found, _digest(found, state))

    @staticmethod
    def agreed(tokens: TokenProfile, folder: Path) -> "BaseModel":
        """The model that a schema names, which must still be the one that the members held."""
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
        with _loading(self) as transformers:
            config = transformers.AutoConfig.from_pretrained(self.folder, **_FROM_FILES)
        return getattr(config.get_text_config(), "max_position_embeddings", None)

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


@lru_cache
def _digest(folder: Path, state: object) -> str:
    """The files are hashed again only when their `state` changes."""
    return model_digest(folder)


@lru_cache(maxsize=1)
def _tokenizer(base: BaseModel) -> Any:
    with _loading(base) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(base.folder, **_FROM_FILES)
    # Without its files, a tokenizer is made with special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{KEY}: {base.name} has no tokenizer. Save it into the same folder as the model.")
    return tokenizer


@lru_cache(maxsize=1)
def _module(base: BaseModel, dtype: torch.dtype) -> nn.Module:
    with _loading(base) as transformers:
        loaded = transformers.AutoModelForCausalLM.from_pretrained(
            base.folder, dtype=dtype, use_safetensors=True, output_loading_info=True, **_FROM_FILES
        )
    module: Any = loaded[0].requires_grad_(False).eval()
    remedy = "Give a causal language model, such as distilbert/distilgpt2."
    if missing := sorted(loaded[1]["missing_keys"]):
        raise InputError(f"{KEY}: {base.name} lacks the weights {listed(missing, 2)}. {remedy}")
    if _looks_ahead(module):
        raise InputError(f"{KEY}: {base.name} sees the tokens that it is to predict. {remedy}")
    for dropout in (part for part in module.modules() if isinstance(part, nn.Dropout)):
        dropout.p = 0.0  # In frozen layers it would only add noise to the updates that are paid for.
    module.name_or_path = module.config.name_or_path = base.name  # PEFT records it with the adapters.
    return module  # type: ignore[no-any-return]


@torch.no_grad()
def _looks_ahead(module: nn.Module) -> bool:
    """Whether the logits after a first token depend on the second, as a masked language model's do."""
    tokens = torch.tensor([[1, 2], [1, 3]])
    first, second = module(input_ids=tokens, attention_mask=torch.ones_like(tokens)).logits[:, 0].float()
    return bool((first - second).abs().max() > 1e-3 * first.std())


@contextmanager
def _loading(base: BaseModel) -> Iterator[Any]:
    """The library, without its progress bars. Loading draws nothing from the stream that seeds adapters."""
    transformers = import_extra("transformers", "pretrained", KEY)
    logging = transformers.utils.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with runtime.seeded(0):
            yield transformers
    except Exception as error:
        raise InputError(
            f"{KEY}: {base.name} cannot be loaded as a causal language model ({gist(error)}). It must be "
            "of a kind that transformers knows, since code that comes with a model is never run."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
