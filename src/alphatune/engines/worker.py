"""One process of the pool: it reads its members' files once, and then answers their tasks.

It never reports an error. It ends instead, and the pool repeats its tasks where the error can be raised.
"""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from alphatune.engines.local import LocalFederation, open_members
from alphatune.frozen import Frozen
from alphatune.member.learning.builder import ModelBuilder
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.member_config import SOURCES
from alphatune.terms.plugins import Plugins

_LENGTH_BYTES = 8


class WorkerSetup(Frozen):
    terms: Terms
    plugins: Path
    configs: Mapping[str, MemberConfig]
    secrets: Mapping[str, str]
    """Each private member's secret, in hexadecimal."""


class _Batch(Frozen):
    folder: Path
    tasks: Sequence[Task]


class _Replies(Frozen):
    replies: Sequence[Reply]


class Worker:
    """The pool's end. Once the process is gone, sending does nothing and receiving gives None."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(entry or "." for entry in sys.path)},
            start_new_session=True,  # Ctrl-C is for the coordinator to handle
        )

    def set_up(self, setup: WorkerSetup) -> None:
        self._write(setup)

    def send(self, tasks: Sequence[Task], folder: Path) -> None:
        self._write(_Batch(folder=folder, tasks=tasks))

    def receive(self) -> Sequence[Reply] | None:
        assert self._process.stdout
        with suppress(ValueError):  # cut short, or closed
            return codec.unpack(_Replies, _read(self._process.stdout)).replies
        return None

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            pass

    def _write(self, value: Frozen) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            _write(self._process.stdin, value)


def _write(pipe: IO[bytes], value: Frozen) -> None:
    content = codec.pack(value)
    pipe.write(len(content).to_bytes(_LENGTH_BYTES))
    pipe.write(content)
    pipe.flush()


def _read(pipe: IO[bytes]) -> bytes:
    return pipe.read(int.from_bytes(pipe.read(_LENGTH_BYTES)))


def _listen(pipe: IO[bytes], inbox: "queue.SimpleQueue[bytes]") -> None:
    while content := _read(pipe):
        inbox.put(content)
    os._exit(0)  # at once, even mid-task: after a kill, the resumed run may already be using the directory


def _serve() -> None:
    replies, inbox = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[bytes]()
    os.dup2(2, 1)  # whatever the user's own code prints must not reach the pipe
    threading.Thread(target=_listen, args=(sys.stdin.buffer, inbox), daemon=True).start()
    setup = codec.unpack(WorkerSetup, inbox.get())
    configs = {
        name: config.model_copy(update={key: Path(path) for key in SOURCES if (path := getattr(config, key))})
        for name, config in setup.configs.items()
    }
    secrets = {name: bytes.fromhex(secret) for name, secret in setup.secrets.items()}
    members = open_members(configs, ModelBuilder(setup.terms, Plugins(setup.plugins)), secrets=secrets)
    while True:
        batch = codec.unpack(_Batch, inbox.get())
        _write(replies, _Replies(replies=list(LocalFederation(members, batch.folder).ask(batch.tasks))))


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)
