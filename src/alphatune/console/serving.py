"""Running the console's server beside a node, after it, or by itself."""

import asyncio
import logging
import math
import socket
import threading
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import filelock
from aiohttp import web

from alphatune.console import address
from alphatune.console.site import Site
from alphatune.consortium import decisions
from alphatune.errors import RunError

_LOCK = ".console.lock"
_TICK_SECONDS = 0.25

_SILENT = logging.Logger("alphatune.console", logging.CRITICAL + 1)
"""The server's own complaints quote the request, which holds the secret."""


class Console(AbstractContextManager["Console"]):
    """One process at a time serves a directory. Any other gives the same address, and stands by."""

    def __init__(self, out: Path) -> None:
        self._out = out.absolute()
        self._lock = filelock.FileLock(self._out / _LOCK, mode=0o600, thread_local=False)
        self._site: Site | None = None
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()

    def start(self, *, anew: bool = False) -> str:
        """Serve until the block ends, and return the address. With `anew` the earlier one stops working."""
        decisions.require_node(self._out)
        listener = self._claim(anew)
        if anew and not listener:
            raise RunError("the console is being served; stop its node or its command, and ask again")
        self._thread = threading.Thread(target=self._run, args=(listener,), name="console", daemon=True)
        self._thread.start()
        if not (stored := address.read(self._out)):
            raise RunError(f"another process is starting the console of {self._out}; ask again")
        return stored.url

    @property
    def is_serving(self) -> bool:
        return self._site is not None

    @property
    def is_used(self) -> bool:
        """Whether this process serves the console, and somebody has opened it in this market."""
        return bool(self._site and self._site.address.is_used)

    def stay(self, idle_seconds: float = math.inf) -> None:
        """Wait until the member closes the console, or until none of its pages has been open for so long."""
        if site := self._site:
            site.may_close = True
            while not site.is_closed and time.monotonic() - site.last_visit < idle_seconds:
                time.sleep(_TICK_SECONDS)

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()
        self._lock.release()

    def _claim(self, anew: bool = False) -> socket.socket | None:
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            return None
        try:
            if anew:
                address.forget(self._out)
            stored, listener = address.listen(self._out)
        except OSError:
            self._lock.release()
            raise
        self._site = Site(self._out, stored)
        return listener

    def _run(self, listener: socket.socket | None) -> None:
        while not (listener or self._stop.wait(4 * _TICK_SECONDS)):
            with suppress(OSError):
                listener = self._claim()
        if listener and self._site:
            with listener:
                asyncio.run(self._serve(self._site, listener))

    async def _serve(self, site: Site, listener: socket.socket) -> None:
        runner = web.AppRunner(site.application(), access_log=None, logger=_SILENT, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            await asyncio.to_thread(self._stop.wait)
        finally:
            await runner.cleanup()
