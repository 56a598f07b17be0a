"""A market whose members are all on this machine: their data is read once, and serves any number of runs.

The members' privacy accounts are kept in the run directory too, and move with a reused appraisal.
"""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from alphatune import interrupts
from alphatune.api.market import Market, resolved
from alphatune.api.result import Preview, Result, preview_of, result_of
from alphatune.coordinator import loop
from alphatune.coordinator.context import RunContext, agree_schema, require_match
from alphatune.coordinator.plan import plan
from alphatune.errors import InputError
from alphatune.learners.network.memory import require_room_for_terms
from alphatune.mechanism.rules import Settle
from alphatune.protocol.federation import Federation
from alphatune.records import archive, files, phases
from alphatune.records.clearing import custom_rule
from alphatune.records.intent import hold_to_intent
from alphatune.records.privacy_advice import cost_of_new_run, warning_of_new_run
from alphatune.records.shared_models import read_model, require_models, way_to_restore
from alphatune.records.state import LedgerState, Recorded
from alphatune.records.store import open_store, read_agreement, read_state, require_continuable
from alphatune.report.display import Display
from alphatune.report.publishing import publish, publish_previews
from alphatune.terms import Terms
from alphatune.terms.offer import Offer

if TYPE_CHECKING:
    from alphatune.engines.local import LocalFederation
    from alphatune.member.member import Member


@dataclass(frozen=True)
class LocalRun:
    market: Market
    engine: "LocalFederation"
    context: RunContext
    rule: Settle | None
    """The function of a custom payment rule."""
    busy_seconds: float
    """How long the members took to read and try their data."""

    def through(self, wrap: Callable[[Federation], Federation]) -> "LocalRun":
        """The same run with every task and reply passing through `wrap`, to watch it or stage a cheat."""
        return replace(self, context=replace(self.context, federation=wrap(self.context.federation)))

    def appraise(self, folder: Path, display: Display) -> Preview:
        self.engine.turn_to(folder, {})
        with open_store(folder, self.rule) as store:
            require_match(self.context, store.state, str(folder), whole_terms=True)
            require_models(folder, store.state)
            open_accounts(self.engine.members, folder)
            _require_accounts(self.engine.members, folder, store.state)
            display.plan(plan(self.context), phases.between(phases.OPEN, phases.OFFER))
            loop.run(self.context, store, display.advance, before=phases.OFFER)
            publish_previews(folder, store.state)
            return preview_of(folder, store.state, self.market)

    def run(self, folder: Path, offers: Mapping[str, Offer], source: Path | None, display: Display) -> Result:
        """`source` is the directory of an appraisal to reuse."""
        self.engine.turn_to(folder, offers)
        lines = _reusable_lines(self.context, source) if source else 0
        with open_store(folder, self.rule) as store:
            state = store.state
            require_match(self.context, state, str(folder), whole_terms=bool(state.market))
            hold_to_intent(folder, state, self.context.terms, offers)
            require_models(folder, state)
            display.plan(
                plan(self.context), phases.between(phases.OFFER if source or state.appraised else phases.OPEN)
            )
            open_accounts(self.engine.members, folder, None if state.head.lines else source)
            if source and not state.head.lines:
                _copy_own_models(source, folder)
                archive.share_appraisal(source, folder, lines)
                store.adopt_appraisal(source, lines)
            _require_accounts(self.engine.members, folder, state)
            loop.run(self.context, store, display.advance)
            publish(folder, state, result := result_of(folder, state, self.market))
            return result


@contextmanager
def open_local(market: Market, workers: int | None = 1, *continued: Path | None) -> Iterator[LocalRun]:
    """Like `open_agreed`, but the members are then shared out among the `workers`."""
    with open_agreed(market, workers, *continued) as local:
        from alphatune.engines.pool import Pool

        configs, plugins = resolved(market).configs, resolved(market).plugins
        with Pool(local.engine, local.context, configs, plugins, workers, local.busy_seconds) as pool:
            yield replace(local, context=replace(local.context, federation=pool))


@contextmanager
def open_agreed(market: Market, workers: int | None, *continued: Path | None) -> Iterator[LocalRun]:
    """Read the data and agree the schema, unless one of the `continued` directories records it."""
    with (
        interrupts.watched(),
        warning_of_new_run(market.terms, partial(_has_accounts, continued), local=True),
    ):
        yield _open_members(market, workers, continued)


def _open_members(market: Market, workers: int | None, continued: Sequence[Path | None]) -> LocalRun:
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; give 1 or more, or leave it out")
    require_room_for_terms(market.terms, resolved(market).plugins)
    terms, configs, plugins = market.terms, resolved(market).configs, resolved(market).plugins
    for folder in filter(None, continued):
        require_continuable(folder)
    earlier = next(filter(None, map(read_agreement, filter(None, continued))), None)
    from alphatune.engines.reading_ahead import ReadingAhead

    with ReadingAhead(configs, terms, plugins.folder, workers) as reading:
        from alphatune.engines.local import LocalFederation, open_members
        from alphatune.learners.network.builder import ModelBuilder

        rule, builder = custom_rule(terms, plugins), ModelBuilder(terms, plugins)
        secrets, began = kept_secrets(terms, continued, earlier), time.perf_counter()
        read = reading.finish()
    # Agreeing writes nothing, so the members need no directory yet.
    members = open_members(
        configs, builder, earlier.agreed.rows if earlier and earlier.agreed else (), secrets, read
    )
    engine = LocalFederation(members, Path())
    context = agree_schema(terms, engine, builder.operator_spec, plugins, earlier)
    context = replace(
        context, owner_warnings=tuple(w for member in members.values() for w in member.warnings)
    )
    return LocalRun(market, engine, context, rule, time.perf_counter() - began)


def _has_accounts(folders: Sequence[Path | None]) -> bool:
    return any(any(folder.glob(f"{files.MEMBERS}/*/{files.PRIVACY}")) for folder in folders if folder)


def _reusable_lines(context: RunContext, source: Path) -> int:
    state = read_state(source)
    if not state.appraised:
        raise InputError(f"the appraisal in {source} is not finished; run `alphatune appraise` into it again")
    require_match(context, state, f"the appraisal in {source}", whole_terms=False)
    if not (source / files.FEDAVG).is_file():
        raise InputError(
            f"the appraisal in {source} has lost its {files.FEDAVG}. {way_to_restore(files.FEDAVG, state)}"
        )
    read_model(source, files.FEDAVG, state)
    return state.appraised_at.lines


def _copy_own_models(source: Path, folder: Path) -> None:
    made_before_bids = (
        source.glob(f"{files.MEMBERS}/*/{stem}-*.safetensors") for stem in ("solo", "tuned-fedavg")
    )
    for model in chain(*made_before_bids):
        if (content := files.read_if_checked(model)) is not None:
            files.write_with_checksum(folder / model.relative_to(source), content)


def kept_secrets(terms: Terms, folders: Sequence[Path | None], earlier: Recorded | None) -> dict[str, bytes]:
    """The privacy secrets in these run directories. A new run has none, and each member draws its own."""
    from alphatune.privacy.account import read_secret

    runs, kept = [folder for folder in folders if folder], {}
    was = earlier.terms if earlier else None
    if was and bool(was.privacy) != bool(terms.privacy):
        raise InputError(f"{runs[-1]} was made for another market: only one of the two has [privacy]")
    for name in terms.members if terms.privacy else ():
        if secret := next(filter(None, (read_secret(files.home_of(each, name)) for each in runs)), None):
            kept[name] = secret
        elif was and name in was.members:
            raise InputError(
                f"{runs[-1]} does not hold the secret of {name}. A private appraisal serves one market, "
                "and its secrets move to the run that reuses it. Continue that run, or restore the secret. "
                f"{cost_of_new_run(terms)}"
            )
    return kept


def open_accounts(members: Mapping[str, "Member"], folder: Path, source: Path | None = None) -> None:
    """The accounts of an appraisal at `source` are moved, so that no second market can spend what is left."""
    private = any(member.private for member in members.values())
    if private and source and read_state(source).market:
        raise InputError(
            f"the private market in {source} has used its appraisal, and a second would pass the budget. "
            "Run without --appraisal to start afresh"
        )
    for name, member in members.items():
        home = files.home_of(folder, name)
        if private and source and not (home / files.PRIVACY).exists():
            files.make_folder(home)
            shutil.move(files.home_of(source, name) / files.PRIVACY, home)
        member.open_account(home)


def _require_accounts(members: Mapping[str, "Member"], folder: Path, state: LedgerState) -> None:
    for name, member in members.items():
        if member.private:
            member.private.require_logged(files.home_of(folder, name), state)


def refuse_sweep(terms: Terms) -> None:
    if terms.privacy:
        raise InputError(
            "a sweep tunes once for each bid, which would pass the budget in [privacy]; sweep without "
            "[privacy], on rows that need none"
        )
