"""Reading a ledger without holding its directory, while another process may be adding to it."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from alphatune.records import files
from alphatune.records.ledger import TornLine
from alphatune.records.reader import LedgerReader
from alphatune.records.state import LedgerState


def read(folder: Path, most: int | None = None) -> LedgerState:
    """The state after the whole lines that are there, or after the first `most` of them."""
    reader = LedgerReader()
    with (
        suppress(FileNotFoundError, NotADirectoryError, TornLine),
        (folder / files.LEDGER).open("rb") as lines,
    ):
        reader.read(islice(lines, most))
    return reader.state
