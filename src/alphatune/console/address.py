"""The console's address, which is kept in the member's directory so that it outlasts a restart."""

import errno
import secrets
import socket
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from alphatune.frozen import Frozen
from alphatune.records import files

HOST = "127.0.0.1"

_FILE = ".console.json"


class Address(Frozen):
    format: Literal[1] = 1
    port: Annotated[int, Field(ge=1, le=65535)]
    secret: Annotated[str, Field(pattern=r"^[\w-]{43}$", repr=False)]
    is_used: bool = False
    """Whether anyone has opened the console in this market."""

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/{self.secret}/"

    def write(self, out: Path) -> None:
        files.write_atomically(out / _FILE, self.model_dump_json())


def read(out: Path) -> Address | None:
    """The stored address, or None if it is missing or damaged."""
    try:
        return Address.model_validate_json((out / _FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def forget(out: Path) -> None:
    (out / _FILE).unlink(missing_ok=True)


def listen(out: Path) -> tuple[Address, socket.socket]:
    """Listen at the stored address, or else at a new one.

    Whatever has taken the stored port may have been sent the secret by an open tab, so that is replaced too.
    """
    if stored := read(out):
        try:
            return stored, socket.create_server((HOST, stored.port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    listener, is_used = socket.create_server((HOST, 0)), bool(stored and stored.is_used)
    address = Address(port=listener.getsockname()[1], secret=secrets.token_urlsafe(32), is_used=is_used)
    address.write(out)
    return address, listener
