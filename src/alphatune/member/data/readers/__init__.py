"""The one door through which data enters, whatever its format."""

import os
from pathlib import Path
from typing import Any

from alphatune.member.data.readers.files import read_path
from alphatune.member.data.readers.memory import read_object
from alphatune.member.data.table import Reading, Table


def read_source(source: Any, reading: Reading, owner: str = "", role: str = "data") -> Table:
    """Messages name the owner, and the path or else the role that the source plays."""
    prefix = f"{owner}, " if owner else ""
    if isinstance(source, str | os.PathLike):
        return read_path(f"{prefix}{source}", Path(source), reading)
    return read_object(f"{prefix}{role}", source, reading)
