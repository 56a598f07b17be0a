"""A causal language model with adapters, as a network whose outputs are each row's loss and length.

A row's logits are as many as its tokens times the vocabulary, so they never leave this module whole.
"""

import inspect
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from alphatune.extras import import_extra
from alphatune.inputs.tokens.base_model import KEY, BaseModel, sharing_frozen_weights
from alphatune.inputs.tokens.reading import PADDING
from alphatune.learners.network.memory import require_memory
from alphatune.learners.network.network import Network
from alphatune.learners.network.sizes import Size
from alphatune.schema import TokenProfile
from alphatune.wording import listed

_TOKENS_AT_ONCE = 512
_SPARE_PADDING = 32
"""Rows go through the model together while that pads them by at most so many tokens in all."""

PEFT_FILES = ("adapter_model.safetensors", "adapter_config.json")
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_FUSED_LAYERS = dict.fromkeys(("falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h"), ("out_proj",))
"""The linear layers on which PEFT forbids adapters, by model type. A fused kernel reads their weights."""


class LanguageNetwork(Network):
    """Its inputs are rows of tokens, padded on the right. Every token but a row's first is predicted."""

    def __init__(self, module: nn.Module, device: torch.device, max_tokens: int) -> None:
        super().__init__(module, device)
        self._max_tokens = max_tokens

    def forward(self, inputs: Tensor, parameters: Mapping[str, Tensor] | None = None) -> Tensor:
        """Each row's loss per token and its number of tokens. A long row is read a passage at a time."""
        size, rows = self._max_tokens, len(inputs)
        padded = functional.pad(inputs.to(self.device), (0, -(inputs.shape[1] - 1) % size), value=PADDING)
        passages = padded.unfold(1, size + 1, size).flatten(0, 1)
        sums = torch.zeros(len(passages), dtype=self.precision, device=self.device)
        for chosen, logits, following in self.logits(passages, parameters):
            losses = functional.cross_entropy(
                logits.flatten(0, 1), following.flatten(), ignore_index=PADDING, reduction="none"
            )
            sums = sums.index_put((chosen,), losses.view_as(following).sum(dim=1))
        tokens = (padded[:, 1:] != PADDING).sum(dim=1).to(self.precision)
        return torch.stack([sums.view(rows, -1).sum(dim=1) / tokens.clamp(min=1), tokens], dim=1)

    def logits(
        self, passages: Tensor, parameters: Mapping[str, Tensor] | None = None
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """A few passages of like length at a time: their places, their logits, and the tokens predicted."""
        lengths = (passages[:, 1:] != PADDING).sum(dim=1).tolist()
        for places in _of_like_length(lengths):
            chosen, length = torch.tensor(places, device=self.device), lengths[places[0]]
            tokens = passages[chosen, : length + 1].long()
            # Padding needs no mask of attention, since it comes last and a causal model looks only back.
            read = tokens[:, :-1].clamp(min=0)
            arguments = {"input_ids": read, "attention_mask": torch.ones_like(read), "use_cache": False}
            if parameters is None:
                outputs = self.module(**arguments)
            else:
                outputs = torch.func.functional_call(self.module, dict(parameters), (), arguments)
            # Prompt tuning puts tokens of its own in front.
            yield chosen, outputs.logits[:, -length:].to(self.precision), tokens[:, 1:]

    def state_dict(self) -> dict[str, Any]:
        """The adapters alone. PEFT puts an adapter's name into those of its tensors, trainable or not."""
        adapters = set(getattr(self.module, "peft_config", ()))
        return {
            name: tensor
            for name, tensor in self.module.state_dict().items()
            if name in self.parameters or adapters.intersection(name.split("."))
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if unmatched := sorted(state.keys() ^ self.state_dict().keys()):
            raise RuntimeError(f"only one of them has {listed(unmatched, 2)}")
        self.module.load_state_dict(state, strict=False)

    def _named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """A language model's buffers are masks and frequencies that follow from its settings."""
        return iter(())


def _of_like_length(lengths: list[int]) -> Iterator[list[int]]:
    """The places of the rows that are not empty, in groups that each start with their longest."""
    group: list[int] = []
    for place in sorted((p for p, length in enumerate(lengths) if length), key=lambda p: -lengths[p]):
        room = lengths[group[0]] * (len(group) + 1) if group else 0
        padding = room - sum(lengths[p] for p in (*group, place))
        if room > _TOKENS_AT_ONCE or padding > _SPARE_PADDING:
            yield group
            group = []
        group.append(place)
    if group:
        yield group


def lora(
    base: nn.Module,
    r: int = 8,
    lora_alpha: float = 16,
    lora_dropout: float = 0.0,
    target_modules: str | Sequence[str] = "all-linear",
) -> nn.Module:
    """The built-in adapters. Their options are listed, since others of `LoraConfig` name code to import."""
    peft = import_extra("peft", "pretrained", KEY)
    settings: Any = base.config
    forbidden = _FUSED_LAYERS.get(settings.model_type, ()) if target_modules == "all-linear" else ()
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=r,
        lora_alpha=lora_alpha,
        lora_dropout=lora_dropout,
        target_modules=target_modules,
        exclude_modules=list(forbidden) or None,
    )
    if target_modules:  # Without any, PEFT picks a few layers for each architecture.
        require_memory(Size(r * _adapted_sides(peft, base, config), 0), "task.model_options.r")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT sets it itself for the layers of GPT-2.
        adapted: nn.Module = peft.get_peft_model(base, config)
    return adapted


def _adapted_sides(peft: Any, base: Any, config: Any) -> int:
    """The inputs and outputs of all the layers that get adapters, which is the adapters' size at rank 1."""
    linear = (nn.Linear, import_extra("transformers.pytorch_utils", "pretrained", KEY).Conv1D)
    layers: dict[str, Any] = {name: each for name, each in base.named_modules() if isinstance(each, linear)}
    if config.target_modules == "all-linear":
        config = replace(
            config,
            target_modules=[name for name in layers if layers[name] is not base.get_output_embeddings()],
        )
    is_adapted = peft.tuners.tuners_utils.check_target_module_exists
    return sum(sum(layer.weight.shape) for name, layer in layers.items() if is_adapted(config, name))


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
