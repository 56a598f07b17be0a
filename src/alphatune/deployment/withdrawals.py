"""The replies of a member that has withdrawn, kept by the operator so that the member need not stay.

The ledger records a withdrawal only together with everyone else's commitment, which may take days, and an
operator that restarts asks every member to agree the schema again.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from alphatune.frozen import Frozen
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.protocol.messages import Commit, Commitment
from alphatune.records import files, phases

_FOLDER = ".withdrawn"


class _Kept(Frozen):
    replies: dict[str, Reply] = Field(default_factory=dict)
    """By the digest of the request."""


class Withdrawal:
    def __init__(self, run: Path, member: str) -> None:
        self._path, self._replies = run / _FOLDER / files.slug(member), dict[str, Reply]()
        self.is_made = False
        # Without a readable file the member is simply asked again.
        with suppress(OSError, ValueError):
            self._replies, self.is_made = codec.unpack(_Kept, self._path.read_bytes()).replies, True

    @staticmethod
    def concerns(tasks: Sequence[Task]) -> bool:
        return bool(tasks) and {task.key.phase for task in tasks} <= {phases.AGREE.name, phases.COMMIT.name}

    def replies_to(self, tasks: Sequence[Task]) -> list[Reply] | None:
        """What the member answered before it withdrew, or None if it has to be asked."""
        kept = [self._replies.get(codec.digest(task.request)) for task in tasks]
        return [reply for reply in kept if reply] if self.is_made and all(kept) else None

    def note(self, tasks: Sequence[Task], replies: Sequence[Reply]) -> None:
        """Remember these replies, and write all to disk once one of them is a withdrawal."""
        for task, reply in zip(tasks, replies, strict=True):
            self._replies[codec.digest(task.request)] = reply
            if isinstance(task.request, Commit) and _withdraws(reply):
                files.write_atomically(self._path, codec.pack(_Kept(replies=self._replies)))
                self.is_made = True


def _withdraws(reply: Reply) -> bool:
    try:
        return Commitment.model_validate_json(reply.body).withdrawn
    except ValueError:
        return False
