"""Tasks, replies, and the one method that an engine provides."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, Protocol

from pydantic import Field

from alphatune.errors import RunError
from alphatune.frozen import Frozen
from alphatune.protocol import codec
from alphatune.protocol.codec import Array
from alphatune.protocol.messages import AnyRequest, Digest

BATCH_BYTES = 64 * 2**20
"""What an engine sends one member at a time, unless a single task is larger."""


class Key(Frozen):
    member: str
    phase: str
    """A name in `records.phases`."""
    round: int
    slot: int
    """The task's index among this member's tasks. It does not identify the model."""


class Task(Frozen):
    """Repeatable: asking again gives the same answer."""

    key: Key
    request: AnyRequest


class Signature(Frozen):
    """A deployed member's signature on an answer that is meant for the ledger."""

    asked: Digest
    """The digest of the request."""
    salt: Digest
    """For the seal, if the ledger keeps the answer sealed."""
    value: str


class Reply(Frozen):
    key: Key
    body: str
    """The answer as JSON. The ledger keeps these very bytes."""
    arrays: dict[str, Array] = Field(default_factory=dict)
    signature: Signature | None = None
    task_signature: str | None = None
    """A deployed member's signature on the request and the whole answer; see `records.transcripts`."""


def size(task: Task) -> int:
    return sum(array.nbytes for array in codec.encode(task)[1].values())


def batches(tasks: Sequence[Task]) -> list[list[Task]]:
    """The tasks in order, in batches that are each within `BATCH_BYTES` unless it is a single task."""
    batched: list[list[Task]] = []
    room, by_request = 0, {id(task.request): task for task in tasks}  # Many members are sent one request.
    sizes = {request: size(task) for request, task in by_request.items()}
    for task in tasks:
        needed = sizes[id(task.request)]
        if not batched or needed > room:
            batched.append([])
            room = BATCH_BYTES
        batched[-1].append(task)
        room -= needed
    return batched


class BadReply(RunError):
    def __init__(self, sender: str, fault: object) -> None:
        super().__init__(sender, fault)

    def __str__(self) -> str:
        return "the reply of {} was refused: {}".format(*self.args)


class Withheld(RunError):
    """A member has refused to open its offer."""


Cause = Literal["away", "late", "no-offer", "not-opened", "revoked"]


class Silence(Frozen):
    """Why a member is given up, and for how many seconds it was awaited."""

    cause: Cause
    waited: Annotated[float, Field(ge=0, le=1e10)] = 0.0


class MembersAbsent(RunError):
    """Some members are given up. The coordinator records that, and takes the step again without them."""

    def __init__(self, members: Mapping[str, Silence]) -> None:
        super().__init__(members)
        self.members = members

    def __str__(self) -> str:
        return f"no answer came from {', '.join(self.members)}"


class Federation(Protocol):
    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        """Yield one reply for each task, in their order, or raise a RunError such as `MembersAbsent`."""
        ...
