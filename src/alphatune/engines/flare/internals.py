"""Every use of NVIDIA FLARE's communicator."""

import asyncio
import logging
import logging.handlers
import re
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aiohttp import WSMsgType
from nvflare.fuel.f3 import message as f3
from nvflare.fuel.f3.cellnet.identity import CellIdentityResolver
from nvflare.fuel.f3.comm_error import CommError
from nvflare.fuel.f3.communicator import Communicator
from nvflare.fuel.f3.connection import Connection
from nvflare.fuel.f3.drivers.base_driver import BaseDriver
from nvflare.fuel.f3.drivers.connector_info import Mode
from nvflare.fuel.f3.drivers.driver_params import DriverCap, DriverParams
from nvflare.fuel.f3.endpoint import Endpoint, EndpointMonitor, EndpointState

from alphatune.engines.flare.sockets import Converse, WebSocket
from alphatune.engines.link import RELEASE, Message

SERVER = "server"
"""The operator's name on the pipe. A member's is the name in its certificate."""

_OURS = 77
"""FLARE numbers the applications on a pipe, and drops a message for one that has no receiver."""
_PEER, _RELEASE = "alphatune-peer", "alphatune-release"


class Peer(Connection):  # type: ignore[misc]
    """One connection, and the party at its other end."""

    def __init__(self, ws: WebSocket, holder: str, connector: Any) -> None:
        super().__init__(connector)
        self.holder = holder
        """The name in the party's certificate."""
        self.release = "an unknown release"
        """The party's, which it states in FLARE's handshake."""
        self.closed = False
        self._ws, self._loop, self._task = ws, asyncio.get_running_loop(), asyncio.current_task()

    def get_conn_properties(self) -> dict[str, object]:
        return {DriverParams.PEER_CN.value: self.holder, _PEER: self}

    def send_frame(self, frame: bytes) -> None:
        asyncio.run_coroutine_threadsafe(self._ws.send_bytes(frame), self._loop)

    def close(self) -> None:
        self.closed = True
        if self._task:
            self._loop.call_soon_threadsafe(self._task.cancel)


class _Driver(BaseDriver):  # type: ignore[misc]
    """Gives FLARE the connections that `sockets` makes."""

    def __init__(self, run: Callable[[Converse], Coroutine[Any, Any, Any]]) -> None:
        super().__init__()
        self._run, self.ended = run, Future[None]()

    def listen(self, connector: Any) -> None:
        self.connector = connector
        try:
            asyncio.run(self._run(self._converse))
        except Exception as error:
            connector.stopped.set()
            self.ended.set_exception(error)

    connect = listen

    async def _converse(self, ws: WebSocket, holder: str) -> None:
        self.add_connection(peer := Peer(ws, holder, self.connector))
        try:
            while (frame := await ws.receive()).type == WSMsgType.BINARY:
                peer.process_frame(frame.data)
        finally:
            peer.closed = True
            self.close_connection(peer)

    @staticmethod
    def capabilities() -> dict[str, bool]:
        return {DriverCap.SUPPORT_SSL.value: True}

    @staticmethod
    def supported_transports() -> list[str]:
        return ["https"]

    @staticmethod
    def get_urls(scheme: str, resources: object) -> None:
        """FLARE asks this only of a driver that chooses its own address."""

    def shutdown(self) -> None:
        self.close_all()


class Pipe(f3.MessageReceiver, EndpointMonitor):  # type: ignore[misc]
    """FLARE's communicator, which frames messages and holds each party to the name in its certificate."""

    def __init__(
        self,
        name: str,
        host: str,
        on_peer: Callable[[Peer], None],
        on_message: Callable[[Peer, Message], None],
    ) -> None:
        """`name` is this party's, and `host` the name in the operator's certificate."""
        self._name, self._on_peer, self._on_message = name, on_peer, on_message
        identities = CellIdentityResolver(name, exact_identity_map={SERVER: host})
        self._communicator = Communicator(Endpoint(name, {_RELEASE: RELEASE}), identities)
        # With FLARE's hundred threads, a message can overtake the handshake before it and be lost.
        self._communicator.conn_manager.frame_mgr_executor = ThreadPoolExecutor(1)
        self._communicator.register_monitor(self)
        self._communicator.register_message_receiver(_OURS, self)
        self._communicator.start()

    def start(self, run: Callable[[Converse], Coroutine[Any, Any, Any]]) -> Future[None]:
        """`run` makes the connections, on a thread of its own. The result is whatever it may raise."""
        driver, mode = _Driver(run), Mode.PASSIVE if self._name == SERVER else Mode.ACTIVE
        self._communicator.add_connector_advanced(driver, mode, {DriverParams.URL.value: "alphatune"}, True)
        return driver.ended

    def peer(self, name: str) -> Peer | None:
        endpoint = self._communicator.find_endpoint(name)
        return peer if endpoint and not (peer := _peer_of(endpoint)).closed else None

    def send(self, name: str, peer: Peer, message: Message) -> None:
        """Queue a message for the party of that name. If that fails, its connection is closed."""
        text = message[0].encode()
        try:
            self._communicator.send(Endpoint(name), _OURS, f3.Message({"text": len(text)}, text + message[1]))
        except CommError:
            peer.close()

    def state_change(self, endpoint: Any) -> None:
        if endpoint.state == EndpointState.READY:
            self._on_peer(_peer_of(endpoint))

    def process_message(self, endpoint: Any, connection: Peer, app_id: int, message: Any) -> None:
        try:
            content, cut = bytes(message.payload or b""), message.get_header("text")
            self._on_message(connection, (content[:cut].decode(), content[cut:]))
        except Exception:
            # The other end waits for an answer for as long as the connection lasts.
            connection.close()
            raise


def _peer_of(endpoint: Any) -> Peer:
    peer: Peer = endpoint.conn_props[_PEER]
    if re.fullmatch(r"[0-9a-z.]{1,20}", release := str(endpoint.get_prop(_RELEASE) or "")):
        peer.release = release
    return peer


def log_to(path: Path) -> None:
    """Keep what FLARE and the libraries under it log away from the terminal."""
    handler = logging.handlers.RotatingFileHandler(path, maxBytes=2**22, backupCount=1)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    for logger in map(logging.getLogger, ("nvflare", "aiohttp", "asyncio")):
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
