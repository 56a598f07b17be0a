"""Reading a source of any format as a `Table`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from alphatune.member.data.readers.files import read_path
from alphatune.member.data.readers.memory import read_object
from alphatune.member.data.table import Reading, Table


def read_source(source: Any, reading: Reading, owner: str = "", role: str = "data") -> Table:
    """Messages name the owner, and the path or else the role that the source plays."""
    if isinstance(source, Table):  # `init` has read it already
        return source
    prefix = f"{owner}, " if owner else ""
    if isinstance(source, str | os.PathLike):
        table = read_path(f"{prefix}{source}", Path(source), reading)
    else:
        table = read_object(f"{prefix}{role}", source, reading)
    return replace(table, format_1=reading.format_1)
