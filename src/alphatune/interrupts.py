"""Stopping cleanly on Ctrl-C, on SIGTERM and on SIGHUP, which a closed terminal sends.

Each raises `KeyboardInterrupt`, so that workers are ended and temporary secrets are removed. Libraries drop
that exception or disguise it. Pydantic turns whatever a serialiser's callback raises into a `ValueError`, and
within a union it drops it and tries again. Python drops what a fork's hooks raise. So those moments put an
interrupt off. One that is lost elsewhere is raised again after the next such moment, of which every round has
many.
"""

import signal
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager
from pathlib import Path

STOP_SIGNALS = tuple(number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP"))


class _Hold(threading.local, ContextDecorator):
    depth = 0
    received: int | None = None
    """The signal that has asked the work to stop, if one has."""

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
        if self.received and not self.depth and sys.exception() is None:  # Cleaning up is left to finish.
            raise KeyboardInterrupt


held = _Hold()
"""A short block or function that a signal does not interrupt until it ends."""


def _interrupt(number: int, frame: object) -> None:
    """Only Ctrl-C interrupts twice. A closed terminal sends SIGHUP again while the first is dealt with."""
    is_repeated = held.received is not None and number != signal.SIGINT
    if number != signal.SIGINT or not held.received:
        held.received = number
    if not (held.depth or is_repeated):
        raise KeyboardInterrupt


@contextmanager
def watched() -> Iterator[None]:
    """Run a block that cleans up on each of the `STOP_SIGNALS` that the program neither handles nor ignores.

    The signal then has its usual effect: Ctrl-C raises `KeyboardInterrupt`, and the others end the process.
    Changing a handler costs as much as writing a small message, so `held` does not do it each time.
    """
    defaults = signal.default_int_handler, signal.SIG_DFL
    with _handling([number for number in STOP_SIGNALS if signal.getsignal(number) in defaults]):
        yield


@contextmanager
def as_command() -> Iterator[None]:
    """Run a block that ends in `KeyboardInterrupt` on each of the `STOP_SIGNALS` that is not ignored."""
    with _handling([n for n in STOP_SIGNALS if signal.getsignal(n) is not signal.SIG_IGN], passes_on=False):
        yield


@contextmanager
def _handling(numbers: Collection[signal.Signals], passes_on: bool = True) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in numbers if is_main}
    try:
        for number in before:
            signal.signal(number, _interrupt)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        received = held.received
        if before:  # Otherwise an outer block is still to clean up.
            held.received = None
        if passes_on and received and before.get(signal.Signals(received)) is signal.SIG_DFL:
            signal.raise_signal(received)
        if received and not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt


@contextmanager
def temporary_folder(prefix: str | None = None, parent: Path | None = None) -> Iterator[Path]:
    """Make a folder for secrets. None of the `STOP_SIGNALS` leaves it behind, or cuts its removal short."""
    with watched(), ExitStack() as stack:
        with held:
            folder = tempfile.TemporaryDirectory(prefix=prefix, dir=parent)
            stack.callback(held(folder.cleanup))
        yield Path(folder.name)
