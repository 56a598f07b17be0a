"""Audits of honest and dishonest markets: what they catch, what escapes, and what recording costs."""

import argparse
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import alphatune
from alphatune.auditing import draw, members
from alphatune.auditing.history import History
from alphatune.methods import settled_rounds
from alphatune.records import files, phases
from alphatune.records.archive import Archive
from alphatune.records.recorder import Recorder
from benchmarks import audit_cheats, cheats, harness
from benchmarks.cases import CASES, Case

CHALLENGES = 1000
_TILTED = "one merge 1% longer"


def honest(case: Case, folder: Path) -> dict[str, Any]:
    """One market and its audit. The recording is timed within the run, under the same load."""
    market = case.market({"audit.keep": "requests"})
    with _timing_the_recorder() as spent:
        began = time.process_time()
        alphatune.run(market, folder, case.bids(), workers=1)
        ran = time.process_time()
    finding = alphatune.audit(folder, market)
    return {
        "passed": f"{sum(not m.difference for m in finding.members.values())} of {len(finding.members)}",
        "recording": f"{sum(spent) / (ran - began):.1%}",
        "disk": _disk(folder),
        "audit, in markets": f"{(time.process_time() - ran) / (ran - began):.2f}",
        "most near-copies": f"{max(m.copies.near_share for m in finding.members.values() if m.copies):.1%}",
        "escape, a tenth of tasks": f"{finding.members[case.buyer].escape:.1%}",
        **{f"a tenth of rounds, {n} drawn": f"{_escapes(folder, case.buyer, n):.1%}" for n in (20, 60)},
    }


def dishonest(case: Case, other: Case, folder: Path) -> dict[str, str]:
    """Who is blamed for each cheat, and in which round. The honest market is in `folder` already.

    `other` is another draw of the same case, from which a cheat takes rows that are just like its own.
    """
    market, kept = case.market({"audit.keep": "requests"}), case.market({"audit.keep": "all"})
    name = next(name for name in market.terms.members if name != case.buyer)
    swapped = market.replace({f"members.{name}": other.members[name]})
    # Replaying in every round makes the model diverge, which stops the market without any audit.
    pilots = [(phases.APPRAISE.name, t) for t in range(1, settled_rounds(market.terms).stop)]
    by_members = {
        "an extra epoch": audit_cheats.extra_epoch(name),
        "updates scaled by 1.01": cheats.scaling_updates(name, 1.01),
        "a replayed step": audit_cheats.only_in(pilots, cheats.replaying_merged_steps(name)),
        "other training data": audit_cheats.training_on_other_data(
            name, swapped, History(folder / "honest").state.agreed
        ),
        "a false validation gradient": audit_cheats.false_validation_gradient(name),
    }
    by_operator = {
        _TILTED: audit_cheats.tilting_a_merge(market.terms.rounds // 2),
        "one member's benefit 1% higher": audit_cheats.favouring_in_benefit(1),
    }

    def blamed(
        title: str, terms: alphatune.Market, cheat: cheats.Cheat, patch: AbstractContextManager[Any]
    ) -> str:
        with patch:
            cheats.run(terms, folder / title, cheat, case.bids())
        found = alphatune.audit(folder / title, terms).differences
        return "; ".join(f"{d.member or 'operator'}, {d.phase} {d.round}" for d in found) or "ESCAPED"

    jobs = {title: (market, cheat, nullcontext()) for title, cheat in by_members.items()} | {
        title: (kept, cheats.honest, patch) for title, patch in by_operator.items()
    }
    return {t: harness.remembered(folder / f"{t}.json", partial(blamed, t, *job)) for t, job in jobs.items()}


def _disk(folder: Path) -> str:
    return f"{sum(part.stat().st_size for part in (folder / files.AUDIT).iterdir()) / 1e6:.1f} MB"


def _escapes(folder: Path, name: str, tasks: int) -> float:
    """How often the draw misses a cheat in every training task of a random tenth of the rounds."""
    history, rng, escaped = History(folder), np.random.default_rng(0), 0
    strata = list(members.strata(history, name, tasks).values())
    rounds = [step.anchor for step in history.steps if step.phase.has_rounds]
    for challenge in range(CHALLENGES):
        cheated = set(rng.choice(rounds, round(len(rounds) / 10), replace=False))
        indices = draw.draw(str(challenge), history.state.head.digest, name, [*map(len, strata)], tasks)
        drawn = (own[index] for own, chosen in zip(strata, indices, strict=True) for index in chosen)
        escaped += not any(step.anchor in cheated and task.kind == "train" for step, task in drawn)
    return escaped / CHALLENGES


@contextmanager
def _timing_the_recorder() -> Iterator[list[float]]:
    spent, adding = list[float](), Archive.adding

    def timed(method: Any) -> Any:
        def call(*arguments: Any) -> Any:
            began = time.process_time()
            result = method(*arguments)
            spent.append(time.process_time() - began)
            return result

        return call

    @contextmanager
    def closing(archive: Archive, line: int) -> Iterator[None]:
        with adding(archive, line):
            yield
            began = time.process_time()
        spent.append(time.process_time() - began)

    methods = {name: timed(getattr(Recorder, name)) for name in ("received", "conclude")}
    with mock.patch.multiple(Recorder, **methods), mock.patch.object(Archive, "adding", closing):
        yield spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["disjoint", "adult"])
    parser.add_argument("--cheats", nargs="*", choices=CASES, default=["disjoint"], help="cases to cheat in")
    parser.add_argument("--seed", type=int, default=harness.REPORTED_SEEDS[0])
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"), help="delete it to start afresh")
    given = parser.parse_args()
    for name in given.cases:
        case, folder = CASES[name](given.seed), given.out / "audit" / f"{name}-{given.seed}"
        figures = harness.remembered(folder / "honest.json", partial(honest, case, folder / "honest"))
        harness.print_table([name, ""], figures.items())
        if name in given.cheats:
            other = CASES[name](given.seed + 1000)
            harness.print_table(["cheat", "blamed"], dishonest(case, other, folder).items())
            print(f'With audit.keep = "all" the records take {_disk(folder / _TILTED)}.')


if __name__ == "__main__":
    main()
