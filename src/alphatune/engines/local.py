"""Every member in this process, answering one task at a time."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from alphatune.errors import AlphatuneError, InputError, RunError
from alphatune.member.node import Member
from alphatune.member.workshop import Workshop
from alphatune.protocol.federation import Reply, Task
from alphatune.records import files
from alphatune.terms import Seat


def open_members(seats: Mapping[str, Seat], workshop: Workshop) -> dict[str, Member]:
    """Read everyone's data, and report everyone's problems together."""
    members, problems = {}, list[str]()
    for name, seat in seats.items():
        try:
            members[name] = Member(name, seat, workshop)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return members


def answer(member: Member, task: Task, folder: Path) -> Reply:
    try:
        return member.reply(task, folder / files.MEMBERS / files.slug(member.name))
    except (AlphatuneError, OSError):
        raise
    except Exception as error:
        when = f" in round {task.key.round}" if task.key.round else ""
        cause = f"{type(error).__name__}: {error}"
        raise RunError(f"{member.name} failed to {task.request.kind}{when}, so nobody pays: {cause}") from error


class LocalFederation:
    def __init__(self, members: Mapping[str, Member], folder: Path) -> None:
        self._members, self._folder = members, folder

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        return (answer(self._members[task.key.member], task, self._folder) for task in tasks)
