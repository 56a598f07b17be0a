"""A market whose members are all on this machine: their data is read once, and serves any number of runs."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from alphatune import interrupts
from alphatune.api import private_runs
from alphatune.api.market import Market, resolved
from alphatune.api.publishing import publish, publish_previews
from alphatune.api.result import Preview, Result, preview_of, result_of
from alphatune.coordinator import loop
from alphatune.coordinator.context import RunContext, agree_schema, require_match
from alphatune.coordinator.plan import plan
from alphatune.errors import InputError
from alphatune.mechanism.rules import Settle
from alphatune.protocol.federation import Federation
from alphatune.records import archive, checksums, files, phases
from alphatune.records.clearing import custom_rule
from alphatune.records.intent import hold_to_intent
from alphatune.records.shared_models import read_model, require_models, way_to_restore
from alphatune.records.store import open_store, read_agreement, read_state
from alphatune.report.display import Display

if TYPE_CHECKING:
    from alphatune.engines.local import LocalFederation


@dataclass(frozen=True)
class LocalRun:
    market: Market
    engine: "LocalFederation"
    context: RunContext
    rule: Settle | None
    """The function of a custom payment rule."""

    def through(self, wrap: Callable[[Federation], Federation]) -> "LocalRun":
        """The same run with every task and reply passing through `wrap`, to watch it or stage a cheat."""
        return replace(self, context=replace(self.context, federation=wrap(self.context.federation)))

    def appraise(self, folder: Path, display: Display) -> Preview:
        self.engine.turn_to(folder, {})
        with open_store(folder, self.rule) as store:
            require_match(self.context, store.state, str(folder), whole_terms=True)
            require_models(folder, store.state)
            private_runs.open_accounts(self.engine.members, folder)
            display.plan(plan(self.context), phases.between(phases.OPEN, phases.OFFER))
            loop.run(self.context, store, display.advance, before=phases.OFFER)
            publish_previews(folder, store.state)
            return preview_of(folder, store.state, self.market)

    def run(self, folder: Path, bids: Mapping[str, str], source: Path | None, display: Display) -> Result:
        """`source` is the directory of an appraisal to reuse."""
        self.engine.turn_to(folder, bids)
        lines = _reusable_lines(self.context, source) if source else 0
        with open_store(folder, self.rule) as store:
            state = store.state
            require_match(self.context, state, str(folder), whole_terms=bool(state.market))
            hold_to_intent(folder, state, self.context.terms, bids)
            require_models(folder, state)
            display.plan(
                plan(self.context), phases.between(phases.OFFER if source or state.appraised else phases.OPEN)
            )
            private_runs.open_accounts(self.engine.members, folder, None if state.head.lines else source)
            if source and not state.head.lines:
                _copy_own_models(source, folder)
                archive.share_appraisal(source, folder, lines)
                store.adopt_appraisal(source, lines)
            loop.run(self.context, store, display.advance)
            publish(folder, state, result := result_of(folder, state, self.market))
            return result


@contextmanager
def open_local(market: Market, workers: int | None = 1, *continued: Path | None) -> Iterator[LocalRun]:
    """Read the data and agree the schema, unless one of the `continued` directories records it."""
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; give 1 or more, or leave it out")
    from alphatune.engines.local import LocalFederation, open_members
    from alphatune.engines.pool import Pool
    from alphatune.member.learning.builder import ModelBuilder

    terms, configs, plugins = market.terms, resolved(market).configs, resolved(market).plugins
    rule, builder = custom_rule(terms, plugins), ModelBuilder(terms, plugins)
    earlier = next(filter(None, map(read_agreement, filter(None, continued))), None)
    began = time.perf_counter()
    # Agreeing writes nothing, so the members need no directory yet.
    members = open_members(
        configs,
        builder,
        earlier.agreed.fingerprints if earlier and earlier.agreed else None,
        private_runs.kept_secrets(terms, continued, earlier),
    )
    engine = LocalFederation(members, Path())
    context = agree_schema(terms, engine, builder.spec, plugins, earlier)
    context = replace(
        context, owner_warnings=tuple(w for member in members.values() for w in member.warnings)
    )
    busy_seconds = time.perf_counter() - began
    with interrupts.watched(), Pool(engine, context, configs, plugins, workers, busy_seconds) as pool:
        yield LocalRun(market, engine, replace(context, federation=pool), rule)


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
        if (content := checksums.read(model)) is not None:
            checksums.write(folder / model.relative_to(source), content)
