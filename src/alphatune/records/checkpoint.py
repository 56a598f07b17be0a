"""The checkpoint: the state that the last step left, and the lines that it added to the ledger."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field

from alphatune.errors import VerificationError
from alphatune.frozen import Frozen, added, upgrade_advice
from alphatune.protocol import codec
from alphatune.protocol.codec import Array
from alphatune.records import files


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
        with files.naming(path), path.open("a+b") as file:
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
    checksum: str | None = added(None)
    """The digest of all the rest. Format 1 has none."""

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
