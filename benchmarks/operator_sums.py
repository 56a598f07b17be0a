"""How often the default audit catches an operator that shifts 5% of a buyer's benefit, and at what disk."""

import argparse
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

import alphatune
from alphatune.methods import settled_rounds
from alphatune.records import files
from benchmarks import audit_cheats, harness
from benchmarks.cases import CASES, Case


class _PilotsEnded(Exception):
    """This stops a run once benefit is recorded."""


def trials(case: Case, seed: int, scratch: Path) -> list[str]:
    """An honest appraisal, one with the shift in all pilots, and one with it hidden in each pilot."""
    market = case.market()
    names, rng = market.terms.members, np.random.default_rng(seed)
    sellers = [index for index, name in enumerate(names) if name != case.buyer]
    cheats = [
        audit_cheats.shifting_benefit(names.index(case.buyer), int(rng.choice(sellers)), pilot)
        for pilot in (None, *range(market.terms.appraisal.folds))
    ]
    blamed = []

    def stop(phase: str, done: int, total: int) -> None:
        if done == settled_rounds(market.terms)[-1]:
            raise _PilotsEnded

    for number, cheat in enumerate([nullcontext(), *cheats]):
        with cheat, suppress(_PilotsEnded):
            alphatune.appraise(market, scratch / str(number), progress=stop, workers=1)
        # The draw is of the members' tasks alone, and the operator's audit is the same for any size of it.
        found = alphatune.audit(scratch / str(number), market, tasks=1).differences
        blamed.append([difference.member for difference in found])
    honest, spread, *hidden = blamed
    disk = sum(part.stat().st_size for part in (scratch / "0" / files.AUDIT).iterdir())
    caught = [f"{runs.count([None])} of {len(runs)}" for runs in ([spread], hidden)]
    return ["blamed" if honest else "passes", *caught, f"{disk / 1e6:.1f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["adult"])
    parser.add_argument("--seeds", nargs="+", type=int, default=harness.REPORTED_SEEDS)
    given, rows = parser.parse_args(), []
    for name in given.cases:
        for seed in given.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                rows.append([name, str(seed), *trials(CASES[name](seed), seed, Path(scratch))])
    harness.print_table(
        ["case", "seed", "honest", "in all pilots", "in one pilot", "disk for the pilots"], rows
    )


if __name__ == "__main__":
    main()
