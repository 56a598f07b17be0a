"""What holds from the start of a process's work on a market to its end, and what one step returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from alphatune.coordinator.agreement import agree
from alphatune.coordinator.exchange import Exchange
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.protocol import codec
from alphatune.protocol.federation import Federation
from alphatune.protocol.messages import Agree, Describe
from alphatune.protocol.model import ModelSpec
from alphatune.records.entries import Agreed
from alphatune.records.ledger import Entry, sha256
from alphatune.schema import Profile, Schema
from alphatune.terms import Terms


@dataclass(frozen=True)
class RunContext:
    terms: Terms
    federation: Federation
    profiles: Mapping[str, Profile]
    agreed: Agreed
    spec: ModelSpec
    keys: Mapping[str, str] = field(default_factory=dict)
    """The public keys of members who sign their reports."""

    @property
    def rows(self) -> dict[str, int]:
        """Training rows, which are the reference's weights before they are normalised."""
        return {name: counts.train for name, counts in self.agreed.rows.items()}


@dataclass(frozen=True)
class Step:
    entries: Sequence[Entry]
    state: Frozen | None = None
    outputs: Mapping[str, bytes] = field(default_factory=dict)


def agree_schema(
    terms: Terms, federation: Federation, build_model_spec: Callable[[Schema], ModelSpec]
) -> RunContext:
    """Agree the schema and see that every member can meet the terms. Nothing is trained or written."""
    exchange = Exchange(federation, "agree")
    profiles = {a.member: a.answer.profile for a in exchange.ask_all(terms.members, Describe())}
    agreement = agree(profiles, terms.task)
    spec = build_model_spec(agreement.schema)
    readiness = exchange.ask_all(terms.members, Agree(data_schema=agreement.schema, network=spec.digest))
    if problems := [f"{a.member}: {problem}" for a in readiness for problem in a.answer.problems]:
        raise InputError(*problems)
    agreed = Agreed(
        data_schema=agreement.schema,
        fingerprints={name: profile.fingerprint for name, profile in profiles.items()},
        rows={name: profile.rows for name, profile in profiles.items()},
        network=spec.digest,
        initial=sha256(codec.pack(spec.initial)),
        warnings=(*agreement.warnings, *spec.warnings),
    )
    return RunContext(terms, federation, profiles, agreed, spec)
