"""What the operator tells every node of the market's progress. It is only shown, and nothing rests on it."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Annotated

from pydantic import Field

from alphatune.consortium.status import MarketStatus, Reason
from alphatune.engines.link import Send
from alphatune.frozen import Frozen

REPEAT_SECONDS = 20.0
"""A bulletin is repeated this often, so that a node can tell that the operator is still there."""

_MOST_NAMED = 25
_NODES_A_SECOND = 20
_SENDERS = 8

_Count = Annotated[int, Field(ge=0, le=10**10)]


class Bulletin(Frozen):
    phase: Annotated[str, Field(pattern=r"^[a-z-]{1,20}$")]
    round: _Count | None
    rounds: _Count | None
    waiting_for: Annotated[dict[str, Reason], Field(max_length=_MOST_NAMED)]
    """The first few of the members that are awaited. Those that hold the market up come first."""
    awaited: _Count
    seconds_left: Annotated[dict[str, _Count], Field(max_length=_MOST_NAMED)] = Field(default_factory=dict)
    """For each of those whose clock is running, the time until it is dropped."""

    @staticmethod
    def of(status: MarketStatus) -> "Bulletin":
        waiting = sorted(status.waiting_for.items(), key=lambda member: member[1] == "working")
        named = dict(islice(waiting, _MOST_NAMED))
        running = {} if status.paused_until else status.seconds_left
        return Bulletin(
            phase=status.phase,
            round=status.round,
            rounds=status.rounds,
            waiting_for=named,
            awaited=len(waiting),
            seconds_left={name: left for name, left in running.items() if name in named},
        )


@contextmanager
def announcing(current: Callable[[], MarketStatus], send: Send) -> Iterator[None]:
    """Tell each connected node whenever the status changes. A slow node delays only its own bulletins."""
    stop, senders = threading.Event(), ThreadPoolExecutor(_SENDERS)

    def announce() -> None:
        told: dict[str, tuple[Bulletin, float, Future[object]]] = {}
        while True:
            status, now = current(), time.monotonic()
            bulletin = Bulletin.of(status)
            message = bulletin.model_dump_json(), b""
            told = {name: last for name, last in told.items() if name in status.connected}
            for name in status.connected:
                last = told.get(name)
                if not last or (last[2].done() and (last[0] != bulletin or now - last[1] > REPEAT_SECONDS)):
                    told[name] = bulletin, now, senders.submit(send, name, message)
            if stop.wait(max(1, len(status.members) / _NODES_A_SECOND)):
                return

    (thread := threading.Thread(target=announce, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        senders.shutdown(wait=False, cancel_futures=True)
