"""Texts as the vectors of a frozen encoder. Each is made once, and kept in the user's cache."""

import hashlib
import importlib.metadata
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune import torch_runtime
from alphatune.errors import AlphatuneError, InputError
from alphatune.extras import import_extra
from alphatune.inputs.pretrained import find_model, model_digest
from alphatune.inputs.table.encoder import Transformer
from alphatune.inputs.table.encoder_settings import EncoderSettings
from alphatune.schema import Schema, TextEncoder
from alphatune.wording import counted, gist

T = TypeVar("T")

_KEY = "task.encoder"
_LIBRARIES = ("transformers", "sentence_transformers")
_NAME_IT = (
    "The model reads text through the encoder {!r}. Name that or a copy of it, with --encoder or the "
    "encoder argument."
)
_BATCHES_AT_ONCE = 64
"""An interrupted command loses at most these."""
_MOST_THREADS = 8
_PROBE = "a"
"""A text whose vector shows that the encoder works, and how wide it is."""
_NOTICEABLE = 2_000
"""The user is told before this many texts are embedded."""

_PATIENCE_SECONDS = 60


class Embeddings:
    """The model is loaded only if some text is not in the cache. Unless `keeps`, none is added to it."""

    def __init__(
        self, name: str, folder: Path, settings: EncoderSettings, device: torch.device, keeps: bool
    ) -> None:
        for library in (library for library in _LIBRARIES if not find_spec(library)):
            import_extra(library, "pretrained", _KEY)
        self._name, self._folder, self._settings = name, folder, settings
        self._digest, self._device, self._keeps = (digest := settings.digest(folder)), device, keeps
        rounding = " ".join([*map(importlib.metadata.version, _LIBRARIES), torch.__version__, device.type])
        self._cache = EmbeddingCache(f"{digest[:32]}-{hashlib.sha256(rounding.encode()).hexdigest()[:8]}")
        self.encoder = TextEncoder(name=name, digest=digest, width=len(self._embed([_PROBE])[_PROBE]))

    @staticmethod
    def named(name: str, base: Path, device: str, pinned: TextEncoder | None = None) -> "Embeddings":
        """The encoder that the user's own market file names, which may be downloaded.

        It reads as the `pinned` encoder of an earlier model did, if it is that one.
        """
        folder = find_model(name, base, _KEY)
        settings = _settings(name, folder, pinned)
        return Embeddings(name, folder, settings, torch_runtime.choose_device(device, name), keeps=True)

    @staticmethod
    def for_model(wanted: TextEncoder, base: Path) -> "Embeddings":
        """The encoder that a model file names. It is never downloaded, and loaded only with that digest."""
        if wanted.name.replace("\\", "/").startswith("//"):  # Windows would dial that host.
            raise InputError(_NAME_IT.format(wanted.name))
        folder, settings = _find(wanted, wanted.name, base, download=False)
        device = torch_runtime.choose_device("auto", wanted.name)
        return Embeddings(wanted.name, folder, settings, device, keeps=False)

    def vectors(self, texts: Sequence[str], size: int) -> NDArray[Any]:
        made, empty = self._embed([text for text in texts if text]), np.zeros(size, np.float32)
        return np.stack([made[text] if text else empty for text in texts])

    def _embed(self, texts: Sequence[str]) -> dict[str, NDArray[Any]]:
        made = self._cache.get(texts)
        lacking, log = [text for text in texts if text not in made], logging.getLogger("alphatune")
        if not lacking:
            return made
        if len(lacking) >= _NOTICEABLE:
            log.warning("Embedding %s with %s.", counted(len(lacking), "text"), self._name)
        # Each batch has one thread, so that its rounding does not depend on how many the machine has.
        threads = min(torch.get_num_threads(), _MOST_THREADS) if self._device == torch_runtime.CPU else 1
        with _refusing(self._name), torch_runtime.repeatable(1), ThreadPoolExecutor(threads) as pool:
            model = _loaded(self._folder, self._settings, self._digest, self._device)
            lengths = {text: len(model.tokenise(text)["input_ids"]) for text in lacking}
            if not all(lengths.values()):
                raise ValueError("its tokenizer drops a whole text, so its vocabulary may be another model's")
            for batches in _chunks(_batches(lengths, model), _BATCHES_AT_ONCE):
                vectors = _embed_batches(batches, model, pool)
                if self._keeps:
                    self._cache.put(vectors)
                made |= vectors
        cut = sum(length >= model.max_tokens for length in lengths.values())
        if cut:
            end = "last" if self._settings.truncation_side == "left" else "first"
            log.warning(
                "%s reads only the %s %s tokens of %s.",
                self._name,
                end,
                model.max_tokens,
                counted(cut, "text"),
            )
        return made


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except AlphatuneError:
        raise
    except Exception as error:  # Each architecture and tokenizer has exceptions of its own.
        cause = f"it has the unknown setting {error}" if isinstance(error, KeyError) else gist(error)
        raise InputError(f"{_KEY}: {name} cannot embed text: {cause}.") from error


def _settings(name: str, folder: Path, trained_with: TextEncoder | None) -> EncoderSettings:
    """A model must be given the vectors that it was trained on, and its digest says which those were."""
    files = model_digest(folder)
    with _refusing(name):
        is_basic = trained_with and trained_with.digest == files
        return EncoderSettings.basic(folder) if is_basic else EncoderSettings.of(folder)


def with_encoder_at(schema: Schema, name: str) -> Schema:
    """The schema with its encoder where the user says that it is, which may be on the hub."""
    if not schema.encoder:
        raise InputError("encoder: this model was trained without one; leave it out")
    folder, _ = _find(schema.encoder, name, Path.cwd(), download=True)
    return schema.model_copy(update={"encoder": schema.encoder.model_copy(update={"name": str(folder)})})


def _find(wanted: TextEncoder, name: str, base: Path, download: bool) -> tuple[Path, EncoderSettings]:
    try:
        folder = find_model(name, base, "encoder", download)
        settings = _settings(name, folder, wanted)
        if (digest := settings.digest(folder)) != wanted.digest:
            raise InputError(
                f"encoder: {folder} has the digest {digest[:12]}, and the model was trained with "
                f"{wanted.digest[:12]}."
            )
    except InputError as error:
        raise InputError(*error.problems, _NAME_IT.format(wanted.name)) from None
    return folder, settings


def _batches(lengths: Mapping[str, int], model: Transformer) -> list[Sequence[str]]:
    alike = groupby(sorted(lengths, key=lengths.__getitem__), lengths.__getitem__)
    return [batch for length, texts in alike for batch in _chunks(list(texts), model.batch_size(length))]


def _embed_batches(
    batches: Sequence[Sequence[str]], model: Transformer, pool: Executor
) -> dict[str, NDArray[Any]]:
    tokens = [[model.tokenise(text) for text in batch] for batch in batches]
    sizes = [model.batch_size(len(batch[0]["input_ids"])) for batch in tokens]
    made = list(pool.map(model.embed, tokens, sizes))
    if not all(np.isfinite(vectors).all() for vectors in made):
        raise ValueError("it gives a vector that is not finite")
    return {
        text: vectors[index]
        for batch, vectors in zip(batches, made, strict=True)
        for index, text in enumerate(batch)
    }


def _chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@lru_cache(maxsize=1)
def _loaded(folder: Path, settings: EncoderSettings, digest: str, device: torch.device) -> Transformer:
    """Members in one process share the model. The `digest` tells when its files have changed."""
    return Transformer(folder, settings, device)


def cache_folder() -> Path | None:
    """The folder that `ALPHATUNE_CACHE` names, which may be "" for none, or else the user's usual one."""
    named = os.environ.get("ALPHATUNE_CACHE")
    if named is not None:
        return Path(named) if named else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "alphatune"  # noqa: PTH111


class EmbeddingCache:
    """One encoder's vectors by the hash of their text. A cache that fails costs time, and nothing else."""

    def __init__(self, name: str) -> None:
        folder = cache_folder()
        self._path = folder and folder / "embeddings" / f"{name}.sqlite"

    def get(self, texts: Sequence[str]) -> dict[str, NDArray[Any]]:
        """The vectors that are there and whole."""
        found = {}
        if self._path and os.path.exists(self._path):  # noqa: PTH110, which never raises
            with self._tolerating(), closing(_connect(self._path)) as database:
                for text in texts:
                    key = _cache_key(text)
                    row = database.execute("SELECT vector, crc FROM vectors WHERE key = ?", [key]).fetchone()
                    if row and isinstance(row[0], bytes) and zlib.crc32(key + row[0]) == row[1]:
                        found[text] = np.frombuffer(row[0], "<f4")
        return found

    def put(self, vectors: Mapping[str, NDArray[Any]]) -> None:
        rows = ((_cache_key(text), vector.astype("<f4").tobytes()) for text, vector in vectors.items())
        if self._path:
            with self._tolerating(), closing(_connect(self._path)) as database, database:
                database.executemany(
                    "REPLACE INTO vectors VALUES (?, ?, ?)",
                    ((key, content, zlib.crc32(key + content)) for key, content in rows),
                )

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            logging.getLogger("alphatune").warning(
                "%s cannot be used (%s), so texts are embedded anew each time. Delete it, or set "
                "ALPHATUNE_CACHE to another folder.",
                self._path,
                gist(error),
            )
            self._path = None


def _connect(path: Path) -> sqlite3.Connection:
    """Much of a text can be recovered from its vector, so only this user may enter the folder."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=_PATIENCE_SECONDS)
    try:
        database.execute(
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, crc INTEGER)"
        )
    except sqlite3.Error:
        database.close()
        raise
    return database


def _cache_key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
