"""How steady the payments are on real tables.

    python -m benchmarks.payments

The members' rows stay the same, and a seed changes their splits, the initial weights and the batches. Every
member takes a turn as the lone bidder.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np

from alphatune.records import clearing
from benchmarks import harness
from benchmarks.cases import Case
from benchmarks.pilots import BID, Piloted, piloted
from benchmarks.tables import TABLES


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


def with_seed(table: str, seed: int) -> Case:
    return replace(TABLES[table](0), seed=seed)


def measure(table: str, seeds: Sequence[int], out: Path) -> list[object]:
    runs = [
        piloted(with_seed(table, seed), out / f"table-{table}" / str(seed) / "pilots.json") for seed in seeds
    ]
    by_bidder, (held, width) = moved(runs), coverage(runs)
    return [table, f"{by_bidder.mean():.2f}", f"{by_bidder.max():.2f}", f"{held:.0%}", f"{width:.2f}"]


if __name__ == "__main__":
    args = harness.arguments(__doc__, TABLES)
    harness.print_table(
        ["Table", "Moved", "Worst bidder", "In range", "Width"],
        (measure(table, args.seeds, args.out) for table in args.cases),
    )
