"""What a worker's process does, and the messages between it and the pool.

A worker never reports an error. It ends instead, and the pool repeats its tasks where it can be raised.
"""

import gc
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO, NoReturn

from alphatune.engines.local import LocalFederation, open_members
from alphatune.frozen import Frozen
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member.member import Member
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.member_config import SOURCES
from alphatune.terms.plugins import Plugins

_LENGTH_BYTES = 8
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
    replies: Sequence[Reply]


def write_message(pipe: IO[bytes], value: Frozen) -> None:
    content = codec.pack(value)
    pipe.write(len(content).to_bytes(_LENGTH_BYTES))
    pipe.write(content)
    pipe.flush()


def read_message(pipe: IO[bytes]) -> bytes:
    return pipe.read(int.from_bytes(pipe.read(_LENGTH_BYTES)))


def serve_as_fork(
    members: Mapping[str, Member], tasks: IO[bytes], replies: IO[bytes], pools_ends: Iterable[IO[bytes]]
) -> NoReturn:
    try:
        os.setsid()  # Ctrl-C is for the coordinator to handle
        gc.freeze()  # The pool's objects stay in shared pages, and its garbage is never finalised here.
        for end in pools_ends:
            end.close()
        _serve(lambda _: members, tasks, replies)
    finally:
        os._exit(1)


def _serve(
    open_own: Callable[[Callable[[], bytes]], Mapping[str, Member]], tasks: IO[bytes], replies: IO[bytes]
) -> None:
    """The work gets a new thread, since OpenMP hangs in a forked thread that has used it before."""
    os.dup2(2, 1)  # whatever the user's own code prints must not reach the pipe
    inbox = queue.SimpleQueue[bytes]()

    def work() -> None:
        try:
            members = open_own(inbox.get)
            while True:
                _answer(members, codec.unpack(Batch, inbox.get()), replies)
        finally:
            os._exit(1)

    threading.Thread(target=work, daemon=True).start()
    while content := read_message(tasks):
        inbox.put(content)
    os._exit(0)  # at once, even mid-task: after a kill, the resumed run may already be using the directory


def _answer(members: Mapping[str, Member], batch: Batch, pipe: IO[bytes]) -> None:
    """Replies leave as they are made, so that the coordinator can check and merge them meanwhile."""
    local, made, last_sent = LocalFederation(members, batch.folder), list[Reply](), time.monotonic()
    for _, tasks in groupby(batch.tasks, key=lambda task: task.key.member):
        made += local.ask(list(tasks))
        if time.monotonic() - last_sent > _SECONDS_BETWEEN_MESSAGES:
            write_message(pipe, Replies(replies=made))
            made, last_sent = [], time.monotonic()
    if made:
        write_message(pipe, Replies(replies=made))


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
    try:
        _serve(_read_members, sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    finally:
        os._exit(1)
