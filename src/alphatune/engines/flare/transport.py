"""The operator's calls to nodes, and their answers. A node makes no call, and nothing passes between nodes.

A call has no time limit: it ends with its answer or with its connection, and a connection lasts while bytes
arrive on it. The pipe's threads cannot be stopped, so the command line ends the process outright.
"""

import ctypes
import functools
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from http import HTTPStatus
from weakref import WeakKeyDictionary

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from alphatune.engines.flare import internals, sockets
from alphatune.engines.flare.authentication import CheckedCalls, SignedCalls
from alphatune.engines.flare.internals import SERVER, Peer, Pipe
from alphatune.engines.link import RELEASE, Message
from alphatune.enrolment import authority, keys, kits
from alphatune.enrolment.kits import Kit
from alphatune.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TELLING_SECONDS = 3.0
"""How long a node of another release is given to learn so, before the operator's command ends."""

started = False


class Server:
    """The operator's end of every connection. Calling it is a `Send`."""

    def __init__(self, kit: Kit, members: Collection[str] | None) -> None:
        self._consortium = kit.folder.parent
        self._sites = None if members is None else set(map(kits.site, members))
        key, context = keys.read(kit.key_file), sockets.tls_context(kit)
        assert isinstance(key, rsa.RSAPrivateKey)
        self._signed = SignedCalls(self._exchange, kit.certificate, key)
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._answers = WeakKeyDictionary[Peer, queue.Queue[Message]]()
        self._releases: dict[str, str] = {}
        listener = sockets.bind(kit)
        self._pipe = _pipe(kit, SERVER, self._on_peer, self._on_answer)
        self._pipe.start(functools.partial(sockets.serve, listener, context, self._objection))

    def __call__(self, member: str, message: Message) -> Message | None:
        with self._turns[member]:
            return self._signed(member, message)

    def is_connected(self, member: str) -> bool:
        return self._pipe.peer(kits.site(member)) is not None

    def _objection(self, certificate: x509.Certificate) -> HTTPStatus | None:
        if not authority.is_admitted(self._consortium, certificate):
            return sockets.REVOKED
        listed = self._sites is None or kits.holder(certificate)[0] in self._sites
        return None if listed else sockets.NOT_IN_MARKET

    def _exchange(self, member: str, message: Message) -> Message | None:
        peer = self._pipe.peer(site := kits.site(member))
        # A node of another release may have left again already.
        if (release := peer.release if peer else self._releases.get(site, RELEASE)) != RELEASE:
            time.sleep(_TELLING_SECONDS)
            raise InputError(
                f"{member} runs alphatune {release} and the operator runs {RELEASE}; "
                "all parties need the same first two numbers"
            )
        if not peer or peer.holder != site:
            return None
        answers = self._answers[peer] = queue.Queue(1)
        self._pipe.send(site, peer, message)
        while not peer.closed:
            with suppress(queue.Empty):
                return answers.get(timeout=0.1)
        return None

    def _on_peer(self, peer: Peer) -> None:
        self._releases[peer.holder] = peer.release

    def _on_answer(self, peer: Peer, message: Message) -> None:
        """Whatever a node sends unasked is dropped."""
        if answers := self._answers.pop(peer, None):
            answers.put(message)


def listen(kit: Kit, members: Collection[str] | None = None) -> Server:
    """Start the server. With `members`, any other enrolled node is told that it is not in this market."""
    # Batches are packed on many threads, and glibc would keep their freed copies in each thread's heap.
    # Pieces are under this size, and are several times cheaper from a heap.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 5 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
    return Server(kit, members)


def connect(
    kit: Kit, receive: Callable[[Message], Message], say: Callable[[str], None] = lambda text: None
) -> Callable[[], None]:
    """Start dialling, and answer the operator's calls. Returns a check that raises once dialling has ended.

    `say` is told whenever the state of the connection changes.
    """
    member, context = str(kit.party.member), sockets.tls_context(kit)
    checked, tell = CheckedCalls(receive, member, kit.root), functools.lru_cache(maxsize=1)(say)

    def on_peer(peer: Peer) -> None:
        if peer.release != RELEASE:
            say(f"Refused the operator, who runs alphatune {peer.release} and not {RELEASE}.")

    pipe = _pipe(
        kit, kits.site(member), on_peer, lambda peer, message: pipe.send(SERVER, peer, checked(message))
    )
    ended = pipe.start(functools.partial(sockets.dial, kit, context, tell))
    return lambda: ended.result() if ended.done() else None


def _pipe(
    kit: Kit, name: str, on_peer: Callable[[Peer], None], on_message: Callable[[Peer, Message], None]
) -> Pipe:
    global started
    started = True
    internals.log_to(kit.folder / "log.txt")
    return Pipe(name, kit.host, on_peer, on_message)
