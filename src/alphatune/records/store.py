"""A run directory: reading its ledger, and holding it open for writing with a checkpoint.

A step is committed by replacing the checkpoint, which holds the new state and also the lines that the
step adds. Only then are the lines appended. After a crash the checkpoint supplies whatever did not reach
the ledger, so no finished line is ever taken back and no step is recorded twice.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Literal

import filelock
from pydantic import Field

from alphatune.errors import InputError, RunError, VerificationError
from alphatune.frozen import Frozen, unless_default, upgrade_advice
from alphatune.mechanism.rules import Settle
from alphatune.protocol import codec
from alphatune.protocol.codec import Array, Value
from alphatune.records import files, ledger, own_scores, phases
from alphatune.records.formats import require_latest
from alphatune.records.ledger import Entry, Opening, TornLine
from alphatune.records.privacy_advice import warning_of_new_run
from alphatune.records.reader import LedgerReader
from alphatune.records.state import LedgerState, Recorded
from alphatune.terms import Terms

_LOCK = ".lock"


class Tail(Frozen):
    """The last lines of a file, and the byte at which they begin."""

    offset: int = 0
    text: str = ""

    @staticmethod
    def at_end_of(path: Path) -> "Tail":
        return Tail(offset=path.stat().st_size if path.is_file() else 0)

    def followed_by(self, text: str) -> "Tail":
        return Tail(offset=self.offset + len(self.text.encode()), text=text)

    def complete(self, path: Path) -> bool:
        """Make the file end with these lines, or return False if that would drop more than a torn line."""
        expected = self.text.encode()
        if self.offset and not path.is_file():
            return False
        with files.naming(path), open(path, "a+b", opener=files.owner_only) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(min(self.offset, size))
            found = file.read()
            if size >= self.offset and found == expected:
                return True
            whole = found[: found.rfind(b"\n") + 1]
            if size < self.offset or not expected.startswith(whole):
                return False
            file.truncate(self.offset + len(whole))
            file.write(expected[len(whole) :])
            file.flush()
            os.fsync(file.fileno())
        return True


class Checkpoint(Frozen):
    format: Literal[1, 2] = 2
    ledger: Tail = Field(default_factory=Tail)
    openings: Tail = Field(default_factory=Tail)
    state: str | None = None
    arrays: dict[str, Array] = Field(default_factory=dict)
    checksum: str | None = unless_default(None)
    """The digest of all the rest. A checkpoint of format 1, whose market may yet be voided, has none."""

    @staticmethod
    def read(path: Path) -> "Checkpoint | None":
        """The checkpoint, or None if it is missing or damaged."""
        try:
            found = codec.unpack(Checkpoint, path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            if advice := upgrade_advice(path, error):
                raise VerificationError(advice) from error
            return None
        return found if found.checksum == (found._digest() if found.format > 1 else None) else None

    def write(self, path: Path) -> None:
        files.write_atomically(path, codec.pack(self.model_copy(update={"checksum": self._digest()})))

    def _digest(self) -> str:
        return codec.digest(self.model_copy(update={"checksum": None}))


class RunStore:
    """It opens without a sound checkpoint too, so that a market can be voided or its outcome handed over."""

    def __init__(self, folder: Path, rule: Settle | None = None) -> None:
        self.folder = folder
        path, lines, openings = (folder / name for name in (files.CHECKPOINT, files.LEDGER, files.OPENINGS))
        found = Checkpoint.read(path)
        self._checkpoint = found or Checkpoint(
            ledger=Tail.at_end_of(lines), openings=Tail.at_end_of(openings)
        )
        self._is_lost = not found and lines.exists()
        if found:
            self._write_tails()
        elif not self._is_lost:
            # Written first, so that a directory with anything of ours in it is known to be a run's.
            self._checkpoint.write(path)
        try:
            self._reader = _read(folder, rule) if lines.exists() else LedgerReader(rule)
        except TornLine as error:
            raise VerificationError(
                f"{lines} ends in a torn line, and {self._loss}. {self._way_out(None)}"
            ) from error
        self.state = self._reader.state

    def checkpointed(self, kind: type[Value]) -> Value | None:
        """The state that the last step left, if it left any."""
        if self._is_lost:
            raise VerificationError(
                f"{self._loss}, so this run cannot continue, and nobody pays. {self._way_out(self.state)}"
            )
        text = self._checkpoint.state
        return None if text is None else codec.decode(kind, text, self._checkpoint.arrays)

    def commit(
        self,
        entries: Sequence[Entry],
        state: Frozen | None = None,
        outputs: Mapping[str, bytes] | None = None,
    ) -> None:
        """Record a step."""
        lines, openings = ledger.extend(self.state.head, entries, self.state.version, phases.SEALED)
        self.append(lines, openings, state, outputs or {})

    def commit_between_steps(self, entry: Entry) -> None:
        """Record an entry, and keep the state that the last step left."""
        lines, openings = ledger.extend(self.state.head, [entry], self.state.version, phases.SEALED)
        self._append(lines, openings, (self._checkpoint.state, self._checkpoint.arrays), {})

    def adopt_appraisal(self, source: Path, lines: int) -> None:
        """Start an empty run from the first `lines` of another's ledger and its FedAvg model."""
        theirs, openings = _first_lines(source, lines)
        outputs = {files.FEDAVG: (source / files.FEDAVG).read_bytes()}
        self.append(theirs.decode(), openings.decode(), None, outputs)

    def append(self, lines: str, openings: str, state: Frozen | None, outputs: Mapping[str, bytes]) -> None:
        """Commit lines that are already chained, here or by someone whose ledger this one copies."""
        self._append(lines, openings, codec.encode(state) if state else (None, {}), outputs)

    def _append(
        self, lines: str, openings: str, state: tuple[str | None, codec.Arrays], outputs: Mapping[str, bytes]
    ) -> None:
        # The reader refuses an entry that would not verify, before it is written.
        self._reader.read(lines.encode().splitlines(True), openings.encode().splitlines(True))
        for name, content in outputs.items():
            files.write_atomically(self.folder / name, content)
        text, arrays = state
        self._checkpoint = Checkpoint(
            ledger=self._checkpoint.ledger.followed_by(lines),
            openings=self._checkpoint.openings.followed_by(openings),
            state=text,
            arrays=dict(arrays),
        )
        self._checkpoint.write(self.folder / files.CHECKPOINT)
        self._is_lost = False
        self._write_tails()
        own_scores.fill_in(self.folder, self.state)

    def _write_tails(self) -> None:
        tails = {files.LEDGER: self._checkpoint.ledger, files.OPENINGS: self._checkpoint.openings}
        for name, tail in tails.items():
            if not tail.complete(self.folder / name):
                raise VerificationError(
                    f"{self.folder / name} does not end as {files.CHECKPOINT} records: one of the two was "
                    f"changed, removed or replaced by an older copy. {self._way_out(None)}"
                )

    @property
    def _loss(self) -> str:
        path = self.folder / files.CHECKPOINT
        return f"{path} is {'damaged' if path.exists() else 'missing'}"

    def _way_out(self, state: LedgerState | None) -> str:
        restore = "Restore the whole directory from a backup, or"
        if state and state.keys:
            return (
                f"{restore} end the market with `alphatune consortium void` and run it into a new directory"
            )
        return f"{restore} run into a new directory{reuse_hint(self.folder, state) if state else ''}"


def reuse_hint(folder: Path, state: LedgerState) -> str:
    """The end of a sentence that offers a run's appraisal. A private appraisal serves only one market."""
    can_reuse = state.appraised and not (state.terms.privacy and state.market)
    return f"; --appraisal {folder} reuses its appraisal" if can_reuse else ""


@contextmanager
def open_store(folder: Path, rule: Settle | None = None, deployed: Terms | None = None) -> Iterator[RunStore]:
    """Hold the directory against other processes. The lock dies with its holder.

    `deployed` is the terms of a deployed market, by which an error says what privacy a new one would spend.
    """
    if folder.exists() and not is_run_directory(folder) and not _is_vacant(folder):
        raise InputError(f"{folder} holds other files and is not a run directory; choose a new or empty one")
    lock = filelock.FileLock(folder / _LOCK, mode=0o600)
    try:
        files.make_folder(folder)
        with (
            lock.acquire(blocking=False),
            warning_of_new_run(deployed, partial(_has_begun, folder), local=False),
        ):
            yield RunStore(folder, rule)
    except filelock.Timeout as error:
        raise RunError(f"another process is running in {folder}; wait for it or choose another") from error
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        remedy = "Put it back" if is_missing else "No finished step is lost: mend that"
        raise RunError(
            f"cannot use {error.filename or folder}: {error.strerror or error}. "
            f"{remedy} and run the same command again"
        ) from error


def is_run_directory(folder: Path) -> bool:
    return (folder / files.CHECKPOINT).is_file() or (folder / files.LEDGER).is_file()


def read_state(folder: Path, rule: Settle | None = None) -> LedgerState:
    """`rule` is the function of a custom payment rule, without which its payments are taken as recorded."""
    return _read(folder, rule).state


def read_appraisal(folder: Path, state: LedgerState) -> LedgerState:
    """The ledger of `state` as it stood when the appraisal ended."""
    reader, count = LedgerReader(), state.appraised_at.lines
    reader.read(*(text.splitlines(True) for text in _first_lines(folder, count)))
    own_scores.fill_in(folder, reader.state)
    return reader.state


def read_agreement(folder: Path) -> Recorded | None:
    """The terms and the schema that a run began with. Any damage is left for the store to report."""
    reader = LedgerReader()
    with suppress(OSError, VerificationError), (folder / files.LEDGER).open("rb") as lines:
        reader.read(islice(lines, 2))
    return reader.state.recorded if reader.state.recorded.agreed else None


def read_growing(folder: Path, most: int | None = None) -> LedgerState:
    """The state after the whole lines that are there, or after the first `most` of them."""
    reader = LedgerReader()
    with (
        suppress(FileNotFoundError, NotADirectoryError, TornLine),
        (folder / files.LEDGER).open("rb") as lines,
    ):
        reader.read(islice(lines, most))
    return reader.state


def require_continuable(folder: Path) -> None:
    """Refuse a directory of an earlier format before any data is read. Damage is left for the store."""
    with suppress(VerificationError):
        if not read_growing(folder, 1).is_latest:
            require_latest(folder, read_growing(folder))


def _first_lines(folder: Path, count: int) -> tuple[bytes, bytes]:
    """So many lines of a ledger that has been read without error, and their openings."""
    with (folder / files.LEDGER).open("rb") as lines, _lines_of(folder / files.OPENINGS) as openings:
        opened = takewhile(lambda raw: Opening.model_validate_json(raw).number <= count, openings)
        return b"".join(islice(lines, count)), b"".join(opened)


def _read(folder: Path, rule: Settle | None) -> LedgerReader:
    if not (folder / files.LEDGER).is_file():
        raise InputError(f"{folder} is not a run directory: it has no {files.LEDGER}")
    reader = LedgerReader(rule)
    with (folder / files.LEDGER).open("rb") as lines, _lines_of(folder / files.OPENINGS) as openings:
        reader.read(lines, openings)
    own_scores.fill_in(folder, reader.state)
    return reader


def _has_begun(folder: Path) -> bool:
    """Whether a member has answered. The ledger is not asked, since it may be what is damaged."""
    return any((folder / name).exists() for name in (files.AUDIT, files.FEDAVG))


def _is_vacant(folder: Path) -> bool:
    """Private members' folders may come first, so that they repeat the answers of a run that was damaged."""
    brought = [files.MEMBERS] if any(folder.glob(f"{files.MEMBERS}/*/{files.PRIVACY}")) else []
    return folder.is_dir() and all(e.name.startswith(".") or e.name in brought for e in folder.iterdir())


@contextmanager
def _lines_of(path: Path) -> Iterator[Iterator[bytes]]:
    if path.is_file():
        with path.open("rb") as file:
            yield file
    else:
        yield iter(())
