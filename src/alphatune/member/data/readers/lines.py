"""Plain text for a language model, with one text on each line."""

from typing import IO

import pandas as pd

from alphatune.member.data.readers.text import decode
from alphatune.member.data.table import Reading, Table

SUFFIX = ".txt"


def read_lines(origin: str, file: IO[bytes], reading: Reading) -> Table:
    text, guessed = decode(origin, file, reading.encoding)
    numbered = enumerate(text.rstrip().split("\n"), start=1)
    # Predictions must line up with the lines, the blank ones included.
    lines = {number: line for number, line in numbered if line.strip() or not reading.labelled}
    frame = pd.DataFrame({reading.label: pd.Series(lines, dtype=object)})
    return Table.of(origin, frame, guessed_encoding=guessed)
