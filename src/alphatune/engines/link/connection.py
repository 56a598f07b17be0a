"""What both ends of the link do alike: TLS, the form of a message, the pulse, and a thread to run on."""

import asyncio
import logging
import logging.handlers
import ssl
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

import aiohttp
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from alphatune.engines.link import Message
from alphatune.enrolment import keys
from alphatune.enrolment.kits import Kit
from alphatune.errors import InputError

WebSocket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

PATH = "/link"
RELEASE_HEADER = "Alphatune-Release"
REVOKED, NOT_IN_MARKET, OTHER_RELEASE = HTTPStatus.FORBIDDEN, HTTPStatus.CONFLICT, HTTPStatus.UPGRADE_REQUIRED

MAX_MESSAGE_BYTES = 32 * 2**20
SILENCE_SECONDS = 20.0
"""Each end sends a pulse, so a link that brings no byte for one and a half times this long is dead."""
CLOSING_SECONDS = 1.0

log = logging.getLogger("alphatune.link")

_PULSE_SECONDS = 2.0
_LENGTH_BYTES = 4


def tls_context(kit: Kit) -> ssl.SSLContext:
    """A context that starts with no trusted authority, unlike the default one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT if kit.party.member else ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=kit.root.public_bytes(Encoding.DER))
    try:
        context.load_cert_chain(kit.certificate_file, kit.key_file, keys.passphrase_of(kit.key_file))
    except ssl.SSLError as error:
        keys.read(kit.key_file)  # This names a wrong passphrase or a damaged key.
        raise InputError(f"{kit.key_file} is not the key of the certificate beside it") from error
    return context


def peer_certificate(tls: ssl.SSLObject) -> x509.Certificate:
    return x509.load_der_x509_certificate(tls.getpeercert(binary_form=True) or b"")


def stated_release(header: str | None) -> str:
    """The other end's release, in a form that is safe to show. Releases before 0.3 send no such header."""
    if header is None:
        return "0.2 or earlier"
    is_plain = len(header) <= 20 and header.isascii() and header.replace(".", "").isalnum()
    return header if is_plain else "of an unknown release"


def pack(message: Message) -> bytes:
    text = message[0].encode()
    return b"".join([len(text).to_bytes(_LENGTH_BYTES), text, message[1]])


def unpack(frame: bytes) -> Message:
    """Any bytes give a message. Whoever reads its text refuses one that is not of the protocol."""
    end = _LENGTH_BYTES + int.from_bytes(frame[:_LENGTH_BYTES])
    return frame[_LENGTH_BYTES:end].decode(errors="replace"), frame[end:]


async def pulse(ws: WebSocket, is_welcome: Callable[[], bool] = lambda: True) -> None:
    """The pulse is what the sender of a long message hears meanwhile, however slow the link is."""
    while is_welcome():
        await ws.pong()
        await asyncio.sleep(_PULSE_SECONDS)


async def until_one_ends(*duties: Coroutine[Any, Any, None]) -> None:
    """Run the duties of one connection. That it breaks is no error."""
    tasks = [asyncio.create_task(duty) for duty in duties]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        with suppress(OSError, aiohttp.ClientError):
            task.result()


@contextmanager
def in_background(work: Coroutine[Any, Any, None], kit: Kit) -> Iterator[Callable[[], None]]:
    """Do the work on a thread until the block ends. This gives a check that raises what the work raised."""
    _log_to_kit(kit)
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    (thread := threading.Thread(target=run, name="link", daemon=True)).start()
    try:
        yield lambda: task.result() if task.done() else None
    finally:
        with suppress(RuntimeError):  # The loop is closed if the work has ended.
            loop.call_soon_threadsafe(task.cancel)
        thread.join(3 * CLOSING_SECONDS)


def _log_to_kit(kit: Kit) -> None:
    """Keep the record of connections, and the libraries' complaints about them, away from the terminal."""
    handler = logging.handlers.RotatingFileHandler(kit.folder / "log.txt", maxBytes=2**22, backupCount=1)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    for logger in (log, *map(logging.getLogger, ("aiohttp", "asyncio"))):
        for earlier in logger.handlers:
            earlier.close()
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
