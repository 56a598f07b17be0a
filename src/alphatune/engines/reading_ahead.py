"""Reading members' files on the other cores, while this process loads torch.

Each process takes the next member that nobody has taken. A member that cannot be read here, for whatever
reason, is left out of the result. It is then read in the usual way, which says what is wrong.
"""

import logging
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import takewhile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, Self

from alphatune.engines.forks import can_fork, default_processes, fork
from alphatune.member.sold_rows import Holdings, open_holdings
from alphatune.tasks import KINDS
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.member_config import SOURCES

_MOST_BYTES = 2**25
"""Larger files are read one at a time, since reading takes many times their size in memory."""
_TICKET_BYTES = 2
_LOG = logging.getLogger("alphatune")


class _Read(NamedTuple):
    holdings: Holdings
    logged: list[logging.LogRecord]


class ReadingAhead(ExitStack):
    """The readers start on entry, and are gone on leaving. `processes` counts this one."""

    def __init__(
        self, configs: Mapping[str, MemberConfig], terms: Terms, folder: Path, processes: int | None
    ) -> None:
        super().__init__()
        self._configs, self._terms, self._folder = configs, terms, folder
        sizes = {name: size for name, config in configs.items() if (size := _size(config))}
        self._names = sorted(sizes, key=sizes.__getitem__, reverse=True)
        needs_torch = terms.privacy or terms.task.encoder or KINDS[terms.task.kind].has_base_model
        # OpenMP may hang in a fork of a process that has used torch.
        is_possible = not needs_torch and "torch" not in sys.modules and can_fork()
        self._wanted = min((processes or default_processes()) - 1, len(sizes)) if is_possible else 0
        self._readers: list[Connection] = []

    def __enter__(self) -> Self:
        try:
            with suppress(OSError):
                self._start()
        except BaseException:
            self.close()
            raise
        return self

    def finish(self) -> dict[str, Holdings]:
        """Help with the members that are left, and return all that were read."""
        found = list(self._read_what_is_left()) if self._readers else []
        for reader in self._readers:
            with suppress(EOFError, OSError):
                while True:
                    found.append(reader.recv())
        by_name = {each.holdings.name: each for each in found}
        for name in filter(by_name.__contains__, self._configs):
            for record in by_name[name].logged:
                _LOG.handle(record)
        return {name: each.holdings for name, each in by_name.items()}

    def _start(self) -> None:
        if not self._wanted:
            return
        # Whoever reads a member's number from this pipe has taken that member.
        self._tickets, writing = os.pipe()
        self.callback(os.close, self._tickets)
        with os.fdopen(writing, "wb") as pipe:
            pipe.writelines(number.to_bytes(_TICKET_BYTES) for number in range(len(self._names)))
        for _ in range(self._wanted):
            connection, end = fork(partial(self._serve, os.getpid()))
            self.callback(end)
            self._readers.append(self.enter_context(connection))

    def _serve(self, parent: int, connection: Connection) -> None:
        """Nothing is sent until all is read, since the first process is too busy to receive it."""
        with suppress(Exception):
            wanted = takewhile(lambda _: os.getppid() == parent, self._read_what_is_left())
            packed = [pickle.dumps(each, pickle.HIGHEST_PROTOCOL) for each in wanted]
            while packed:
                connection.send_bytes(packed.pop())

    def _read_what_is_left(self) -> Iterator[_Read]:
        while ticket := os.read(self._tickets, _TICKET_BYTES):
            name = self._names[int.from_bytes(ticket)]
            try:
                with _held_back() as logged:
                    holdings = open_holdings(name, self._configs[name], self._terms, self._folder)
            except Exception:
                continue
            yield _Read(holdings, logged)


@contextmanager
def _held_back() -> Iterator[list[logging.LogRecord]]:
    """Collect what is logged, so that the first process can log it once and in the members' order."""
    logged: list[logging.LogRecord] = []

    def keep(record: logging.LogRecord) -> bool:
        logged.append(record)
        return False

    _LOG.addFilter(keep)
    try:
        yield logged
    finally:
        _LOG.removeFilter(keep)


def _size(config: MemberConfig) -> int | None:
    """The bytes in the member's sources, if they are all plain files and small enough."""
    sources = [source for key in SOURCES if (source := getattr(config, key)) is not None]
    with suppress(OSError):
        if all(isinstance(source, Path) and source.is_file() for source in sources):
            size: int = sum(source.stat().st_size for source in sources)
            return size if size <= _MOST_BYTES else None
    return None
