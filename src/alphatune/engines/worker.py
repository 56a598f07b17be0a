"""The pool's end of a worker, which is a process that answers the tasks of some members.

Where it is safe, a worker is a fork of this process, so that it starts at once and shares the rows that were
read here. Otherwise it is a new interpreter, which loads torch and reads its members' files itself.
"""

import os
import queue
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import torch

from alphatune import interrupts
from alphatune.engines import worker_process
from alphatune.engines.worker_process import Batch, Replies, WorkerSetup, read_message, write_message
from alphatune.frozen import Frozen
from alphatune.member.member import Member
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task

_PIPE_BYTES = 2**20


def can_fork() -> bool:
    """A fork is unsafe on other systems, beside a GPU's driver, and while another thread may hold a lock."""
    return sys.platform == "linux" and threading.active_count() == 1 and not torch.cuda.is_available()


class Worker:
    """Once the process is gone, sending does nothing and receiving gives None."""

    def __init__(self, pid: int, tasks: IO[bytes], replies: IO[bytes], end: Callable[[], None]) -> None:
        self.pid, self._tasks, self._replies = pid, tasks, replies
        self._end: Callable[[], None] | None = end
        self._inbox = queue.SimpleQueue[bytes]()
        self._listener = threading.Thread(target=self._listen, daemon=True)

    @staticmethod
    def forked(members: Mapping[str, Member]) -> "Worker":
        (their_tasks, tasks), (replies, their_replies) = _wide_pipe(), _wide_pipe()
        with their_tasks, their_replies, warnings.catch_warnings(), interrupts.held:
            # Python warns of any thread, even of an allocator's, which is ready for a fork.
            warnings.simplefilter("ignore", DeprecationWarning)
            if not (pid := os.fork()):
                worker_process.serve_as_fork(members, their_tasks, their_replies, (tasks, replies))

        def end() -> None:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

        return Worker(pid, tasks, replies, end)

    @staticmethod
    def spawned() -> "Worker":
        """A worker that waits for `set_up`."""
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker_process.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(entry or "." for entry in sys.path)},
            start_new_session=True,  # Ctrl-C is for the coordinator to handle
        )
        assert process.stdin and process.stdout

        def end() -> None:
            process.kill()
            process.wait()

        return Worker(process.pid, process.stdin, process.stdout, end)

    def set_up(self, setup: WorkerSetup) -> None:
        self._write(setup)

    def send(self, tasks: Sequence[Task], folder: Path) -> None:
        if not self._listener.ident:  # Not before, so that the pool can first fork its other workers.
            self._listener.start()
        self._write(Batch(folder=folder, tasks=tasks))

    @property
    def is_stopped(self) -> bool:
        return self._end is None

    @property
    def has_replied(self) -> bool:
        return not self._inbox.empty()

    def receive(self) -> Sequence[Reply] | None:
        """The replies to the next tasks that were sent. Those of one member come together."""
        if not (content := self._inbox.get()):
            self._inbox.put(content)
        with suppress(ValueError):  # cut short, or closed
            return codec.unpack(Replies, content).replies
        return None

    def stop(self) -> None:
        end, self._end = self._end, None
        for step in (end, self._tasks.close) if end else ():
            with suppress(OSError):
                step()
        if self._listener.ident:
            self._listener.join(1)
        else:
            self._replies.close()

    def _listen(self) -> None:
        try:
            with self._replies:
                while content := read_message(self._replies):
                    self._inbox.put(content)
        finally:
            self._inbox.put(b"")

    def _write(self, value: Frozen) -> None:
        with suppress(OSError, ValueError):
            write_message(self._tasks, value)


def _wide_pipe() -> tuple[IO[bytes], IO[bytes]]:
    """A pipe that takes a small model whole, which spares both processes many switches."""
    import fcntl

    reading, writing = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
