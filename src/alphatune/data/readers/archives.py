"""Opening the one file inside a compressed file."""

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
from alphatune.wording import listed, quoted

LARGEST_UNPACKED = 2**32


def _only_file(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
        if len(names) != 1:
            raise InputError(f"it holds {len(names):,} files ({listed(map(quoted, names), 3)}) and not one")
        return archive.open(names[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _only_file,
}


def unpack(origin: str, path: Path) -> tuple[str, IO[bytes]]:
    """The name of the file inside, and its content."""
    content = io.BytesIO()
    with readable_as(origin, f"a {path.suffix} file"):
        try:
            with OPENERS[path.suffix.lower()](path) as file:
                name = file.name if isinstance(file, zipfile.ZipExtFile) else path.stem
                while block := file.read(2**24):
                    if content.write(block) and content.tell() > LARGEST_UNPACKED:
                        raise InputError(f"it unpacks to over {LARGEST_UNPACKED // 2**30} GiB")
        except InputError as error:
            raise InputError(
                f"{origin}: {error}. Unpack it, and give the file or folder with the data."
            ) from None
    content.seek(0)
    return name, content
