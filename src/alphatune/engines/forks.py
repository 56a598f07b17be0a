"""Forks of this process, which start at once and share what it has loaded. This module needs no torch."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection

import joblib

from alphatune import interrupts

_MOST_PROCESSES = 16
"""Unless the user asks for more. Each that is not a fork holds its own copy of torch."""
_BYTES_UNDER_WAY = 2**22
"""A fork can send so much ahead, if the system allows it, so that the reader need not wait for each piece."""

End = Callable[[], int | None]
"""A function that kills a process unless it has ended, and returns its exit status."""


def default_processes(threads_each: int = 1) -> int:
    return min(_MOST_PROCESSES, joblib.cpu_count() // threads_each)


def can_fork() -> bool:
    """A fork is unsafe on other systems, beside a GPU's driver, and while another thread may hold a lock.

    A daemon of `multiprocessing`, such as a process in the caller's own pool, is not allowed to make one.
    """
    is_alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    torch = sys.modules.get("torch")
    return sys.platform == "linux" and is_alone and not (torch and torch.cuda.is_available())


def fork(work: Callable[[Connection], None]) -> tuple[Connection, End]:
    """Start a fork that does the work, and return this end of a connection to it."""
    ours, theirs = multiprocessing.Pipe()
    with socket.fromfd(theirs.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as sending:
        sending.setblocking(True)  # The program may have set a default timeout.
        sending.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BYTES_UNDER_WAY)

    def begin() -> None:
        os.setsid()  # Ctrl-C is for the first process to handle.
        gc.freeze()  # Its objects stay in shared pages, and its garbage is never finalised here.
        for number in interrupts.STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        ours.close()
        work(theirs)

    process = multiprocessing.get_context("fork").Process(target=begin, daemon=True)
    with theirs, warnings.catch_warnings(), interrupts.held:
        # Python warns of any thread, even of an allocator's, which is ready for a fork.
        warnings.simplefilter("ignore", DeprecationWarning)
        process.start()

    def end() -> int | None:
        process.kill()
        process.join()
        return process.exitcode

    return ours, end
