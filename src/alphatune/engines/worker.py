"""The pool's end of a worker, which is a process that answers the tasks of some members.

Where it is safe, a worker is a fork of this process, so that it starts at once and shares the rows that were
read here. Otherwise it is a new interpreter, which loads torch and reads its members' files itself.
"""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from alphatune.engines import worker_process
from alphatune.engines.forks import End, fork
from alphatune.engines.worker_process import Batch, Replies, WorkerSetup
from alphatune.frozen import Frozen
from alphatune.member.member import Member
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task


class WorkerLost(Exception):
    """A worker has ended before it replied. The message is the cause."""


class Worker:
    def __init__(self, connection: Connection, end: End) -> None:
        self._connection, self._end = connection, end
        self.is_stopped = False

    @staticmethod
    def forked(members: Mapping[str, Member]) -> "Worker":
        return Worker(*fork(partial(worker_process.serve, lambda _: members)))

    @staticmethod
    def spawned() -> "Worker":
        """Start a worker that waits for `set_up`.

        The "spawn" context of `multiprocessing` would run the user's script again in the new interpreter.
        """
        ours, theirs = socket.socketpair()
        for side in (ours, theirs):
            side.setblocking(True)  # The program may have set a default timeout.
        theirs.set_inheritable(True)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker_process.__name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                close_fds=False,  # Windows has no pass_fds.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(entry or "." for entry in sys.path)},
                start_new_session=True,  # Ctrl-C is for the coordinator to handle.
            )

        def end() -> int:
            process.kill()
            return process.wait()

        return Worker(Connection(ours.detach()), end)

    def set_up(self, setup: WorkerSetup) -> None:
        self._write(setup)

    def send(self, tasks: Sequence[Task], folder: Path) -> None:
        self._write(Batch(folder=folder, tasks=tasks))

    @property
    def has_replied(self) -> bool:
        return self._connection.poll()

    def receive(self) -> Sequence[Reply]:
        """Return the replies to the next tasks that were sent, or raise `WorkerLost`."""
        try:
            message = codec.unpack(Replies, self._connection.recv_bytes())
        except (EOFError, OSError):
            raise WorkerLost(_ending(self._end())) from None
        if message.failure:
            raise WorkerLost(message.failure)
        return message.replies

    def stop(self) -> None:
        """End the process. Another thread may be reading the connection, which closes with this object."""
        self.is_stopped = True
        self._end()

    def _write(self, value: Frozen) -> None:
        with suppress(OSError):  # The next `receive` says why the process is gone.
            self._connection.send_bytes(codec.pack(value))


def _ending(status: int | None) -> str:
    if status == -signal.SIGKILL:
        return "it was killed (SIGKILL), as the system does when memory runs out"
    if status and status < 0:
        return f"it was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"it exited with status {status}"
