"""FLARE's server or client, running on threads of this process, and messages between the two.

FLARE starts once in a process and cannot be stopped in it, and it makes the kit the working directory.
So paths must be absolute by then, and the command line ends the process outright.
"""

import argparse
import ctypes
import functools
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.apis.fl_constant import ReservedKey
from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.apis.shareable import Shareable
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.stream_cell import StreamCell

from alphatune.engines.flare import Message, Send, kits
from alphatune.engines.flare.kits import Kit
from alphatune.errors import RunError

_TOPIC = "alphatune"
_SILENCE_SECONDS = 20.0
"""A call is given up after this long without progress, which FLARE counts in MiB, and made again."""
_M_MMAP_THRESHOLD = -3
_UNANSWERED = ("expect payload to be dict", "failed to challenge server: timeout")
"""What FLARE says when the server goes away during a login."""

started = False
_engine: Future[Any] = Future()


class Hook(FLComponent):  # type: ignore[misc]
    """The one component that a kit names. It hands us FLARE's engine once that has started."""

    def handle_event(self, event_type: str, fl_ctx: Any) -> None:
        if event_type == EventType.SYSTEM_START:
            _engine.set_result(fl_ctx.get_engine())


def listen(kit: Kit) -> Send:
    """Start the server."""
    from nvflare.private.fed.app.server import server_train
    from nvflare.private.fed.server.fed_server import FederatedServer

    _require_free(kit.address)
    # Parcels pass through many threads, and glibc would keep their freed copies in each thread's heap.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**19)
    # Nothing is administered through FLARE, so nobody may log in to it, whatever their certificate says.
    FederatedServer.deploy = functools.partialmethod(FederatedServer.deploy, enable_admin_listener=False)
    watch = _start(kit, server_train.main, argparse.Namespace(fed_server="fed_server.json", set=[]))
    while not _engine.done():
        watch(0.05)
    return functools.partial(_send, _engine.result())


def connect(kit: Kit, receive: Callable[[Message], Message]) -> Callable[[], None]:
    """Start the client, which dials until it gets through. Returns a check that raises once it has died."""
    from nvflare.private.fed.app.client import client_train
    from nvflare.private.fed.authenticator import Authenticator
    from nvflare.private.fed.client import fed_client_base
    from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

    # A client applies its authorization policy only when the server's message says so, and the operator runs
    # the server. So the handlers of shell commands, deployment and network administration are taken out.
    ClientRequestProcessors.request_processors.clear()
    fed_client_base.NetAgent = lambda cell: argparse.Namespace(close=lambda: None)
    # The courier repeats what is lost. Were FLARE to, each reply would cost the server a thread for a minute.
    send_blob = StreamCell.send_blob
    StreamCell.send_blob = lambda *args, **options: send_blob(*args, **options | {"reliable": False})

    Authenticator.authenticate = _until_answered(Authenticator.authenticate)

    def handle(topic: str, request: Any, fl_ctx: Any) -> Any:
        return _wrapped(receive(_unwrapped(request) or ("", b"")))

    _engine.add_done_callback(lambda engine: engine.result().register_aux_message_handler(_TOPIC, handle))
    settings = [f"uid={kits.site(str(kit.party.member))}", "heart_beat_interval=2"]
    arguments = argparse.Namespace(fed_client="fed_client.json", local_rank=0, set=settings)
    return functools.partial(_start(kit, client_train.main, arguments), 0)


def _until_answered(log_in: Callable[..., Any]) -> Callable[..., Any]:
    """FLARE waits for a server that is away, but gives up on one that stops halfway through a login."""

    def persist(*args: Any, **options: Any) -> Any:
        while True:
            try:
                return log_in(*args, **options)
            except FLCommunicationError as error:
                if not any(sign in f"{error} {error.__context__}" for sign in _UNANSWERED):
                    raise
                time.sleep(1)

    return persist


def _start(kit: Kit, main: Callable[[Any], None], arguments: argparse.Namespace) -> Callable[[float], None]:
    global started
    started = True
    # This listener is for job processes, of which there are none. It has no TLS, and a client's would bind
    # every interface.
    CoreCell._create_internal_listener = lambda *_, **__: None
    arguments.workspace = str(kit.folder)
    arguments.set += ["secure_train=true", "org=alphatune", "config_folder=config"]
    causes: list[BaseException] = []

    def run() -> None:
        try:
            main(arguments)
        except BaseException as error:
            causes.append(error)

    def watch(seconds: float) -> None:
        thread.join(seconds)
        if not thread.is_alive():
            cause = f" ({causes[0]!r})" if causes else ""
            raise RunError(f"NVIDIA FLARE has stopped{cause}; its log is {kit.folder / 'log.txt'}")

    thread = threading.Thread(target=run, name="flare", daemon=True)
    thread.start()
    return watch


def _require_free(address: str) -> None:
    """FLARE would keep trying a port that is taken, and say so only in its log."""
    port = int(address.rpartition(":")[2])
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise RunError(
            f"cannot listen on port {port}; is another market running here? {error.strerror}"
        ) from error


class _LineChange:
    """An abort signal for FLARE, which would wait out a call whose connection has closed or been replaced.

    Two nodes with one certificate evict each other within seconds, and a call must reach each in its turn.
    """

    def __init__(self, engine: Any, site: str) -> None:
        self._find = functools.partial(engine.get_cell().core_cell.communicator.find_endpoint, site)
        self._first = self._line()

    @property
    def triggered(self) -> bool:
        return self._line() != self._first

    def _line(self) -> tuple[object, object]:
        endpoint = self._find()
        return endpoint, endpoint and endpoint.state


def _send(engine: Any, member: str, message: Message) -> Message | None:
    site = kits.site(member)
    if not engine.get_client_from_name(site):
        return None
    with engine.new_context() as context:
        context.put(ReservedKey.RUN_ABORT_SIGNAL, _LineChange(engine, site), private=True, sticky=False)
        answers = engine.send_aux_request([site], _TOPIC, _wrapped(message), _SILENCE_SECONDS, context, True)
    return _unwrapped((answers or {}).get(site))


def _wrapped(message: Message) -> Any:
    return Shareable({"text": message[0], "content": message[1]})


def _unwrapped(shareable: Any) -> Message | None:
    text, content = (shareable.get("text"), shareable.get("content")) if shareable else (None, None)
    whole = isinstance(text, str) and isinstance(content, bytes | bytearray | memoryview)
    return (text, bytes(content)) if whole else None  # type: ignore[arg-type, return-value]
