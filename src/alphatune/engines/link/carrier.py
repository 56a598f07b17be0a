"""What the link asks of a carrier, which is only a way for a node's bytes to reach the operator."""

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import aiohttp

from alphatune.engines.link import Obstacle
from alphatune.enrolment.kits import Kit

Say = Callable[[str], None]
"""Shows one line to the person who runs this party."""


@dataclass(frozen=True)
class Route:
    """How a node reaches the operator."""

    description: str
    """The words that follow "the operator" in a message, such as "at market.example.org:8002"."""
    connector: Callable[[], aiohttp.BaseConnector]
    cause: Callable[[Exception], str | None]
    """Explains a failure that is peculiar to this route, and gives None for any other."""
    proxy: str | None = None


@dataclass(frozen=True)
class Entrance:
    """Where the nodes' connections arrive at the operator."""

    listener: socket.socket
    obstacle: Obstacle = lambda is_last_call: None


class Carrier(Protocol):
    def listening(self, kit: Kit, say: Say) -> AbstractContextManager[Entrance]:
        """The operator's entrance, which is open for as long as the block lasts."""

    def route(self, kit: Kit) -> Route: ...
