"""The Unix sockets that a party shares with its FLARE client or server. They are all that the two share."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FOLDER = Path("/run/alphatune")
"""Where the sockets are, unless a party and its FLARE process are both told another folder."""
SETTINGS = "alphatune.json"
"""The file in a FLARE kit's `local` folder that may name another, as {"sockets": PATH}."""

NODE = "node.sock"
"""The relay at a site listens here, and the node dials it."""
OPERATOR = "operator.sock"
"""The operator listens here, and the relay at the server dials it for each node's connection."""
REPORTS = "reports.sock"
"""The operator listens here too, and the relay at the server says every second which sites it hears."""

FINISH = b"finish"
"""The operator's answer to a report from a job that it no longer needs."""

_SECONDS = 5.0


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_SECONDS)
        with _shortened(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def is_answered(path: Path) -> bool:
    try:
        connect(path).close()
    except OSError:
        return False
    return True


def listen(path: Path) -> socket.socket:
    """Listen in place of any earlier socket at this path. Only the owner and the group may connect."""
    if path.exists() and not path.is_socket():
        raise FileExistsError(0, "a file that is no socket is in the way", str(path))
    listener, draft = socket.socket(socket.AF_UNIX), path.with_name(f".{secrets.token_hex(4)}")
    try:
        with _shortened(draft) as address:
            listener.bind(address)
        draft.chmod(0o660)
        listener.listen()
        draft.replace(path)
    except OSError:
        listener.close()
        raise
    return listener


@contextmanager
def _shortened(path: Path) -> Iterator[str]:
    """A socket's address has at most 107 bytes, so this reaches its folder through a descriptor."""
    folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
