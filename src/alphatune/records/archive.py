"""The `audit` folder of a run directory: transcripts, requests, answers and arrays, each under its SHA-256.

Each step adds one uncompressed zip file with whatever no earlier file holds. A file is whole before the step
is committed and never changes, so a step that is done again leaves nothing false behind.
"""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.errors import VerificationError
from alphatune.protocol.codec import Arrays
from alphatune.records import files
from alphatune.records.files import sha256

_MOST_OPEN = 128
_DAMAGE = (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, zlib.error)
"""What `zipfile` raises for a damaged file, depending on where the damage is."""
_NOTE = "batch.json"
"""The one entry that is not named by its digest."""


class _Abandoned(Exception):
    """Makes `replacing` drop its draft."""


class Archive:
    def __init__(self, run: Path) -> None:
        self.folder, self._open = run / files.AUDIT, ExitStack()
        self._writing: zipfile.ZipFile | None = None
        self._added: set[str] = set()
        self._paths: dict[str, Path] = {}
        self._reading: dict[Path, zipfile.ZipFile] = {}
        parts = _parts(run)
        self._count = max((int(part.stem[9:]) for part in parts), default=0)
        self._noted: list[Path] = []
        for part in parts:
            # What a damaged file held counts as lost, which an audit reports if it needs any of it.
            with suppress(*_DAMAGE), zipfile.ZipFile(part) as held:
                self._paths |= dict.fromkeys(held.namelist(), part)
            if self._paths.pop(_NOTE, None):
                self._noted.append(part)

    @contextmanager
    def adding(self, line: int) -> Iterator[None]:
        """All that is added within goes into one file, for the step that begins after this ledger line."""
        path = self.folder / f"{line:08}-{self._count + 1:06}.zip"
        self._path, self._added = path, set()
        try:
            yield
        except BaseException:
            # The failure may be another file's, so it must not pass through `replacing` and take this name.
            with suppress(_Abandoned), self._open:
                raise _Abandoned from None
            raise
        else:
            self._open.close()
        finally:
            self._writing = None
        if self._added:
            self._count += 1
            self._paths |= dict.fromkeys(self._added - {_NOTE}, path)

    def add(self, text: str, arrays: Arrays | None = None) -> str:
        """Keep a text and the arrays that it names by their fingerprints. Returns the text's digest."""
        for fingerprint, array in (arrays or {}).items():
            self._write(fingerprint[-64:], np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self._write(digest := sha256(content := text.encode()), content)
        return digest

    def add_note(self, text: str) -> None:
        self._write(_NOTE, text.encode())

    def notes(self) -> Iterator[bytes]:
        """Each file's note, oldest first."""
        return (self._read(part, _NOTE) for part in self._noted)

    def __contains__(self, digest: str) -> bool:
        return digest in self._paths

    def __getitem__(self, digest: str) -> bytes:
        if digest not in self._paths:
            raise VerificationError(
                f"{self.folder} lacks {digest[:12]}, to which the ledger leads: a file there was removed, "
                "damaged or altered. Restore the folder from a backup"
            )
        content = self._read(self._paths[digest], digest)
        if sha256(content) != digest:
            raise VerificationError(f"{self._paths[digest]} was altered: {digest[:12]} has other content")
        return content

    @property
    def arrays(self) -> Arrays:
        """The arrays by their fingerprints, each read when it is asked for."""
        return _StoredArrays(self)

    def close(self) -> None:
        while self._reading:
            self._reading.popitem()[1].close()

    def _write(self, name: str, content: bytes | memoryview) -> None:
        if name in self._paths or name in self._added:
            return
        if not self._writing:
            draft = self._open.enter_context(files.replacing(self._path))
            self._writing = self._open.enter_context(zipfile.ZipFile(draft, "w"))
        with files.naming(self._path):
            self._writing.writestr(zipfile.ZipInfo(name), content)
        self._added.add(name)

    def _read(self, part: Path, name: str) -> bytes:
        if part not in self._reading:
            if len(self._reading) == _MOST_OPEN:
                self.close()
            self._reading[part] = zipfile.ZipFile(part)
        try:
            return self._reading[part].read(name)
        except _DAMAGE as error:
            raise VerificationError(f"{part} is damaged: {error}. Restore it from a backup") from error


class _StoredArrays(Mapping[str, NDArray[Any]]):
    """It answers for any fingerprint, so it cannot be listed."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def __getitem__(self, fingerprint: str) -> NDArray[Any]:
        dtype, shape = fingerprint[:-65].split(" ", 1)
        return np.frombuffer(self._archive[fingerprint[-64:]], dtype).reshape(json.loads(shape)).copy()

    def __contains__(self, fingerprint: object) -> bool:
        return True

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[str]:
        raise TypeError("stored arrays cannot be listed")

    def __len__(self) -> int:
        raise TypeError("stored arrays cannot be counted")


def share_appraisal(source: Path, run: Path, lines: int) -> None:
    """Give a run the files of the appraisal that it reuses. Links spare a sweep a copy for each bid."""
    for part in (part for part in _parts(source) if int(part.stem[:8]) < lines):
        target = run / files.AUDIT / part.name
        files.make_folder(target.parent)
        target.unlink(missing_ok=True)
        try:
            os.link(part, target)
        except OSError:
            with part.open("rb") as original, files.replacing(target) as copy:
                shutil.copyfileobj(original, copy)


def _parts(run: Path) -> list[Path]:
    return sorted((run / files.AUDIT).glob(f"{'[0-9]' * 8}-{'[0-9]' * 6}.zip"))
