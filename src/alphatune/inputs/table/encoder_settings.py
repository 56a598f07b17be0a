"""The settings with which a sentence-transformers folder reads a text, and the digest that covers them."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from alphatune.inputs.pretrained import model_digest

USUAL_TOKENS = 512
"""How many tokens are read if neither the model nor its tokenizer sets a limit."""
NO_LIMIT = 10**9
"""A tokenizer without a limit states one that is larger than this."""

_ARCHITECTURES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
"""The first `sentence_<architecture>_config.json` that has any settings is read."""
_SYNONYMS = {
    "tokenizer_args": "processor_kwargs",
    "model_args": "model_kwargs",
    "config_args": "config_kwargs",
}
_TOKENIZER_OPTIONS = ("add_bos_token", "add_eos_token", "add_prefix_space", "do_lower_case", "strip_accents")
_WITHOUT_EFFECT = re.compile(
    r"(__version__|requirements|prompts|query_expansion)(\..*)?"
    r"|similarity_fn_name|unpad_inputs|query_length|document_length|backend"
    r"|\w+_kwargs\.(trust_remote_code|dtype|torch_dtype|attn_implementation|add_pooling_layer|use_cache)"
    r"|processor_kwargs\.(padding_side|use_fast)"
    r"|processing_kwargs\.(text|common)\.(padding|padding_side|pad_to_multiple_of)"
    r"|(processing_kwargs|modality_config)\.(audio|image|video|chat_template)\..*",
    re.DOTALL,
)
"""These serve searches, padding, speed or other media. Here a text is embedded alone, in float32."""
_ONLY_VALUES = {
    "model_type": ("SentenceTransformer",),
    "transformer_task": ("feature-extraction",),
    "module_output_name": ("token_embeddings",),
    "modality_config.text.method": ("forward",),
    "modality_config.text.method_output_name": ("last_hidden_state",),
    "processing_kwargs.text.truncation": (True, "longest_first", "only_first"),
    "processing_kwargs.common.truncation": (True, "longest_first", "only_first"),
}


@dataclass(frozen=True)
class EncoderSettings:
    prompt: str = ""
    lowers: bool = False
    max_tokens: int | None = None
    """Without it, the limit is the tokenizer's or the model's."""
    truncation_side: str = "right"
    adds_special_tokens: bool = True
    tokenizer_options: tuple[tuple[str, Any], ...] = ()
    has_residuals: bool = False
    """Whether a Dense layer adds its input to its output."""
    width: int | None = None
    """Only so many of a vector's first numbers are kept."""

    @staticmethod
    def basic(folder: Path) -> "EncoderSettings":
        """The settings that the digest of the files alone stands for, in every stored model."""
        own = settings_in(folder / "sentence_bert_config.json")
        return EncoderSettings(_prompt(folder), bool(own.get("do_lower_case")), own.get("max_seq_length"))

    @staticmethod
    def of(folder: Path) -> "EncoderSettings":
        """All the folder's settings. Raises `ValueError` with the name of one that is not known."""
        candidates = (settings_in(folder / f"sentence_{name}_config.json") for name in _ARCHITECTURES)
        general = settings_in(folder / "config_sentence_transformers.json")
        unread = dict(_flattened(general | next(filter(None, candidates), {})))
        unread.pop("default_prompt_name", None)

        def take(*keys: str, default: Any = None) -> Any:
            """The value of the first of these keys that is set."""
            return next(
                (value for value in [unread.pop(key, None) for key in keys] if value is not None), default
            )

        def in_calls(key: str) -> list[str]:
            return [f"processing_kwargs.{part}.{key}" for part in ("common", "text")]

        tokenizer = settings_in(folder / "tokenizer_config.json")
        options = ((name, take(f"processor_kwargs.{name}")) for name in _TOKENIZER_OPTIONS)
        limit = take(*in_calls("max_length"), "processor_kwargs.model_max_length", "max_seq_length")
        settings = EncoderSettings(
            prompt=_prompt(folder),
            lowers=bool(take("do_lower_case")),
            max_tokens=limit or _unstated_limit(folder, tokenizer),
            truncation_side=take("processor_kwargs.truncation_side") or _truncation_side(folder, tokenizer),
            adds_special_tokens=take(*in_calls("add_special_tokens"), default=True),
            tokenizer_options=tuple((name, value) for name, value in options if value is not None),
            has_residuals=any(settings_in(p).get("use_residual") for p in folder.glob("[0-9]_*/config.json")),
            width=take("truncate_dim"),
        )
        for key, value in unread.items():
            if value not in (None, *_ONLY_VALUES.get(key, ())) and not _WITHOUT_EFFECT.fullmatch(key):
                raise ValueError(f"it has the unknown setting {key} = {json.dumps(value)[:40]}")
        return settings

    def digest(self, folder: Path) -> str:
        """A hash of the model's files, and of these settings where they go beyond the basic ones."""
        files = model_digest(folder)
        if self == EncoderSettings.basic(folder):
            return files
        return hashlib.sha256(json.dumps([files, asdict(self)], sort_keys=True).encode()).hexdigest()


def settings_in(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        name = prefix + _SYNONYMS.get(key, key)
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, value


def _prompt(folder: Path) -> str:
    general = settings_in(folder / "config_sentence_transformers.json")
    return str(general.get("prompts", {}).get(general.get("default_prompt_name")) or "")


def _truncation_side(folder: Path, tokenizer: Mapping[str, Any]) -> str:
    if side := tokenizer.get("truncation_side"):
        return str(side)
    return str(
        (settings_in(folder / "tokenizer.json").get("truncation") or {}).get("direction", "right")
    ).lower()


def _unstated_limit(folder: Path, tokenizer: Mapping[str, Any]) -> int | None:
    """The limit of sentence-transformers, where the tokenizer states none that the model can hold."""
    stated = tokenizer.get("model_max_length") or NO_LIMIT
    positions = max(0, settings_in(folder / "config.json").get("max_position_embeddings") or 0)
    least = int(min(stated, positions or NO_LIMIT))
    is_usual = stated <= (positions or USUAL_TOKENS) or least == NO_LIMIT
    return least if (folder / "modules.json").is_file() and not is_usual else None
