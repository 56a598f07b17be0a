"""Connections carried as packets, each of which is sent once the one before it has arrived.

A packet is never sent twice. When one fails, its connection is closed, and the node dials again.
"""

import secrets
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

PATIENCE_SECONDS = 60.0
"""A connection that is silent for this long is dead, and so is one whose packet takes this long."""

_PACKET_SECONDS = 2.0
"""Packets are sized to take this long, since the far end hears nothing until one is whole."""
_MIN_PACKET_BYTES, _FIRST_PACKET_BYTES, _MAX_PACKET_BYTES = 2**14, 2**17, 2**21
_GATHER_MILLISECONDS = 1
"""A message is written in parts, and waiting for the next part costs less than another packet."""


class Packet(NamedTuple):
    connection: str
    """A random name, which the site chooses."""
    content: bytes
    """No content closes the connection."""
    opens: bool = False


class Tunnel:
    """One end of all the connections between a site and the server, or between the server and every site."""

    def __init__(
        self, send: Callable[[str, Packet], bool], dial: Callable[[], socket.socket] | None = None
    ) -> None:
        """`send` takes a packet to the end of that name, and returns what `receive` returned there.

        Only the server has a `dial`, so nothing that reaches a site can make it open a connection.
        """
        self._send, self._dial = send, dial
        self._connections: dict[tuple[str, str], socket.socket] = {}

    def open(self, peer: str, connection: socket.socket) -> None:
        """Carry a local connection to the far end."""
        self._attach(peer, secrets.token_hex(16), connection, opens=True)

    def receive(self, peer: str, packet: Packet) -> bool:
        """Pass a packet on to its local connection, and return whether that is still open."""
        key = peer, packet.connection
        with suppress(OSError):
            if packet.opens and self._dial and key not in self._connections:
                self._attach(*key, self._dial(), opens=False)
            if packet.content and (connection := self._connections.get(key)):
                connection.sendall(packet.content)
                return True
        self._drop(key)
        return False

    def close(self) -> None:
        for key in list(self._connections):
            self._drop(key)

    def _attach(self, peer: str, name: str, connection: socket.socket, opens: bool) -> None:
        connection.settimeout(PATIENCE_SECONDS)
        self._connections[peer, name] = connection
        threading.Thread(target=self._forward, args=(peer, name, connection, opens), daemon=True).start()

    def _forward(self, peer: str, name: str, connection: socket.socket, opens: bool) -> None:
        size = _FIRST_PACKET_BYTES
        with connection:
            while content := _gather(connection, size):
                began, packet, opens = time.monotonic(), Packet(name, content, opens), False
                if not self._send(peer, packet):
                    break
                if len(content) == size:
                    factor = min(4, _PACKET_SECONDS / max(time.monotonic() - began, 1e-6))
                    size = min(max(round(size * factor), _MIN_PACKET_BYTES), _MAX_PACKET_BYTES)
            is_known_there = self._drop((peer, name)) and not opens
        if is_known_there:
            self._send(peer, Packet(name, b""))

    def _drop(self, key: tuple[str, str]) -> bool:
        """End a connection, and return whether it was still open. Its own thread closes the socket."""
        if connection := self._connections.pop(key, None):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        return connection is not None


def _gather(connection: socket.socket, size: int) -> bytes:
    """Wait for bytes, and return up to `size` of them. None are returned once the connection has ended."""
    content, more = bytearray(), select.poll()
    with suppress(OSError):
        more.register(connection, select.POLLIN)
        while part := connection.recv(size - len(content)):
            content += part
            if len(content) == size or not more.poll(_GATHER_MILLISECONDS):
                break
    return bytes(content)
