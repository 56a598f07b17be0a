"""From a vector for each token to one for the text, as a sentence-transformers folder describes it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

Step = Callable[[Tensor], Tensor]


def _weighted_mean(tokens: Tensor) -> Tensor:
    weights = torch.arange(1, len(tokens) + 1).to(tokens)
    return weights @ tokens / weights.sum()


_POOLINGS: dict[str, tuple[str, Step]] = {
    "cls": ("cls_token", lambda tokens: tokens[0]),
    "max": ("max_tokens", lambda tokens: tokens.amax(0)),
    "mean": ("mean_tokens", lambda tokens: tokens.mean(0)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda tokens: tokens.sum(0) / len(tokens) ** 0.5),
    "weightedmean": ("weightedmean_tokens", _weighted_mean),
    "lasttoken": ("lasttoken", lambda tokens: tokens[-1]),
}
"""Each mode by its name, with the flag by which older folders set it."""
_ACTIVATIONS: dict[str, Step] = {
    "Identity": lambda vector: vector,
    "Tanh": torch.tanh,
    "ReLU": torch.relu,
    "GELU": functional.gelu,
}


def settings_in(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


@dataclass(frozen=True)
class Pooling:
    steps: Sequence[Step]

    @staticmethod
    def of(folder: Path) -> "Pooling":
        """The steps in `modules.json`, or else the mean. The names there are looked up, never imported."""
        if not (folder / "modules.json").is_file():
            return Pooling([_POOLINGS["mean"][1]])
        first, *others = json.loads((folder / "modules.json").read_bytes())
        kinds = [module["type"].rpartition(".")[2] for module in (first, *others)]
        if first["path"] or kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= _STEPS.keys():
            raise ValueError(
                f"its modules are {', '.join(kinds)}, and only a Transformer with Pooling, Dense and "
                "Normalize can be used"
            )
        digested = {path.name: path for path in folder.glob("[0-9]_*")}
        places = [digested.get(module["path"], folder / "0_absent") for module in others]
        return Pooling([_STEPS[kind](place) for kind, place in zip(kinds[1:], places, strict=True)])

    def __call__(self, tokens: Tensor) -> Tensor:
        for step in self.steps:
            tokens = step(tokens)
        return tokens


def _pooling(folder: Path) -> Step:
    settings = json.loads((folder / "config.json").read_bytes())
    flagged = [name for name, (flag, _) in _POOLINGS.items() if settings.get(f"pooling_mode_{flag}")]
    modes = settings.get("pooling_mode") or flagged or "mean"
    steps = [_POOLINGS[mode][1] for mode in ([modes] if isinstance(modes, str) else modes)]
    return lambda tokens: torch.cat([step(tokens) for step in steps])


def _dense(folder: Path) -> Step:
    name = json.loads((folder / "config.json").read_bytes()).get("activation_function", "Tanh")
    activation = _ACTIVATIONS[name.rpartition(".")[2]]
    saved = {
        key: each.float() for key, each in safetensors.torch.load_file(folder / "model.safetensors").items()
    }
    return lambda vector: activation(
        functional.linear(vector, saved["linear.weight"], saved.get("linear.bias"))
    )


_STEPS: dict[str, Callable[[Path], Step]] = {
    "Pooling": _pooling,
    "Dense": _dense,
    "Normalize": lambda _: partial(functional.normalize, dim=0),
}
