"""Every member in this process, answering one task at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from alphatune.errors import AlphatuneError, InputError, RunError
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member.member import Member, MemberDirectory
from alphatune.member.sold_rows import Holdings
from alphatune.protocol.federation import Reply, Task
from alphatune.records import files
from alphatune.terms import MemberConfig
from alphatune.terms.offer import Offer


def open_members(
    configs: Mapping[str, MemberConfig],
    builder: ModelBuilder,
    continued: Collection[str] = (),
    secrets: Mapping[str, bytes] | None = None,
    read: Mapping[str, Holdings] | None = None,
) -> dict[str, Member]:
    """Read everyone's data that is not already `read`, and report everyone's problems together."""
    members, problems = {}, list[str]()
    for name, config in configs.items():
        secret, holdings = (secrets or {}).get(name), (read or {}).get(name)
        try:
            members[name] = Member(name, config, builder, name in continued, secret, holdings=holdings)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return members


@dataclass
class LocalFederation:
    members: Mapping[str, Member]
    folder: Path
    """The run directory, in which each member has a folder."""
    offers: Mapping[str, Offer] = field(default_factory=dict)

    def turn_to(self, folder: Path, offers: Mapping[str, Offer]) -> None:
        """Serve another run with the same members."""
        self.folder, self.offers = folder.absolute(), offers

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        for name, group in groupby(tasks, key=lambda task: task.key.member):
            own, home = list(group), MemberDirectory(files.home_of(self.folder, name), self.offers.get(name))
            try:
                yield from self.members[name].replies(own, home)
            except (AlphatuneError, OSError):
                raise
            except Exception as error:
                when = f" in round {own[0].key.round}" if own[0].key.round else ""
                cause = f"{type(error).__name__}: {error}"
                raise RunError(
                    f"{name} failed to {own[0].request.kind}{when}, so nobody pays: {cause}"
                ) from error
