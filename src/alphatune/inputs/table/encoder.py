"""A frozen Hugging Face model with its tokenizer, loaded from the files that its digest covers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from alphatune.extras import import_extra
from alphatune.inputs.pretrained import load_config, load_tokenizer, load_weights, quiet

Tokens = dict[str, list[int]]

_TOKENS_A_BATCH = 192
_USUAL_TOKENS = 512
"""How many tokens are read if the model's configuration sets no limit."""
_LETTERS_A_TOKEN = 50
"""A text is cut at this many times the limit before it is tokenised, so that a huge cell costs little."""

Step = Callable[[Tensor], Tensor]


class Transformer:
    def __init__(self, folder: Path, device: torch.device) -> None:
        """Raises whatever the libraries do for a folder that they cannot use."""
        transformers = import_extra("transformers", "pretrained", "task.encoder")
        with quiet(transformers.logging):
            self._model = _load_model(transformers, folder).to(device).eval()
            self._tokenizer = load_tokenizer(transformers, self._model.config, folder)
        self._tokenizer.truncation_side = "right"
        self._pooling, self._device = Pooling.of(folder), device
        own = settings_in(folder / "sentence_bert_config.json")
        prompts = settings_in(folder / "config_sentence_transformers.json")
        self._prompt = prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), "")
        if self._prompt and settings_in(folder / "1_Pooling" / "config.json").get("include_prompt") is False:
            raise ValueError("it leaves its prompt out of the pooling, which is not supported")
        self._sizes: dict[int, int] = {}
        self._lowers = bool(own.get("do_lower_case"))
        self.max_tokens: int = own.get("max_seq_length") or self._most_tokens()

    def tokenise(self, text: str, most: int | None = None) -> Tokens:
        text = self._prompt + text[: _LETTERS_A_TOKEN * self.max_tokens]
        text = text.lower() if self._lowers else text
        return dict(self._tokenizer(text, truncation=True, max_length=most or self.max_tokens))

    def batch_size(self, length: int) -> int:
        """How many texts of this many tokens are embedded together.

        A vector must not depend on other texts even in its last bit: copies are found, and private rows
        dealt, by a hash. So no text is padded, a batch's shape follows from the length alone, and texts go
        singly unless this machine rounds every place in that shape alike.
        """
        if length not in self._sizes:
            has_experts = any("experts" in key for key in self._model.config.to_dict())
            size = 1 if has_experts else max(1, _TOKENS_A_BATCH // length)
            if size > 1:
                probe = self.tokenise("the rows of one member " * length, length)
                vectors = self.embed([probe], size)
                size = size if len(probe["input_ids"]) == length and (vectors == vectors[0]).all() else 1
            self._sizes[length] = size
        return self._sizes[length]

    def embed(self, texts: Sequence[Tokens], size: int) -> NDArray[Any]:
        """Vectors of length 1, for texts with equally many tokens. The first is repeated up to `size`."""
        batch = [*texts, *[texts[0]] * (size - len(texts))]
        with torch.inference_mode():
            given = {
                key: torch.tensor([each[key] for each in batch], device=self._device) for key in batch[0]
            }
            states = self._model(**given).last_hidden_state.cpu()
            # A copy of each text's states lies alike in memory, wherever in the batch the text was.
            return torch.stack(
                [functional.normalize(self._pooling(each.clone()), dim=0) for each in states]
            ).numpy()

    def _most_tokens(self) -> int:
        positions = getattr(self._model.config, "max_position_embeddings", None) or _USUAL_TOKENS
        stated = int(self._tokenizer.model_max_length)
        return stated if stated <= positions else int(positions) - 2  # RoBERTa skips two positions.


def _load_model(transformers: Any, folder: Path) -> Any:
    config = load_config(transformers, folder, "AutoModel")
    encoders = transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    architecture = (encoders if type(config) in encoders else transformers.MODEL_MAPPING)[type(config)]
    return load_weights(architecture, config, folder, dtype=torch.float32, attn_implementation="eager")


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


def _pooling_step(folder: Path) -> Step:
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
    "Pooling": _pooling_step,
    "Dense": _dense,
    "Normalize": lambda _: partial(functional.normalize, dim=0),
}
