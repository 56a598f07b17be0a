"""Putting Ctrl-C off for the moments in which it would be lost.

Pydantic turns whatever a serialiser's callback raises into a `ValueError`, and within a union it drops it and
tries again. Python drops what a fork's hooks raise. The run would go on, or would blame a member.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager


class _Hold(threading.local, ContextDecorator):
    depth = 0
    is_pending = False

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
        if self.is_pending:
            interrupt()


held = _Hold()
"""A short block or function at whose end an `interrupt` takes effect."""


def interrupt(*_: object) -> None:
    """A signal handler that raises `KeyboardInterrupt` as soon as nothing is `held`."""
    held.is_pending = held.depth > 0
    if not held.is_pending:
        raise KeyboardInterrupt


@contextmanager
def watched() -> Iterator[None]:
    """Let `interrupt` handle Ctrl-C meanwhile, unless the program has a handler of its own.

    Changing a handler costs as much as writing a small message, so `held` does not do it each time.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
