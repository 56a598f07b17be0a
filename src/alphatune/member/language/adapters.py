"""Putting adapters into the base model, and writing them as the folder that PEFT loads."""

import inspect
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from alphatune.extras import import_extra
from alphatune.member.language.base_model import KEY, BaseModel, sharing_frozen_weights
from alphatune.member.language.network import LanguageNetwork
from alphatune.schema import TokenProfile

PEFT_FILES = ("adapter_model.safetensors", "adapter_config.json")
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def lora(
    base: nn.Module,
    r: int = 8,
    lora_alpha: float = 16,
    lora_dropout: float = 0.0,
    target_modules: str | Sequence[str] = "all-linear",
) -> nn.Module:
    """The built-in adapters. Their options are listed, since others of `LoraConfig` name code to import."""
    peft = import_extra("peft", "pretrained", KEY)
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=r,
        lora_alpha=lora_alpha,
        lora_dropout=lora_dropout,
        target_modules=target_modules,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT sets it itself for the layers of GPT-2.
        adapted: nn.Module = peft.get_peft_model(base, config)
    return adapted


def build(
    tokens: TokenProfile,
    factory: Callable[..., Any],
    options: Mapping[str, Any],
    device: torch.device,
    folder: Path,
) -> LanguageNetwork:
    """The factory is given the frozen model if it has a parameter `base`, in the option `dtype`'s type."""
    base, arguments = BaseModel.agreed(tokens, folder), dict(options)
    if isinstance(factory, nn.Module):
        module = sharing_frozen_weights(factory)
    else:
        if "base" in inspect.signature(factory).parameters:
            if (dtype := str(arguments.pop("dtype", "float32"))) not in _DTYPES:
                raise ValueError(f"the option dtype should be {' or '.join(_DTYPES)}, not {dtype}")
            arguments["base"] = base.module(_DTYPES[dtype])
        module = factory(**arguments)
    if not isinstance(module, import_extra("peft", "pretrained", KEY).PeftModel):
        raise TypeError(
            f"the factory returned {type(module).__name__}. For a language model it takes `base`, and "
            "returns `peft.get_peft_model(base, config)`"
        )
    for parameter in (p for p in module.parameters() if p.requires_grad):
        parameter.data = parameter.data.clone()  # Adapters may train the base's own biases, which are shared.
    return LanguageNetwork(module, device, tokens.max_tokens)


def peft_files(module: Any) -> dict[str, bytes]:
    """The content of the files from which `PeftModel.from_pretrained` loads these adapters, by name."""
    with tempfile.TemporaryDirectory() as folder:
        module.save_pretrained(folder, safe_serialization=True, save_embedding_layers=False)
        return {name: Path(folder, name).read_bytes() for name in PEFT_FILES}
