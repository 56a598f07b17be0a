"""A Hugging Face model's files: finding them, the digest that identifies them, and loading them.

Only safetensors, JSON and vocabularies are fetched or read, so no model brings code or a pickle with it.

The library gets the settings and the tensors, and not the folder, whose files could name code to fetch.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from alphatune.errors import InputError
from alphatune.extras import import_extra
from alphatune.wording import gist

_WEIGHTS = ("model.safetensors", "model-*.safetensors")
_SETTINGS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "*.model",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_*/config.json",
)
"""The files besides the weights that decide what the model makes of a text."""
_LAYERS = "[0-9]_*/model.safetensors"
"""The weights of the layers that a sentence-transformers model adds after its pooling."""
_OLDER_SETTINGS = "sentence_*_config.json"
"""Early sentence-transformers models name this file for their architecture. An encoder's digest covers it."""
_PROVENANCE = ("transformers_version", "_name_or_path", "name_or_path", "__version__")
"""Keys that say how a copy was saved, and not what it computes."""
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_NAMES_CODE = re.compile(r"auto_map|configuration_files|.*_implementation|_(?!_float__$).*")
"""Transformers writes an infinite setting as `{"__float__": "Infinity"}`. That one private key is kept."""
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")


def find_model(name: str, base: Path, key: str, download: bool = True) -> Path:
    """The folder of a model: `name` as a path from `base` if that is one, and otherwise the hub's copy.

    The revision in the hub's cache is kept, so a market does not change as the hub does.
    `key` is the key or option that gave the name.
    """
    # `init` names a folder from that of a market file which it has yet to make.
    folder = Path(os.path.realpath(base / os.path.expanduser(name)))  # noqa: PTH111, which never raises
    if not os.path.isdir(folder):  # noqa: PTH112, likewise
        if not _HUB_NAME.fullmatch(name):
            raise InputError(f"{key}: there is no folder {folder}. Check the path.")
        folder = _from_hub(name, folder, key, download)
    if lacking := _lacking(folder):
        raise InputError(
            f"{key}: {name} has no {lacking}. Give a Hugging Face model with safetensors weights, as "
            "`save_pretrained` writes it. A pickle such as pytorch_model.bin is never opened."
        )
    return folder


def model_digest(folder: Path) -> str:
    """A hash of the model's tensors, tokenizer and settings, whatever the shards and the line endings."""
    stats = (path.stat() for path in _files(folder, *_WEIGHTS, _LAYERS, *_SETTINGS) if path.exists())
    return _digest(
        folder.absolute(), tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats)
    )


@lru_cache(maxsize=8)
def _digest(folder: Path, state: object) -> str:
    """The files are read once for all the members in a process, unless their `state` changes."""
    parts: dict[str, str] = {}
    try:
        for path in _files(folder, *_WEIGHTS, _LAYERS):
            layer = path.parent.relative_to(folder).as_posix()
            with safetensors.safe_open(path, "pt") as file:
                parts |= {f"{layer}:{name}": _tensor_digest(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        for path in _files(folder, *_SETTINGS):
            parts[path.relative_to(folder).as_posix()] = hashlib.sha256(_meaning(path)).hexdigest()
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: it cannot be read ({gist(error)}). Get the model again.") from None
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def weight_files(folder: Path) -> list[Path]:
    return _files(folder, *_WEIGHTS)


def _from_hub(name: str, absent: Path, key: str, download: bool) -> Path:
    hub = import_extra("huggingface_hub", "pretrained", key)
    wanted = [*_WEIGHTS, "model.safetensors.index.json", _LAYERS, *_SETTINGS, _OLDER_SETTINGS]
    cached = None
    with suppress(OSError, ValueError):
        cached = Path(hub.snapshot_download(name, allow_patterns="config.json", local_files_only=True))
    if not download:
        if cached and not _lacking(cached):
            return cached
        raise InputError(f"{key}: there is no folder {absent}, and {name} has not been downloaded here.")
    try:
        # Another program may have fetched only the files that it needed.
        if cached and not _is_whole(hub, name, cached, wanted):
            hub.snapshot_download(name, revision=cached.name, allow_patterns=wanted)
        if cached and not _lacking(cached):
            return cached
        return Path(hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        raise InputError(
            f"{key}: there is no folder {absent}, and the Hugging Face hub did not give {name} "
            f"({gist(error)}). Check the name, or copy the model into that folder."
        ) from None


def _is_whole(hub: Any, name: str, cached: Path, wanted: list[str]) -> bool:
    """Whether the cache has a list of this revision's files, and holds all of them that are wanted."""
    try:
        paths = [file.path for file in hub.get_cached_repo_tree(name, revision=cached.name)]
    except hub.errors.CachedRepoTreeNotFoundError:
        return False
    return all(
        (cached / path).exists() for path in hub.utils.filter_repo_objects(paths, allow_patterns=wanted)
    )


def _lacking(folder: Path) -> str | None:
    if not weight_files(folder):
        return _WEIGHTS[0]
    return None if (folder / "config.json").is_file() else "config.json"


def _files(folder: Path, *patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _tensor_digest(tensor: torch.Tensor) -> str:
    digest = hashlib.sha256(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
    digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _meaning(path: Path) -> bytes:
    content = path.read_bytes()
    if path.suffix != ".json":
        return content.replace(b"\r\n", b"\n") if path.suffix == ".txt" else content
    value = json.loads(content)
    if isinstance(value, dict) and "config" in path.name:
        value = {name: each for name, each in value.items() if name not in _PROVENANCE}
    return json.dumps(value, sort_keys=True).encode()


def load_config(transformers: Any, folder: Path) -> Any:
    """The model's settings as transformers reads them, less any that name code, a kernel or another file."""
    settings = json.loads((folder / "config.json").read_bytes(), object_hook=_without_code)
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise ValueError("it needs code that is not in transformers, and such code is never run")
    if "quantization_config" in settings:
        raise ValueError("it is quantised; give the model from which it was made")
    with tempfile.TemporaryDirectory() as copy:
        Path(copy, "config.json").write_text(json.dumps(settings))
        config = transformers.AutoConfig.from_pretrained(copy, trust_remote_code=False)
    config.name_or_path = ""
    return config


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not _NAMES_CODE.fullmatch(key)}


def most_positions(config: Any) -> int | None:
    """The most tokens that the model reads at once, if it has a limit. XLNet writes -1 for none."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None)
    return positions if positions and positions > 0 else None


def load_weights(architecture: Any, config: Any, folder: Path, **options: Any) -> Any:
    tensors = {k: t for path in weight_files(folder) for k, t in safetensors.torch.load_file(path).items()}
    with torch.random.fork_rng(devices=[]):
        model, found = architecture.from_pretrained(
            None, config=config, state_dict=tensors, output_loading_info=True, **options
        )
    if lacking := sorted(name for name in found["missing_keys"] if not name.startswith("pooler.")):
        raise ValueError(f"its weights lack {lacking[0]}, which each member would draw at random")
    return model


def load_tokenizer(transformers: Any, config: Any, folder: Path, **options: Any) -> Any:
    if not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
        raise ValueError("it has no tokenizer; save that into the same folder")
    return transformers.AutoTokenizer.from_pretrained(
        folder, config=config, trust_remote_code=False, local_files_only=True, **options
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
