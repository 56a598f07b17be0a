"""The pool's end of a worker, which is a process that answers the tasks of some members.

Where it is safe, a worker is a fork of this process, so that it starts at once and shares the rows that were
read here. Otherwise it is a new interpreter, which loads torch and reads its members' files itself.
"""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from alphatune import interrupts
from alphatune.engines import worker_process
from alphatune.engines.worker_process import Batch, Replies, WorkerSetup
from alphatune.frozen import Frozen
from alphatune.member.member import Member
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task


class WorkerLost(Exception):
    """A worker has ended before it replied. The message is the cause."""


def can_fork() -> bool:
    """A fork is unsafe on other systems, beside a GPU's driver, and while another thread may hold a lock.

    A daemon of `multiprocessing`, such as a process in the caller's own pool, is not allowed to make one.
    """
    is_alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and is_alone and not torch.cuda.is_available()


class Worker:
    def __init__(self, connection: Connection, end: Callable[[], int | None]) -> None:
        """`end` kills the process unless it has ended, and returns its exit status."""
        self._connection, self._end = connection, end
        self.is_stopped = False

    @staticmethod
    def forked(members: Mapping[str, Member]) -> "Worker":
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(
            target=worker_process.serve_as_fork, args=(members, theirs, ours), daemon=True
        )
        with theirs, warnings.catch_warnings(), interrupts.held:
            # Python warns of any thread, even of an allocator's, which is ready for a fork.
            warnings.simplefilter("ignore", DeprecationWarning)
            process.start()

        def end() -> int | None:
            process.kill()
            process.join()
            return process.exitcode

        return Worker(ours, end)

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
