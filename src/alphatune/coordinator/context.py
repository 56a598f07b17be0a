"""What stays the same while a process runs a market, and what one step of the market returns."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from alphatune.coordinator.agreement import Agreement, agree
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.private_agreement import agree_privately, noise_warnings
from alphatune.errors import InputError, RunError, VerificationError
from alphatune.frozen import Frozen
from alphatune.mechanism.overlap import Overlap, overlap_of, sections_to_narrow
from alphatune.methods import appraisal_binding, workloads_of
from alphatune.methods.workload import Workloads
from alphatune.protocol import codec
from alphatune.protocol.federation import Federation, MembersAbsent, Silence
from alphatune.protocol.messages import Agree, Describe, Readiness
from alphatune.protocol.model import ModelSpec
from alphatune.records import phases
from alphatune.records.entries import Agreed
from alphatune.records.files import sha256
from alphatune.records.formats import require_latest
from alphatune.records.ledger import Entry
from alphatune.records.state import LedgerState, Recorded
from alphatune.schema import Profile, RowCounts, Schema
from alphatune.terms import Terms
from alphatune.terms.difference import differences
from alphatune.terms.plugins import Plugins
from alphatune.wording import listed

_NOTICEABLE = 0.8
"""A member is told when less than this share of its rows count."""
_NO_ROWS = RowCounts(train=0, validation=0, test=0)


@dataclass(frozen=True)
class RunContext:
    terms: Terms
    federation: Federation
    profiles: Mapping[str, Profile]
    agreed: Agreed
    spec: ModelSpec
    workloads: Workloads
    keys: Mapping[str, str] = field(default_factory=dict)
    """The public keys of members who sign their reports."""
    untrained_loss: Mapping[str, float] = field(default_factory=dict)
    """Each member's loss before training; see `coordinator.divergence`."""
    owner_warnings: tuple[str, ...] = ()
    """Warnings about the rows of members on this machine. They quote cells, and are never recorded."""
    is_trial: bool = False
    """Whether the bids are only being tried, as in a sweep, so that nothing will be owed."""
    missed: Mapping[str, Silence] = field(default_factory=dict)
    """The members who were absent when this process agreed the schema."""
    may_ask_gradients: bool = True
    """It is false in a private round that is taken again."""

    def among(self, members: tuple[str, ...]) -> "RunContext":
        """The context of an appraisal that only these members are left in."""
        if members == self.terms.members:
            return self
        terms = self.terms.model_copy(update={"members": members})
        return replace(self, terms=terms, workloads=self.workloads.among(members))

    @cached_property
    def rows(self) -> dict[str, int]:
        """The training rows, which are the reference's weights before they are normalised."""
        return {name: self.agreed.rows[name].train for name in self.terms.members}

    @cached_property
    def rows_for_sale(self) -> dict[str, int]:
        """The rows on which the pilots train, which are the new ones if any and without privacy."""
        new = {name: self.agreed.new_rows.get(name, count) for name, count in self.rows.items()}
        return new if any(new.values()) and not self.terms.privacy else self.rows


@dataclass(frozen=True)
class Step:
    entries: Sequence[Entry]
    state: Frozen | None = None
    """What the checkpoint keeps for the next step."""
    outputs: Mapping[str, bytes] = field(default_factory=dict)
    """Files for the run directory, by name."""


@dataclass(frozen=True)
class Cost:
    """What a method will take, worked out before any training."""

    runs: float
    """Training, in reference runs."""
    models_moved: float
    """Models' worth of traffic, both ways and over all members."""
    models_held: float
    """Models' worth of memory at the coordinator."""
    models_sent: float
    """How many different models are sent, which `audit.keep = "requests"` stores."""
    models_returned: float
    """Models' worth of answers, which `audit.keep = "all"` stores too."""
    models_spared: float = 0
    """The part of `models_moved` that members already hold or can work out; see `protocol.abridging`."""


def agree_schema(
    terms: Terms,
    federation: Federation,
    build_model_spec: Callable[[Schema], ModelSpec],
    plugins: Plugins,
    earlier: Recorded | None = None,
    gone: Collection[str] = (),
) -> RunContext:
    """Agree the schema and see that every member can meet the terms. Nothing is trained or written.

    A run that is continued keeps the schema in its `earlier` records, whatever this release would agree.
    Those who are `gone` from it are not asked. If others turn out to be absent, the rest agree without them.
    """
    workloads, missed = workloads_of(terms, plugins), dict[str, Silence]()
    rows = earlier.agreed.rows if earlier and earlier.agreed else {}
    asked = [name for name in terms.members if name not in gone and rows.get(name) != _NO_ROWS]
    while True:
        members = [name for name in asked if name not in missed]
        if not members and not (earlier and earlier.agreed):
            raise RunError("every member is absent, so the market cannot open")
        try:
            context = _agree(terms, federation, members, build_model_spec, workloads, earlier)
        except MembersAbsent as absent:
            missed |= absent.members
        else:
            return replace(context, missed=missed)


def _agree(
    terms: Terms,
    federation: Federation,
    members: Sequence[str],
    build_model_spec: Callable[[Schema], ModelSpec],
    workloads: Workloads,
    earlier: Recorded | None,
) -> RunContext:
    exchange = Exchange(federation, phases.AGREE)
    dealer = None if terms.members[0] in members else min(members, default=None)
    described = {a.member: a.answer for a in exchange.ask_all(members, Describe(dealer=dealer))}
    profiles = {name: answer.profile for name, answer in described.items()}
    fingerprints = {name: profile.fingerprint for name, profile in profiles.items()}
    kept = _still_holding(earlier, terms, fingerprints)
    if kept:
        agreement = Agreement(kept.data_schema, kept.warnings)
    else:
        agreement = agree_privately(profiles, terms) if terms.privacy else agree(profiles, terms.task)
    spec = build_model_spec(agreement.schema)
    spec.start()  # An earlier model that is missing or does not fit is refused now.
    request = Agree(data_schema=agreement.schema, network=spec.digest, dealer=dealer)
    sealed = described[members[0]].sealed_keys if members else {}

    def ask(names: Iterable[str], narrowed: Mapping[str, tuple[int, ...]]) -> dict[str, Readiness]:
        own = {n: {"sealed_key": sealed.get(n, ""), "narrowed": narrowed.get(n, ())} for n in names}
        requests = {name: {None: request.model_copy(update=keys)} for name, keys in own.items()}
        answers = {answered.member: answered.answer for _, answered in exchange.ask(requests)}
        if problems := [f"{name}: {each}" for name, answer in answers.items() for each in answer.problems]:
            raise InputError(*problems)
        return answers

    readiness = ask(members, kept.narrowed if kept else {})
    listings = {name: answer.rows for name, answer in readiness.items() if answer.rows}
    narrowed = kept.narrowed if kept else sections_to_narrow(listings)
    if narrowed and not kept:
        readiness |= ask(narrowed, narrowed)
    used = {name: readiness[name].narrowed or profile for name, profile in profiles.items()}
    warnings = [*agreement.warnings, *spec.warnings, *noise_warnings(profiles, terms, sum(spec.sizes))]
    shared = overlap_of(listings)
    unasked = _brought_by([name for name in terms.members if name not in profiles], earlier)
    brought = unasked | {name: _Brought(p.fingerprint, p.rows, p.new_rows) for name, p in used.items()}
    agreed = Agreed(
        data_schema=agreement.schema,
        fingerprints={name: brought[name].fingerprint for name in terms.members},
        rows={name: brought[name].rows for name in terms.members},
        network=spec.digest,
        initial=sha256(codec.pack(spec.initial)),
        warnings=tuple(
            dict.fromkeys([*warnings, *_overlap_warnings(shared), *_narrowing_warnings(profiles, used)])
        ),
        overlap=shared,
        new_rows={name: count for name in terms.members if (count := brought[name].new_rows) is not None},
        narrowed=narrowed,
    )
    losses = {name: loss for name, each in readiness.items() if (loss := each.untrained_loss) is not None}
    return RunContext(terms, federation, profiles, agreed, spec, workloads, untrained_loss=losses)


class _Brought(NamedTuple):
    fingerprint: str
    rows: RowCounts
    new_rows: int | None


def _brought_by(unasked: Sequence[str], earlier: Recorded | None) -> dict[str, _Brought]:
    """What the records say that these members brought, which is nothing if they never connected."""
    agreed = earlier.agreed if earlier else None
    return {
        name: _Brought(agreed.fingerprints[name], agreed.rows[name], agreed.new_rows.get(name))
        if agreed and name in agreed.rows
        else _Brought("", _NO_ROWS, None)
        for name in unasked
    }


def _overlap_warnings(shared: Overlap) -> list[str]:
    return [
        f"member {name}: others hold some of its rows too, and do not pay it for those: "
        f"{listed(f'{share:.0%} at {holder}' for holder, share in holders.items())}."
        for name, holders in shared.items()
        if 1 - max(holders.values()) < _NOTICEABLE
    ]


def _narrowing_warnings(described: Mapping[str, Profile], used: Mapping[str, Profile]) -> Iterator[str]:
    for name, profile in described.items():
        had, has = dict(profile.rows), dict(used[name].rows)
        if fewer := [
            f"{has[split]:,} of its {had[split]:,} {split} rows" for split in had if has[split] != had[split]
        ]:
            yield (
                f"member {name}: it uses {listed(fewer)}, so that no member is scored on rows that another "
                "holds too and trains on."
            )


def _still_holding(earlier: Recorded | None, terms: Terms, fingerprints: Mapping[str, str]) -> Agreed | None:
    """The earlier agreement, unless the task or the data has changed, which `require_match` names."""
    if earlier and earlier.terms and earlier.agreed:
        is_same = (
            earlier.terms.task == terms.task and fingerprints.items() <= earlier.agreed.fingerprints.items()
        )
        return earlier.agreed if is_same else None
    return None


def _data_of(agreed: Agreed, name: str) -> tuple[str, int | None]:
    return agreed.fingerprints[name], agreed.new_rows.get(name)


def require_match(context: RunContext, state: LedgerState, where: str, *, whole_terms: bool) -> None:
    """Refuse records that were made with other data, or with terms that differ where they must not."""
    if not state.head.lines:
        return
    require_latest(where, state)
    if not state.recorded.agreed:
        raise VerificationError(f"the ledger of {where} ends before its schema; run into a new directory")
    was, now = (
        terms.model_dump(mode="json") if whole_terms else appraisal_binding(terms)
        for terms in (state.terms, context.terms)
    )
    changes = [f"{key} was {old} and is now {new}" for key, old, new in differences(was, now)]
    theirs, ours = state.agreed, context.agreed
    if not changes and theirs.data_schema.encoder != ours.data_schema.encoder:
        changes = ["the files of task.encoder have changed"]
    if not changes:
        changed = [name for name in ours.rows if _data_of(theirs, name) != _data_of(ours, name)]
        changes = [f"the data of {name} has changed" for name in changed]
    if not changes and state.keys != context.keys:
        changes = ["the members' keys differ; a market runs wholly on one machine or wholly deployed"]
    if not changes and (theirs.data_schema, theirs.network, theirs.initial) != (
        ours.data_schema,
        ours.network,
        ours.initial,
    ):
        changes = ["the schema, the network or its initial weights have changed"]
    if changes:
        raise InputError(
            *(f"{where} was made for another market: {change}" for change in changes),
            "undo that change, or start afresh in a new directory",
        )
