"""The operator's end of the link. It calls nodes, takes no call from them, and passes nothing between them.

A call has no time limit: it ends with its answer or with its connection, and a connection lasts while bytes
arrive on it.
"""

import asyncio
import ctypes
import queue
import ssl
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus

from aiohttp import WSMsgType, web
from cryptography import x509

from alphatune.engines.link import RELEASE, Message, connection
from alphatune.engines.link.carrier import Carrier, Entrance, Say
from alphatune.engines.link.connection import log
from alphatune.enrolment import authority, kits
from alphatune.enrolment.kits import Kit
from alphatune.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Peer:
    """One node's connection, on which any thread may make a call. Calls take turns."""

    def __init__(self, ws: web.WebSocketResponse, transport: asyncio.Transport) -> None:
        self._ws, self._transport, self._loop = ws, transport, asyncio.get_running_loop()
        self._calls, self._answers = asyncio.Queue[bytes](), queue.SimpleQueue[bytes | None]()
        self._turn, self._is_asked = threading.Lock(), False

    def call(self, message: Message) -> Message | None:
        with self._turn:
            with suppress(RuntimeError):  # The loop is closed once the operator has stopped listening.
                self._loop.call_soon_threadsafe(self._calls.put_nowait, connection.pack(message))
            if (answer := self._answers.get()) is None:
                self._answers.put(None)  # Every later call fails too.
                return None
        return connection.unpack(answer)

    async def write(self) -> None:
        while True:
            call, self._is_asked = await self._calls.get(), True
            await self._ws.send_bytes(call)

    async def read(self) -> None:
        """Whatever a node sends unasked is dropped."""
        while (frame := await self._ws.receive()).type == WSMsgType.BINARY:
            if self._is_asked:
                self._is_asked = False
                self._answers.put(frame.data)

    def close(self) -> None:
        """A polite close would wait for a node that may never read again."""
        self._transport.abort()
        self._answers.put(None)


class Server:
    """The operator's end of every connection. Calling it is a `Send`."""

    def __init__(self, kit: Kit, members: Collection[str] | None, entrances: Sequence[Entrance]) -> None:
        self._consortium, self._entrances = kit.folder.parent, entrances
        self._sites = None if members is None else set(map(kits.site, members))
        self._peers: dict[str, _Peer] = {}
        self._releases: dict[str, str] = {}

    def __call__(self, member: str, message: Message) -> Message | None:
        if (release := self._releases.get(site := kits.site(member), RELEASE)) != RELEASE:
            raise InputError(
                f"{member} runs alphatune {release} and the operator runs {RELEASE}; "
                "all parties need the same first two numbers"
            )
        return peer.call(message) if (peer := self._peers.get(site)) else None

    def is_connected(self, member: str) -> bool:
        return kits.site(member) in self._peers

    def obstacle(self, is_last_call: bool) -> str | None:
        """A member may come by any entrance, so an obstacle at one of them counts for all members."""
        return " and ".join(filter(None, (each.obstacle(is_last_call) for each in self._entrances))) or None

    async def serve(self, context: ssl.SSLContext) -> None:
        application = web.Application()
        # A node of an earlier release asks for another path, and must be recognised too.
        application.router.add_get("/{path}", self._accept)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=connection.CLOSING_SECONDS)
        await runner.setup()
        try:
            for entrance in self._entrances:
                await web.SockSite(runner, entrance.listener, ssl_context=context).start()
            await asyncio.Event().wait()
        finally:
            for peer in self._peers.values():
                peer.close()
            await runner.cleanup()

    async def _accept(self, request: web.Request) -> web.StreamResponse:
        if not (transport := request.transport):
            raise web.HTTPRequestTimeout
        certificate = connection.peer_certificate(transport.get_extra_info("ssl_object"))
        site = kits.holder(certificate)[0]
        release = connection.stated_release(request.headers.get(connection.RELEASE_HEADER))
        if not (status := self._objection(certificate)):
            self._releases[site], status = release, None if release == RELEASE else connection.OTHER_RELEASE
        if status:
            log.info("refused %s with status %d", site, status)
            return web.Response(status=status, headers={connection.RELEASE_HEADER: RELEASE})
        ws = web.WebSocketResponse(
            timeout=connection.CLOSING_SECONDS,
            heartbeat=connection.SILENCE_SECONDS,
            max_msg_size=connection.MAX_MESSAGE_BYTES,
            compress=False,
        )
        await ws.prepare(request)
        # A member that is revoked while it is connected is cut off.
        pulse = connection.pulse(ws, lambda: not self._objection(certificate))
        with self._seated(site, _Peer(ws, transport)) as peer:
            await connection.until_one_ends(peer.read(), peer.write(), pulse)
        return ws

    @contextmanager
    def _seated(self, site: str, peer: _Peer) -> Iterator[_Peer]:
        """A new connection under a name replaces the old one, which may be dead without our knowing."""
        if earlier := self._peers.get(site):
            earlier.close()
        self._peers[site] = peer
        log.info("%s has connected", site)
        try:
            yield peer
        finally:
            peer.close()
            if self._peers.get(site) is peer:
                del self._peers[site]
                log.info("%s has gone", site)

    def _objection(self, certificate: x509.Certificate) -> HTTPStatus | None:
        """Why the holder of a certificate from the consortium's root may not be connected, if it may not."""
        if not authority.is_admitted(self._consortium, certificate):
            return connection.REVOKED
        is_listed = self._sites is None or kits.holder(certificate)[0] in self._sites
        return None if is_listed else connection.NOT_IN_MARKET


@contextmanager
def listening(
    kit: Kit, members: Collection[str] | None, carriers: Sequence[Carrier], say: Say
) -> Iterator[Server]:
    """Accept nodes from these carriers. With `members`, any other is told that it is not in this market."""
    # Batches are packed on many threads, and glibc would keep their freed copies in each thread's heap.
    # Pieces are under this size, and are several times cheaper from a heap.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 5 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
    context = connection.tls_context(kit)
    with ExitStack() as stack:
        server = Server(kit, members, [stack.enter_context(each.listening(kit, say)) for each in carriers])
        stack.enter_context(connection.in_background(server.serve(context), kit))
        yield server
