"""Every use of NVIDIA FLARE. tests/flare/test_internals.py holds each to the installed version."""

import argparse
import asyncio
import io
import logging
import logging.handlers
import os
import re
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from aiohttp import WSMsgType
from nvflare.fuel.f3 import message as f3
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessageType, ReturnCode
from nvflare.fuel.f3.cellnet.identity import CellIdentityResolver
from nvflare.fuel.f3.comm_error import CommError
from nvflare.fuel.f3.communicator import Communicator
from nvflare.fuel.f3.connection import Connection
from nvflare.fuel.f3.drivers.base_driver import BaseDriver
from nvflare.fuel.f3.drivers.connector_info import Mode
from nvflare.fuel.f3.drivers.driver_params import DriverCap, DriverParams
from nvflare.fuel.f3.endpoint import Endpoint, EndpointMonitor, EndpointState

from alphatune.engines.flare import RELEASE, Message
from alphatune.engines.flare.sockets import Converse, WebSocket
from alphatune.errors import InputError

SERVER = "server"
"""The operator's name on the pipe. A member's is the name in its certificate."""

_OURS, _CELLNET = 77, 1
"""FLARE numbers the applications on a pipe, and drops a message for one that has no receiver."""
_PEER, _RELEASE = "alphatune-peer", "alphatune-release"


class Peer(Connection):  # type: ignore[misc]
    """One connection, and the party at its other end."""

    def __init__(self, ws: WebSocket, holder: str, connector: Any) -> None:
        super().__init__(connector)
        self.holder = holder
        """The name in the party's certificate."""
        self.release = "0.1"
        """The party's, which every later release states in FLARE's handshake."""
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
        for application in (_OURS, _CELLNET) if name == SERVER else (_OURS,):
            self._communicator.register_message_receiver(application, self)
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
        if app_id == _CELLNET:
            self._turn_away(endpoint, message)
            return
        try:
            content, cut = bytes(message.payload or b""), message.get_header("text")
            self._on_message(connection, (content[:cut].decode(), content[cut:]))
        except Exception:
            # The other end waits for an answer for as long as the connection lasts.
            connection.close()
            raise

    def _turn_away(self, endpoint: Any, login: Any) -> None:
        """Refuse the login of a node of release 0.1, which then stops and points to its log.

        That node drops the text of an error, but logs the id of a request that it did not make.
        """
        reason = f"(none: the operator runs alphatune {RELEASE} and this node runs 0.1, so upgrade it)"
        headers = {
            MessageHeaderKey.MSG_TYPE: MessageType.REPLY,
            MessageHeaderKey.ORIGIN: SERVER,
            MessageHeaderKey.DESTINATION: endpoint.name,
            MessageHeaderKey.REQ_ID: [reason, str(login.get_header(MessageHeaderKey.REQ_ID))[:64]],
            MessageHeaderKey.RETURN_CODE: ReturnCode.INVALID_REQUEST,
        }
        with suppress(CommError):
            self._communicator.send(endpoint, _CELLNET, f3.Message(headers, None))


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


def provision(home: Path, *words: str | Path) -> None:
    """Run `nvflare cert` or `nvflare package` in this process, which saves seconds on each."""
    from nvflare.tool.cert.cert_cli import def_cert_cli_parser, handle_cert_cmd
    from nvflare.tool.package.package_cli import def_package_cli_parser, handle_package_cmd

    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers()
    def_cert_cli_parser(commands)
    def_package_cli_parser(commands)
    handle = handle_cert_cmd if words[0] == "cert" else handle_package_cmd
    arguments, said = [str(w.absolute()) if isinstance(w, Path) else w for w in words], io.StringIO()
    with _home(home), redirect_stdout(said), redirect_stderr(said):
        try:
            status = handle(parser.parse_args(arguments))
        except SystemExit as stop:
            status = stop.code
    if status:
        lines = [line for line in said.getvalue().splitlines() if not line.startswith(("Hint:", "Code:"))]
        raise InputError(f"NVIDIA FLARE refused that: {' '.join(lines)}")


@contextmanager
def _home(folder: Path) -> Iterator[None]:
    """FLARE keeps its audit trail under the home directory. This keeps it with the party's other files."""
    before = os.environ.get("HOME")
    os.environ["HOME"] = str(folder.absolute())
    try:
        yield
    finally:
        del os.environ["HOME"]
        os.environ.update({} if before is None else {"HOME": before})
