"""Opening the one file inside a compressed file, without ever holding more than the limit allows."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from alphatune.data.table import readable_as
from alphatune.errors import InputError
from alphatune.schema.limits import MAX_PACKING_RATIO, MAX_UNPACKED_BYTES
from alphatune.wording import listed, quoted

_BLOCK = 2**24
_HELD_UNMEASURED = 2**27
"""A file that unpacks to more than this is measured to its end before its content is kept."""
_TOO_LARGE = f"it unpacks to over {MAX_UNPACKED_BYTES // 2**30} GiB"


def _only_file(packed: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(packed) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
        if len(names) != 1:
            raise InputError(f"it holds {len(names):,} files ({listed(map(quoted, names), 3)}) and not one")
        if archive.getinfo(names[0]).file_size > MAX_UNPACKED_BYTES:
            raise InputError(_TOO_LARGE)
        return archive.open(names[0])


OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda packed: pa.input_stream(packed, "zstd"),
    ".zip": _only_file,
}


def open_file(origin: str, path: Path) -> tuple[str, IO[bytes]]:
    """The suffix and the content of the file, or of the file inside it if it is compressed."""
    name, file = _unpack(origin, path) if path.suffix.lower() in OPENERS else (path.name, path.open("rb"))
    return Path(name).suffix.lower(), file


def check_unpacked_size(origin: str, archive: zipfile.ZipFile) -> None:
    """Workbooks and NumPy's archives are zip files, which state their size."""
    if sum(entry.file_size for entry in archive.infolist() if entry.compress_type) > MAX_UNPACKED_BYTES:
        raise InputError(f"{origin}: {_TOO_LARGE}. Save the data in a form that is not compressed.")


def _unpack(origin: str, path: Path) -> tuple[str, IO[bytes]]:
    """The name of the file inside, and its content."""
    opener = OPENERS[path.suffix.lower()]
    with readable_as(origin, f"a {path.suffix} file"):
        try:
            with path.open("rb") as packed, opener(packed) as file:
                name = file.name if isinstance(file, zipfile.ZipExtFile) else path.stem
                if (content := _small_content(file, packed, path.stat().st_size)) is not None:
                    return name, io.BytesIO(content)
            with path.open("rb") as packed, opener(packed) as file:
                return name, io.BytesIO(file.read())
        except InputError as error:
            raise InputError(
                f"{origin}: {error}. Unpack it, and give the file or folder with the data."
            ) from None


def _small_content(file: IO[bytes], packed: IO[bytes], packed_size: int) -> bytes | None:
    """The content, or None if it is large. Unpacking up to the limit takes long, so its pace is judged."""
    blocks, size = [], 0
    while block := file.read(_BLOCK):
        size += len(block)
        if size <= _HELD_UNMEASURED:
            blocks.append(block)
        elif size * packed_size > MAX_UNPACKED_BYTES * packed.tell():
            raise InputError(f"{_TOO_LARGE}, if it goes on as it begins")
        elif size > MAX_PACKING_RATIO * packed_size:
            raise InputError(f"it unpacks to over {MAX_PACKING_RATIO:,} times its size")
    return b"".join(blocks) if size <= _HELD_UNMEASURED else None
