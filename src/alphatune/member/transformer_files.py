"""Building a Hugging Face model and its tokenizer from the files that its digest covers.

The library gets the settings and the tensors, and not the folder, whose files could name code to fetch.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from alphatune.member.pretrained import weight_files

_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")


def load_config(transformers: Any, folder: Path, auto_class: str) -> Any:
    """The model's settings, less any that name a kernel. `auto_class` is the one that would load it."""
    settings = dict(json.loads((folder / "config.json").read_bytes()))
    kind = settings.pop("model_type", None)
    if auto_class in settings.get("auto_map", {}) or kind not in transformers.CONFIG_MAPPING:
        raise ValueError("it needs code that is not in transformers, and such code is never run")
    if "quantization_config" in settings:
        raise ValueError("it is quantised; give the model from which it was made")
    plain = {key: value for key, value in settings.items() if not key.startswith("_")}
    return transformers.AutoConfig.for_model(
        kind, **{key: value for key, value in plain.items() if not key.endswith("_implementation")}
    )


def load_weights(architecture: Any, config: Any, folder: Path, **options: Any) -> Any:
    tensors = {k: t for path in weight_files(folder) for k, t in safetensors.torch.load_file(path).items()}
    with torch.random.fork_rng(devices=[]):
        model, found = architecture.from_pretrained(
            None, config=config, state_dict=tensors, output_loading_info=True, **options
        )
    if lacking := sorted(name for name in found["missing_keys"] if not name.startswith("pooler.")):
        raise ValueError(f"its weights lack {lacking[0]}, which each member would draw at random")
    return model


def load_tokenizer(transformers: Any, config: Any, folder: Path) -> Any:
    if not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
        raise ValueError("it has no tokenizer; save that into the same folder")
    return transformers.AutoTokenizer.from_pretrained(
        folder, config=config, trust_remote_code=False, local_files_only=True
    )


@contextmanager
def quiet(logging: Any) -> Iterator[None]:
    """Loading shows a progress bar, and reports the unused head of any model that has one."""
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
