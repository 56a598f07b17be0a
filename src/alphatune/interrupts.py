"""Seeing to it that Ctrl-C stops the work, although libraries drop a `KeyboardInterrupt` or disguise it.

Pydantic turns whatever a serialiser's callback raises into a `ValueError`, and within a union it drops it and
tries again. Python drops what a fork's hooks raise. So those moments put an interrupt off. One that is lost
elsewhere is raised again after the next such moment, of which every round has many.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager


class _Hold(threading.local, ContextDecorator):
    depth = 0
    is_interrupted = False

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
        if self.is_interrupted and sys.exception() is None:  # Cleaning up is left to finish.
            interrupt()


held = _Hold()
"""A short block or function at whose end an `interrupt` takes effect."""


def interrupt(*_: object) -> None:
    """A signal handler for use within `watched`. It raises `KeyboardInterrupt` once nothing is `held`."""
    held.is_interrupted = True
    if not held.depth:
        raise KeyboardInterrupt


@contextmanager
def watched() -> Iterator[None]:
    """A block that ends in `KeyboardInterrupt` after Ctrl-C, unless the program has a handler of its own.

    Changing a handler costs as much as writing a small message, so `held` does not do it each time.
    """
    is_main = threading.current_thread() is threading.main_thread()
    takes_over = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if takes_over:
            signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        if takes_over:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        was_interrupted, held.is_interrupted = held.is_interrupted, False
        if was_interrupted and not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt
