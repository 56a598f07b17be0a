"""How a node is doing. The node keeps a file of it, from which the console and `member status` read."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import filelock
from pydantic import AwareDatetime

from alphatune.consortium.bulletin import Bulletin
from alphatune.consortium.status import is_held
from alphatune.errors import AlphatuneError
from alphatune.frozen import Frozen
from alphatune.records import files
from alphatune.schema import Profile
from alphatune.terms import MemberConfig

_FILE, _LOCK = ".node.json", ".node.lock"
_MOST_MESSAGES = 20


class Message(Frozen):
    time: AwareDatetime
    text: str


class NodeStatus(Frozen):
    format: Literal[1] = 1
    profile: Profile | None = None
    """The description of its data that the node has ready for the operator."""
    warnings: tuple[str, ...] = ()
    """What the check of its data found."""
    private: tuple[str, ...] = ()
    baseline: tuple[str, ...] = ()
    """The columns that the member keeps to itself, which the profile does not name."""
    messages: tuple[Message, ...] = ()
    """The last things that went wrong with its connection or its tasks, or came right again."""
    bulletin: Bulletin | None = None
    heard_at: AwareDatetime | None = None
    """When the operator sent that bulletin, by this machine's clock."""
    stopped_by: str | None = None
    """The error that ended the node."""


class Reporter:
    """Any of the node's threads may report. Nothing is written until the directory is known to be its own."""

    def __init__(self, out: Path) -> None:
        self._out, self._status, self._lock, self._is_writing = out, NodeStatus(), threading.RLock(), False

    def checked(self, profile: Profile, warnings: Iterable[str], config: MemberConfig) -> None:
        own = {"private": config.private, "baseline": tuple(config.baseline_columns.values())}
        self._change(profile=profile, warnings=tuple(warnings), **own)

    def said(self, text: str) -> None:
        with self._lock:
            messages = (*self._status.messages, Message(time=datetime.now(UTC), text=text))
            self._change(messages=messages[-_MOST_MESSAGES:])

    def heard(self, bulletin: Bulletin) -> None:
        self._change(bulletin=bulletin, heard_at=datetime.now(UTC))

    @contextmanager
    def running(self) -> Iterator[None]:
        with filelock.FileLock(self._out / _LOCK, mode=0o600):
            self._is_writing = True
            try:
                self._change()
                yield
            except AlphatuneError as error:
                self._change(stopped_by=str(error))
                raise
            finally:
                self._is_writing = False

    def _change(self, **changes: object) -> None:
        with self._lock, suppress(OSError):  # A full disk is reported by the node's own next write.
            self._status = self._status.model_copy(update=changes)
            if self._is_writing:
                files.write_atomically(self._out / _FILE, self._status.model_dump_json())


def read(out: Path) -> NodeStatus:
    """The file is only news, which the node writes afresh, so one that cannot be read counts as none."""
    try:
        return NodeStatus.model_validate_json((out / _FILE).read_bytes())
    except (OSError, ValueError):
        return NodeStatus()


def is_running(out: Path) -> bool:
    return (out / _LOCK).exists() and is_held(out / _LOCK, 0)
