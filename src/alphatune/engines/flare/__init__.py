"""NVIDIA FLARE as a certificate authority and a mutually authenticated pipe between the parties.

Of FLARE's runtime only the lowest layer runs, which frames messages between two named ends. Its server, its
clients, its routing and its object serialiser are never started, so nothing can be relayed, deployed or
administered. Only `internals` imports FLARE.

    transport -> authentication -> internals (FLARE's communicator) -> sockets (WebSocket over mutual TLS)
"""

import importlib.metadata
from collections.abc import Callable

RELEASE = ".".join(importlib.metadata.version("alphatune").split(".")[:2])
"""Parties work together when the first two numbers of their versions agree."""

Message = tuple[str, bytes]
"""What the pipe carries either way: a short JSON text, and with it some bytes or none."""

Send = Callable[[str, Message], Message | None]
"""Send a message to a member by name, and return its answer, or None if it cannot be reached just now."""
