"""The files of a run directory, and safe ways to name, write and checksum them.

Nearly every file holds bids, scores or a model, so whatever the umask, only its owner can read it.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

LEDGER = "ledger.jsonl"
OPENINGS = "openings.jsonl"
CHECKPOINT = "checkpoint.safetensors"
SCHEMA = "schema.json"
MODEL = "model.safetensors"
FEDAVG = "fedavg.safetensors"
START = "start.safetensors"
PERSONAL = "personal.safetensors"
TESTED = "tested.safetensors"
BASELINE = "baseline.json"
RESULT = "result.json"
PAYMENTS = "payments.csv"
TRANSFERS = "transfers.csv"
NETTED = "netted.csv"
PAYMENT_FILES = (PAYMENTS, TRANSFERS, NETTED)
INVOICES = "invoices"
INVOICE_LINES = "invoices.csv"
REPORT = "report.html"
SHARED_REPORT = "shared-report.html"
STATEMENTS = "statements"
PREVIEWS = "previews"
MEMBERS = "members"
AUDIT = "audit"
PREVIEW = "preview.html"
STATEMENT = "statement.html"
PINNED = "pinned.json"
SENT = "sent.jsonl"
PRIVACY = "privacy"

DEVICE_NAMES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
"""Windows allows no file of these names."""


def slug(name: str) -> str:
    """A member's name as a file name: itself if it is plain, and otherwise made plain and kept distinct."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name) and not DEVICE_NAMES.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40] or "member"
    return f"{plain}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def home_of(folder: Path, member: str) -> Path:
    """Where a member of a run on one machine keeps what is its own."""
    return folder / MEMBERS / slug(member)


def owner_only(path: str, flags: int) -> int:
    """The `opener` for `open` with which a new file is closed to other users from the start."""
    return os.open(path, flags, 0o600)


def make_folder(path: Path) -> None:
    """Make a folder that is closed to other users. A folder that exists keeps its permissions."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def write_atomically(path: Path, content: bytes | str, *, private: bool = True) -> None:
    """After a crash or a power cut the file is either as it was or whole."""
    with replacing(path, private=private) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, *, private: bool = True) -> Iterator[BinaryIO]:
    """A draft to write piece by piece, which takes the file's place only once it is whole and on disk.

    The umask decides who can read a file that is not `private`.
    """
    path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    with naming(path):
        try:
            draft.unlink(missing_ok=True)  # A draft that a crash left would keep its permissions.
            with open(draft, "xb", opener=owner_only if private else None) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Give an OSError this file's name, since the error of a full disk has none."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_with_checksum(path: Path, content: bytes) -> None:
    """The checksum goes first and is not flushed: a power cut can at worst leave a whole file without one."""
    make_folder(path.parent)
    with naming(path), open(_beside(path), "w", opener=owner_only) as file:
        file.write(sha256(content))
    write_atomically(path, content)


def remove_with_checksum(path: Path) -> None:
    for each in (path, _beside(path)):
        each.unlink(missing_ok=True)


def read_if_intact(path: Path) -> bytes | None:
    """The file's content, or None if it is missing or damaged.

    A file without a checksum, as a power cut or a run of format 1 leaves it, is taken as it is unless empty.
    """
    if not path.is_file():
        return None
    content, checksum = path.read_bytes(), _beside(path).is_file() and _beside(path).read_bytes()
    if not checksum:
        return content or None
    return content if checksum == sha256(content).encode() else None


def read_if_checked(path: Path) -> bytes | None:
    """Like `read_if_intact`, for a file that is better made again than taken without its checksum."""
    checksum = _beside(path)
    return read_if_intact(path) if checksum.is_file() and checksum.stat().st_size else None


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")
