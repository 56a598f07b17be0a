"""A run directory open for writing: the ledger, and the checkpoint that keeps it whole.

A step is committed by replacing the checkpoint, which holds the new state and also the lines that the
step adds. Only then are the lines appended. After a crash the checkpoint supplies whatever did not reach
the ledger, so no finished line is ever taken back and no step is recorded twice.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Literal

import filelock
from pydantic import Field

from alphatune.errors import InputError, RunError, VerificationError
from alphatune.frozen import Frozen
from alphatune.mechanism.rules import Settle
from alphatune.protocol import codec
from alphatune.protocol.codec import Array, Value
from alphatune.records import files, ledger
from alphatune.records.formats import Format
from alphatune.records.ledger import Entry, Opening
from alphatune.records.reader import LedgerReader
from alphatune.records.state import LedgerState, Recorded

_LOCK = ".lock"


class _Tail(Frozen):
    offset: int = 0
    text: str = ""

    def followed_by(self, text: str) -> "_Tail":
        return _Tail(offset=self.offset + len(self.text.encode()), text=text)


class _Checkpoint(Frozen):
    format: Literal[1] = 1
    ledger: _Tail = Field(default_factory=_Tail)
    openings: _Tail = Field(default_factory=_Tail)
    state: str | None = None
    arrays: dict[str, Array] = Field(default_factory=dict)


class RunStore:
    def __init__(self, folder: Path, rule: Settle | None = None) -> None:
        self.folder = folder
        self._checkpoint = _Checkpoint()
        path = folder / files.CHECKPOINT
        if path.exists():
            try:
                self._checkpoint = codec.unpack(_Checkpoint, path.read_bytes())
            except ValueError as error:
                raise VerificationError(
                    f"{ledger.unreadable(path, error)}. This run cannot continue"
                ) from error
            self._write_tails()
        elif not (folder / files.LEDGER).exists():
            # Written first, so that a directory with anything of ours in it is known to be a run's.
            files.write_atomically(path, codec.pack(self._checkpoint))
        self._reader = _read(folder, rule) if (folder / files.LEDGER).exists() else LedgerReader(rule)
        self.state = self._reader.state
        if self.state.head.lines and not path.exists() and self.state.phase:
            raise VerificationError(f"{path} is missing, so this run cannot continue")

    def checkpointed(self, kind: type[Value]) -> Value | None:
        """The state that the last step left, if it left any."""
        text = self._checkpoint.state
        return None if text is None else codec.decode(kind, text, self._checkpoint.arrays)

    def commit(
        self,
        entries: Sequence[Entry],
        state: Frozen | None = None,
        outputs: Mapping[str, bytes] | None = None,
        format: Format | None = None,
    ) -> None:
        """Record a step. `format` replaces the ledger's own from here on."""
        lines, openings = ledger.extend(self.state.head, entries, (format or self.state.format).version)
        self.append(lines, openings, state, outputs or {})

    def adopt_appraisal(self, source: Path, lines: int) -> None:
        """Start an empty run from the first `lines` of another's ledger and its FedAvg model."""
        with (source / files.LEDGER).open("rb") as theirs, _lines_of(source / files.OPENINGS) as openings:
            opened = takewhile(lambda raw: Opening.model_validate_json(raw).number <= lines, openings)
            texts = b"".join(islice(theirs, lines)).decode(), b"".join(opened).decode()
        outputs = {name: (source / name).read_bytes() for name in (files.FEDAVG, files.SCHEMA)}
        self.append(*texts, None, outputs)

    def append(self, lines: str, openings: str, state: Frozen | None, outputs: Mapping[str, bytes]) -> None:
        """Commit lines that are already chained, here or by someone whose ledger this one copies."""
        # The reader refuses an entry that would not verify, before it is written.
        self._reader.read(lines.encode().splitlines(True), openings.encode().splitlines(True))
        for name, content in outputs.items():
            files.write_atomically(self.folder / name, content)
        text, arrays = codec.encode(state) if state else (None, {})
        self._checkpoint = _Checkpoint(
            ledger=self._checkpoint.ledger.followed_by(lines),
            openings=self._checkpoint.openings.followed_by(openings),
            state=text,
            arrays=arrays,
        )
        files.write_atomically(self.folder / files.CHECKPOINT, codec.pack(self._checkpoint))
        self._write_tails()

    def _write_tails(self) -> None:
        _complete(self.folder / files.LEDGER, self._checkpoint.ledger)
        _complete(self.folder / files.OPENINGS, self._checkpoint.openings)


@contextmanager
def open_store(folder: Path, rule: Settle | None = None) -> Iterator[RunStore]:
    """Hold the directory against other processes. The lock dies with its holder."""
    if folder.exists() and not is_run_directory(folder) and not _is_vacant(folder):
        raise InputError(f"{folder} holds other files and is not a run directory; choose a new or empty one")
    lock = filelock.FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with lock.acquire(blocking=False):
            yield RunStore(folder, rule)
    except filelock.Timeout as error:
        raise RunError(f"another process is running in {folder}; wait for it or choose another") from error
    except OSError as error:
        raise RunError(
            f"cannot use {error.filename or folder}: {error.strerror}. "
            "Nothing is lost: mend that and run the same command again"
        ) from error


def is_run_directory(folder: Path) -> bool:
    return (folder / files.CHECKPOINT).is_file() or (folder / files.LEDGER).is_file()


def read_state(folder: Path, rule: Settle | None = None) -> LedgerState:
    """`rule` is the function of a custom payment rule, without which its payments are taken as recorded."""
    return _read(folder, rule).state


def _read(folder: Path, rule: Settle | None) -> LedgerReader:
    if not (folder / files.LEDGER).is_file():
        raise InputError(f"{folder} is not a run directory: it has no {files.LEDGER}")
    reader = LedgerReader(rule)
    with (folder / files.LEDGER).open("rb") as lines, _lines_of(folder / files.OPENINGS) as openings:
        reader.read(lines, openings)
    return reader


def read_agreement(folder: Path) -> Recorded | None:
    """The terms and the schema that a run began with. Any damage is left for the store to report."""
    reader = LedgerReader()
    with suppress(OSError, VerificationError), (folder / files.LEDGER).open("rb") as lines:
        reader.read(islice(lines, 2))
    return reader.state.recorded if reader.state.recorded.agreed else None


def _is_vacant(folder: Path) -> bool:
    return folder.is_dir() and all(entry.name.startswith(".") for entry in folder.iterdir())


@contextmanager
def _lines_of(path: Path) -> Iterator[Iterator[bytes]]:
    if path.is_file():
        with path.open("rb") as file:
            yield file
    else:
        yield iter(())


def _complete(path: Path, tail: _Tail) -> None:
    """Make the file end with the tail, dropping a torn last line and nothing else."""
    expected = tail.text.encode()
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(min(tail.offset, size))
        found = file.read()
        if size >= tail.offset and found == expected:
            return
        whole = found[: found.rfind(b"\n") + 1]
        if size < tail.offset or not expected.startswith(whole):
            raise VerificationError(f"{path} was changed after it was written, so this run cannot continue")
        file.truncate(tail.offset + len(whole))
        file.write(expected[len(whole) :])
        file.flush()
        os.fsync(file.fileno())
