"""The link between the operator and each node: calls and their answers, on a WebSocket inside mutual TLS.

TLS runs from the operator's process to the node's, under the consortium's own root. A carrier only moves its
bytes, so nothing here trusts one.
"""

import importlib.metadata
from collections.abc import Callable

RELEASE = ".".join(importlib.metadata.version("alphatune").split(".")[:2])
"""Parties work together when the first two numbers of their versions agree."""

Message = tuple[str, bytes]
"""What the link carries either way: a short JSON text, and with it some bytes or none."""

Send = Callable[[str, Message], Message | None]
"""Send a message to a member by name, and return its answer, or None if it cannot be reached just now."""

Obstacle = Callable[[bool], str | None]
"""What must happen at the operator's end before a node can be blamed for being away, or None if nothing must.

It is told whether a member is about to be dropped, and its answer follows the word "until" in a sentence.
"""
