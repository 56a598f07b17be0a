"""The two components of the job. A FLARE admin approves these, and their names must never change.

They take no arguments, since whoever submits a job chooses those. They read one file, which is the site's own
`local/alphatune.json`, and they touch nothing else but the sockets in the folder that it names.
"""

import json
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from nvflare.apis.event_type import EventType
from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import ReturnCode
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.shareable import Shareable, make_reply
from nvflare.apis.signal import Signal

from alphatune.engines.flare import sockets
from alphatune.engines.flare.tunnel import PATIENCE_SECONDS, Packet, Tunnel

_PACKET, _PRESENT = "alphatune.packet", "alphatune.present"
_SERVER = "server"

_REPORT_SECONDS, _PRESENT_SECONDS, _MISSING_SECONDS = 1.0, 2.0, 15.0
"""How often the server reports and a site says that it is present, and when a silent site is missing."""


class ServerRelay(Controller):  # type: ignore[misc]
    """Passes each site's connections to the operator, until the operator says that the job may finish."""

    def start_controller(self, fl_ctx: FLContext) -> None:
        engine, self._folder = fl_ctx.get_engine(), _socket_folder(fl_ctx)
        self._heard: dict[str, float] = {}
        dial = partial(sockets.connect, self._folder / sockets.OPERATOR)
        self._tunnel = Tunnel(partial(_send_packet, engine), dial)
        engine.register_aux_message_handler(_PACKET, self._on_packet)
        engine.register_aux_message_handler(_PRESENT, self._on_present)

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        job = {"job": fl_ctx.get_job_id(), "started": time.time()}
        while not abort_signal.triggered:
            since = time.monotonic() - _MISSING_SECONDS
            sites = [site for site, when in self._heard.copy().items() if when > since]
            with suppress(OSError), sockets.connect(self._folder / sockets.REPORTS) as operator:
                operator.sendall(json.dumps(job | {"sites": sites}).encode() + b"\n")
                if operator.recv(len(sockets.FINISH)) == sockets.FINISH:
                    return
            time.sleep(_REPORT_SECONDS)

    def stop_controller(self, fl_ctx: FLContext) -> None:
        self._tunnel.close()

    def _on_packet(self, topic: str, request: Shareable, fl_ctx: FLContext) -> Shareable:
        return _receive(self._tunnel, fl_ctx.get_peer_context().get_identity_name(), request)

    def _on_present(self, topic: str, request: Shareable, fl_ctx: FLContext) -> Shareable:
        self._heard[fl_ctx.get_peer_context().get_identity_name()] = time.monotonic()
        return make_reply(ReturnCode.OK)


class SiteRelay(Executor):  # type: ignore[misc]
    """Passes the node's connections to the server. FLARE requires an executor, though the job has no task."""

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        if event_type == EventType.START_RUN:
            engine, path = fl_ctx.get_engine(), _socket_folder(fl_ctx) / sockets.NODE
            self._tunnel, self._ended = Tunnel(partial(_send_packet, engine)), threading.Event()
            engine.register_aux_message_handler(_PACKET, self._on_packet)
            threading.Thread(target=self._attend, args=(engine, path), daemon=True).start()
        elif event_type == EventType.END_RUN:
            self._ended.set()
            self._tunnel.close()

    def execute(
        self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal
    ) -> Shareable:
        return make_reply(ReturnCode.TASK_UNKNOWN)

    def _on_packet(self, topic: str, request: Shareable, fl_ctx: FLContext) -> Shareable:
        return _receive(self._tunnel, _SERVER, request)

    def _attend(self, engine: Any, path: Path) -> None:
        """Take the socket from any earlier job, and take it again if a later one leaves it dead.

        A site that cannot listen stays in the job and keeps trying, because its failure would end the job.
        """
        is_listening, complaint = False, ""
        while not self._ended.is_set():
            try:
                if not (is_listening and sockets.is_answered(path)):
                    threading.Thread(target=self._accept, args=(sockets.listen(path),), daemon=True).start()
                    is_listening = True
                _send(engine, _SERVER, _PRESENT, Shareable(), _MISSING_SECONDS)
            except OSError as error:
                if complaint != (complaint := f"cannot listen at {path}: {error.strerror}"):
                    self.logger.error(complaint)
            self._ended.wait(_PRESENT_SECONDS)

    def _accept(self, listener: socket.socket) -> None:
        listener.settimeout(_REPORT_SECONDS)
        with listener:
            while not self._ended.is_set():
                with suppress(TimeoutError):
                    self._tunnel.open(_SERVER, listener.accept()[0])


def _socket_folder(fl_ctx: FLContext) -> Path:
    settings = Path(fl_ctx.get_engine().get_workspace().get_site_config_dir(), sockets.SETTINGS)
    return Path(json.loads(settings.read_bytes())["sockets"]) if settings.exists() else sockets.FOLDER


def _send_packet(engine: Any, peer: str, packet: Packet) -> bool:
    return _send(engine, peer, _PACKET, Shareable(packet._asdict()), PATIENCE_SECONDS)


def _send(engine: Any, peer: str, topic: str, request: Shareable, seconds: float) -> bool:
    with engine.new_context() as context:
        replies = engine.send_aux_request([peer], topic, request, seconds, context, optional=True)
    return any(reply.get_return_code() == ReturnCode.OK for reply in (replies or {}).values())


def _receive(tunnel: Tunnel, peer: str, request: Shareable) -> Shareable:
    match request:
        case {"connection": str(name), "content": bytes(content), "opens": bool(opens)}:
            is_open = tunnel.receive(peer, Packet(name, content, opens))
            return make_reply(ReturnCode.OK if is_open else ReturnCode.SERVICE_UNAVAILABLE)
    return make_reply(ReturnCode.BAD_REQUEST_DATA)
