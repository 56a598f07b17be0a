"""The embeddings that this user has made, kept for workers, later commands and resumed runs."""

import hashlib
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.problems import gist

_PATIENCE_SECONDS = 60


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
                    key = _key(text)
                    row = database.execute("SELECT vector, crc FROM vectors WHERE key = ?", [key]).fetchone()
                    if row and isinstance(row[0], bytes) and zlib.crc32(key + row[0]) == row[1]:
                        found[text] = np.frombuffer(row[0], "<f4")
        return found

    def put(self, vectors: Mapping[str, NDArray[Any]]) -> None:
        rows = ((_key(text), vector.astype("<f4").tobytes()) for text, vector in vectors.items())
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


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
