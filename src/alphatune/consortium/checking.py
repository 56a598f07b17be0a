"""A member's check of its own files against the terms, alone. Nothing is sent and nothing is kept."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from alphatune.consortium.contracts import require_portable
from alphatune.coordinator.agreement import agree
from alphatune.coordinator.private_agreement import agree_privately, noise_warnings
from alphatune.errors import InputError
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member.member import Member, MemberDirectory
from alphatune.privacy.lifetime import LifetimeAccount
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Task
from alphatune.records import phases
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.plugins import Plugins


@dataclass(frozen=True)
class OwnCheck:
    disclosure: str
    """The very JSON with which the node will describe its data to the operator."""
    warnings: tuple[str, ...]
    problems: tuple[str, ...]


def check(name: str, terms: Terms, config: MemberConfig, code: Path, node: Path | None = None) -> OwnCheck:
    """Answer the operator's first two requests, with the schema that this member's rows alone would give.

    `node` is the member's directory of keys, which has what its rows have spent and been sold for.
    """
    builder = ModelBuilder(terms, Plugins(code))
    member = Member(name, config, builder, kept=node)
    warnings, problems = list(member.warnings), list[str]()
    if member.private and node:
        try:
            LifetimeAccount(node).require_room(member.private.claim())
        except InputError as error:
            problems += error.problems
    with tempfile.TemporaryDirectory() as scratch:

        def ask(request: m.AnyRequest) -> str:
            task = Task(key=Key(member=name, phase=phases.AGREE.name, round=0, slot=0), request=request)
            return next(member.replies([task], MemberDirectory(Path(scratch)))).body

        disclosure = ask(m.Describe())
        profiles = {name: m.Description.model_validate_json(disclosure).profile}
        try:
            agreement = agree_privately(profiles, terms) if terms.privacy else agree(profiles, terms.task)
        except InputError as error:
            return OwnCheck(disclosure, tuple(warnings), (*problems, *_judged_alone(error, terms)))
        warnings += agreement.warnings
        try:
            spec = require_portable(builder.spec(agreement.schema))
            warnings += [*spec.warnings, *noise_warnings(profiles, terms, sum(spec.sizes))]
            readiness = ask(m.Agree(data_schema=agreement.schema, network=spec.digest))
            problems += m.Readiness.model_validate_json(readiness).problems
            if terms.start_held_by(name):
                spec.start()  # An earlier model that is missing or does not fit is refused now.
        except InputError as error:
            problems += error.problems
    return OwnCheck(disclosure, tuple(dict.fromkeys(warnings)), tuple(problems))


def _judged_alone(error: InputError, terms: Terms) -> Iterator[str]:
    yield from error.problems
    if not terms.task.pinned_schema:
        yield "this was judged on your rows alone, so the other members' classes and values may yet mend it"
