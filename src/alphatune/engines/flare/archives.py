"""The small zip files that parties send each other to enrol."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from alphatune.errors import InputError
from alphatune.records.files import write_atomically
from alphatune.terms.keys import MAX_MEMBERS

_MAX_BYTES = 2**20


def read(path: Path, what: str) -> dict[str, bytes]:
    """The files in an archive, by name. `what` is what the archive should be, for the message."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()[: 4 * MAX_MEMBERS]
            return {name: archive.open(name).read(_MAX_BYTES) for name in names}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # zipfile fails in many ways, which all mean the same here
        raise InputError(f"{path} is not {what}") from error


def write(path: Path, contents: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    write_atomically(path, buffer.getvalue())
