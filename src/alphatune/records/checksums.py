"""Files that a member resumes from, each with its SHA-256 in a hidden file beside it.

The files themselves keep their released form, and one from format 1 has no checksum.
"""

from pathlib import Path

from alphatune.records.files import naming, write_atomically
from alphatune.records.ledger import sha256


def write(path: Path, content: bytes) -> None:
    """The checksum goes first and is not flushed: a power cut can at worst leave a whole file without one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path):
        _beside(path).write_text(sha256(content))
    write_atomically(path, content)


def read(path: Path) -> bytes | None:
    """The file's content, or None if it is missing or damaged. An empty file needs a checksum to count."""
    if not path.is_file():
        return None
    content, checksum = path.read_bytes(), _beside(path).is_file() and _beside(path).read_bytes()
    if not checksum:
        return content or None
    return content if checksum == sha256(content).encode() else None


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")
