"""A frozen Hugging Face model with its tokenizer, loaded from the files that its digest covers.

The modules that pool its tokens into one vector are those of sentence-transformers. They are given their
settings and tensors, since that library would import whatever class a folder names.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from alphatune.extras import import_extra
from alphatune.inputs.pretrained import load_config, load_tokenizer, load_weights, most_positions, quiet
from alphatune.inputs.table.encoder_settings import NO_LIMIT, USUAL_TOKENS, EncoderSettings, settings_in

Tokens = dict[str, list[int]]

_KEY = "task.encoder"
_TOKENS_A_BATCH = 192
_LETTERS_A_TOKEN = 50
"""A text is cut at this many times the limit before it is tokenised, so that a huge cell costs little."""
_ACTIVATIONS = {"Identity", *nn.modules.activation.__all__}


class Transformer:
    def __init__(self, folder: Path, settings: EncoderSettings, device: torch.device) -> None:
        """Raises whatever the libraries do for a folder that they cannot use."""
        transformers = import_extra("transformers", "pretrained", _KEY)
        self._settings, self._device = settings, device
        with quiet(transformers.logging):
            self._model = _load_model(transformers, folder).to(device).eval()
            options = dict(settings.tokenizer_options)
            self._tokenizer = load_tokenizer(transformers, self._model.config, folder, **options)
        self._tokenizer.truncation_side = settings.truncation_side
        with torch.random.fork_rng(devices=[]):
            self._pooling = nn.Sequential(*_pooling_modules(folder, settings)).eval()
        self._sizes: dict[int, int] = {}
        self.max_tokens = self._most_tokens()
        self._prompt_length = self._length_of_prompt()

    def tokenise(self, text: str, most: int | None = None) -> Tokens:
        settings, letters = self._settings, _LETTERS_A_TOKEN * self.max_tokens
        text = settings.prompt + (text[-letters:] if settings.truncation_side == "left" else text[:letters])
        return dict(
            self._tokenizer(
                text.lower() if settings.lowers else text,
                truncation=True,
                max_length=most or self.max_tokens,
                add_special_tokens=settings.adds_special_tokens,
            )
        )

    def batch_size(self, length: int) -> int:
        """How many texts of this many tokens are embedded together.

        A vector must not depend on other texts even in its last bit: copies are found, and private rows
        dealt, by a hash. So no text is padded, a batch's shape follows from the length alone, and texts go
        singly unless this machine rounds every row of that shape alike.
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
            return torch.cat([self._pool(each.clone()) for each in states.split(1)]).numpy()

    def _pool(self, states: Tensor) -> Tensor:
        pooled = self._pooling({"token_embeddings": states, "prompt_length": self._prompt_length})
        return functional.normalize(pooled["sentence_embedding"][:, : self._settings.width])

    def _length_of_prompt(self) -> int:
        """The tokens that a pooling without `include_prompt` skips. A closing token is not among them."""
        tokens = self.tokenise("")["input_ids"] if self._settings.prompt else []
        return len(tokens) - sum(last in self._tokenizer.all_special_ids for last in tokens[-1:])

    def _most_tokens(self) -> int:
        positions, stated = most_positions(self._model.config), int(self._tokenizer.model_max_length)
        if wanted := self._settings.max_tokens:
            table = getattr(getattr(self._model, "embeddings", None), "position_embeddings", None)
            if isinstance(table, nn.Embedding):  # RoBERTa's positions start after that of its padding.
                skipped = 0 if table.padding_idx is None else table.padding_idx + 1
                return min(wanted, table.num_embeddings - skipped)
            return wanted
        if positions is None and hasattr(self._model.config, "max_position_embeddings"):
            return stated if stated < NO_LIMIT else USUAL_TOKENS
        positions = positions or USUAL_TOKENS
        return stated if stated <= positions else positions - 2  # RoBERTa skips two positions.


def _load_model(transformers: Any, folder: Path) -> Any:
    config = load_config(transformers, folder)
    encoders = transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    architecture = (encoders if type(config) in encoders else transformers.MODEL_MAPPING)[type(config)]
    return load_weights(architecture, config, folder, dtype=torch.float32, attn_implementation="eager")


def _pooling_modules(folder: Path, settings: EncoderSettings) -> list[Any]:
    """The modules in `modules.json`, or else the mean. The names there are looked up, never imported."""
    library = import_extra("sentence_transformers.sentence_transformer.modules", "pretrained", _KEY)
    if not (folder / "modules.json").is_file():
        return [_pooling(library, folder / "0_absent")]
    first, *others = json.loads((folder / "modules.json").read_bytes())
    kinds = [module["type"].rpartition(".")[2] for module in (first, *others)]
    if first["path"] or kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= _MODULES.keys():
        raise ValueError(
            f"its modules are {', '.join(kinds)}, and only a Transformer with Pooling, Dense and "
            "Normalize can be used"
        )
    digested = {path.name: path for path in folder.glob("[0-9]_*")}
    paths = [digested.get(module["path"], folder / "0_absent") for module in others]
    if not (paths[0] / "config.json").is_file():
        raise ValueError(f"it lacks the settings of its pooling, {others[0]['path']}/config.json")
    modules = [_MODULES[kind](library, path) for kind, path in zip(kinds[1:], paths, strict=True)]
    if not settings.has_residuals:
        for module in (module for module in modules if isinstance(module, library.Dense)):
            module.use_residual = False
    return modules


def _pooling(library: Any, folder: Path) -> Any:
    saved = library.Pooling.load_config(str(folder)) if folder.is_dir() else {}
    return _built(library.Pooling, {"embedding_dimension": 0} | saved)  # Pooling only reports its dimension.


def _dense(library: Any, folder: Path) -> Any:
    settings, saved = (
        settings_in(folder / "config.json"),
        safetensors.torch.load_file(folder / "model.safetensors"),
    )
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise ValueError(f"its activation_function, {activation}, is not one of torch's")
    outputs, inputs = saved["linear.weight"].shape
    shape = {"in_features": inputs, "out_features": outputs, "bias": "linear.bias" in saved}
    module = _built(library.Dense, settings | shape | {"activation_function": getattr(nn, activation)()})
    module.load_state_dict(saved)
    return module


def _built(module: Any, settings: dict[str, Any]) -> Any:
    if unknown := sorted(settings.keys() - set(module.config_keys)):
        raise ValueError(f"its {module.__name__} has the unknown setting {unknown[0]}")
    return module(**settings)


_MODULES: dict[str, Callable[[Any, Path], Any]] = {
    "Pooling": _pooling,
    "Dense": _dense,
    "Normalize": lambda library, folder: _built(library.Normalize, settings_in(folder / "config.json")),
}
