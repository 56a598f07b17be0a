"""What a worker's process does, and the messages between it and the pool.

A worker that meets an error names it and ends. The pool repeats its tasks, where the error can be raised.
"""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from alphatune.engines.local import LocalFederation, open_members
from alphatune.errors import RunError
from alphatune.frozen import Frozen
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member.member import Member
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.member_config import SOURCES
from alphatune.terms.plugins import Plugins

_SECONDS_BETWEEN_MESSAGES = 0.002


class WorkerSetup(Frozen):
    terms: Terms
    plugins: Path
    start: Path | None
    """Where the earlier model is, which terms do not carry."""
    configs: Mapping[str, MemberConfig]
    secrets: Mapping[str, str]
    """Each private member's secret, in hexadecimal."""


class Batch(Frozen):
    folder: Path
    tasks: Sequence[Task]


class Replies(Frozen):
    replies: Sequence[Reply] = ()
    failure: str | None = None
    """The error with which the worker ends."""


def serve(
    open_own: Callable[[Callable[[], bytes]], Mapping[str, Member]], connection: Connection
) -> NoReturn:
    """Answer tasks until the pool's end of the connection closes, as it does when the pool's process dies.

    The work gets a new thread, since OpenMP hangs in a forked thread that has used it before. Another thread
    sends, so that the work goes on while the pool is too busy to read.
    """
    os.dup2(2, 1)  # What the user's own code prints must not mix with the results.
    inbox, sender = queue.SimpleQueue[bytes](), ThreadPoolExecutor(1)

    def work() -> None:
        try:
            members = open_own(inbox.get)
            while True:
                for message in _answer(members, codec.unpack(Batch, inbox.get())):
                    sender.submit(send, codec.pack(message))
        except BaseException as error:
            fail(error)
        finally:
            os._exit(1)

    def fail(error: BaseException) -> None:
        sender.shutdown()
        send(codec.pack(Replies(failure=_cause(error))))

    def send(content: bytes) -> None:
        try:
            connection.send_bytes(content)
        except BaseException:
            os._exit(1)  # The pool would wait for ever for the rest.

    threading.Thread(target=work, daemon=True).start()
    try:
        while True:
            inbox.put(connection.recv_bytes())
    except MemoryError as error:
        fail(error)
    finally:
        os._exit(1)  # Even mid-task, since after a kill the resumed run may already be using the directory.


def _answer(members: Mapping[str, Member], batch: Batch) -> Iterator[Replies]:
    """Replies leave as they are made, so that the coordinator can check and merge them meanwhile."""
    local, made, last_sent = LocalFederation(members, batch.folder), list[Reply](), time.monotonic()
    for _, tasks in groupby(batch.tasks, key=lambda task: task.key.member):
        made += local.ask(list(tasks))
        if time.monotonic() - last_sent > _SECONDS_BETWEEN_MESSAGES:
            yield Replies(replies=made)
            made, last_sent = [], time.monotonic()
    if made:
        yield Replies(replies=made)


def _cause(error: BaseException) -> str:
    """Name the error behind a `RunError`, which says that the run is over although the pool may go on."""
    if isinstance(error, RunError) and error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _read_members(receive: Callable[[], bytes]) -> Mapping[str, Member]:
    setup = codec.unpack(WorkerSetup, receive())
    configs = {
        name: config.model_copy(update={key: Path(path) for key in SOURCES if (path := getattr(config, key))})
        for name, config in setup.configs.items()
    }
    secrets = {name: bytes.fromhex(secret) for name, secret in setup.secrets.items()}
    terms = setup.terms.with_start_at(setup.start)
    return open_members(configs, ModelBuilder(terms, Plugins(setup.plugins)), secrets=secrets)


if __name__ == "__main__":
    serve(_read_members, Connection(int(sys.argv[1])))
