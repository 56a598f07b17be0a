"""How steady the payments are on real tables, and what shuffled labels and copies earn.

    python -m benchmarks.payments --seeds 1 2 3 4 5

The members' rows stay the same, and a seed changes their splits, the initial weights and the batches. Every
member takes a turn as the lone bidder. Seed by seed, the largest seller cheats, then the next largest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pandas as pd

from alphatune.records import clearing
from benchmarks import harness
from benchmarks.cases import Case
from benchmarks.pilots import BID, Piloted, piloted
from benchmarks.tables import TABLES

CHEATING_SEEDS = 3


def moved(runs: Sequence[Piloted]) -> np.ndarray:
    """For each bidder, the share of its bid that goes elsewhere, or stays unspent, under another seed."""
    return np.mean([abs(a.shares - b.shares).sum(axis=1) / 2 for a, b in combinations(runs, 2)], axis=0)


def lone_ranges(run: Piloted, bidder: str) -> list[tuple[int, int]]:
    terms, offers = run.terms, clearing.offers(run.terms, run.appraisal, {bidder: BID})
    cleared = clearing.as_entry(terms, clearing.settle(terms.rules.payment, terms.rules.rule, offers))
    return clearing.payment_ranges(terms, run.appraisal, offers, cleared)


def coverage(runs: Sequence[Piloted]) -> tuple[float, float]:
    """How often a payment falls in the range that another seed gave, and the ranges' mean width."""
    held, widths = [], []
    for ours, other in permutations(runs, 2):
        ranges = np.array([lone_ranges(ours, name) for name in ours.terms.members]) / BID
        held.append((ranges[..., 0] <= other.shares) & (other.shares <= ranges[..., 1]))
        widths.append(np.ptp(ranges, axis=-1))
    return float(np.mean(held)), float(np.mean(widths))


def shuffled(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    label = case.keys["task.label"]
    return rows.assign(**{label: np.random.default_rng(case.seed).permutation(rows[label])})


def tripled(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([rows] * 3, ignore_index=True)


def earned(
    case: Case, seller: str, alter: Callable[[Case, pd.DataFrame], pd.DataFrame], folder: Path
) -> float:
    members = case.members | {seller: {"data": alter(case, case.members[seller]["data"])}}
    path = folder / str(case.seed) / f"pilots-{alter.__name__}-{seller}.json"
    return piloted(replace(case, members=members), path).earned_by(seller)


def with_seed(table: str, seed: int) -> Case:
    return replace(TABLES[table](0), seed=seed)


def by_size(case: Case) -> list[str]:
    return sorted(case.members, key=lambda name: -len(case.members[name]["data"]))


def measure(table: str, seeds: Sequence[int], out: Path) -> list[object]:
    folder, cases = out / f"table-{table}", [with_seed(table, seed) for seed in seeds]
    runs = [piloted(case, folder / str(case.seed) / "pilots.json") for case in cases]
    turns = list(zip(cases[:CHEATING_SEEDS], by_size(cases[0]), runs, strict=False))
    shuffling = [earned(case, seller, shuffled, folder) for case, seller, _ in turns]
    copying = [
        earned(case, seller, tripled, folder) / run.earned_by(seller) - 1 for case, seller, run in turns
    ]
    by_bidder, (held, width) = moved(runs), coverage(runs)
    return [
        table,
        f"{by_bidder.mean():.2f}",
        f"{by_bidder.max():.2f}",
        f"{held:.0%}",
        f"{width:.2f}",
        sum(len(run.flags) for run in runs),
        ", ".join(f"{abs(share):.1%}" for share in shuffling),
        ", ".join(f"{gain:+.0%}" for gain in copying),
    ]


if __name__ == "__main__":
    args = harness.arguments(__doc__, TABLES)
    harness.print_table(
        [
            "Table",
            "Moved",
            "Worst bidder",
            "In range",
            "Width",
            "Flags",
            "Shuffled labels earn",
            "Copies gain",
        ],
        (measure(table, args.seeds, args.out) for table in args.cases),
    )
