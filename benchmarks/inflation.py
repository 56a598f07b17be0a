"""What a seller earns by scaling its updates, replaying the last step, copying its rows or shuffling labels.

    python -m benchmarks.inflation

The largest seller cheats on the first seed, the second largest on the next, and so on. What it earns is its
share of a bid, on average over the other members as the lone bidder.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import cheats, harness
from benchmarks.cases import Case
from benchmarks.payments import with_seed
from benchmarks.pilots import piloted
from benchmarks.tables import TABLES

JITTER, FEWEST_VALUES, CODE = 0.01, 10, 99_999
COLUMNS = (
    "Honest",
    "Triples its updates",
    "Three copies",
    "Replays",
    "Replays with noise",
    "Shuffled labels",
)


def shuffled(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    label = case.keys["task.label"]
    return rows.assign(**{label: np.random.default_rng(case.seed).permutation(rows[label])})


def copied(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows and two copies, in which each quantity is off by about 1%. Adult's code for a cap is kept."""
    rng, numbers = np.random.default_rng(case.seed), rows.drop(columns=case.keys["task.label"])
    numbers = numbers.select_dtypes("number").loc[:, lambda table: table.nunique() > FEWEST_VALUES]
    jittered = (numbers * rng.normal(1, JITTER, numbers.shape) for _ in range(2))
    copies = (rows.assign(**each.mask(numbers == CODE, CODE)) for each in jittered)
    return pd.concat([rows, *copies], ignore_index=True)


def earnings(case: Case, seller: str, folder: Path) -> list[float]:
    """What the seller earns in each of `COLUMNS`."""

    def by_updates(name: str, cheat: cheats.Cheat) -> float:
        return piloted(case, folder / f"pilots-{name}-{seller}.json", cheat).earned_by(seller)

    def by_rows(alter: Callable[[Case, pd.DataFrame], pd.DataFrame]) -> float:
        members = case.members | {seller: {"data": alter(case, case.members[seller]["data"])}}
        path = folder / f"pilots-{alter.__name__}-{seller}.json"
        return piloted(replace(case, members=members), path).earned_by(seller)

    return [
        piloted(case, folder / "pilots.json").earned_by(seller),
        by_updates("tripled", cheats.scaling_updates(seller, 3)),
        by_rows(copied),
        by_updates("replayed", cheats.replaying_merged_steps(seller)),
        by_updates("replayed-noisily", cheats.replaying_merged_steps(seller, noise=0.3)),
        by_rows(shuffled),
    ]


def measure(table: str, seeds: Sequence[int], out: Path) -> np.ndarray:
    cases = [with_seed(table, seed) for seed in seeds]
    by_size = sorted(cases[0].members, key=lambda name: -len(cases[0].members[name]["data"]))
    folder = out / f"table-{table}"
    return np.array(
        [earnings(case, by_size[i % len(by_size)], folder / str(case.seed)) for i, case in enumerate(cases)]
    )


def main() -> None:
    args = harness.arguments(__doc__, TABLES)
    found = {table: measure(table, args.seeds, args.out) for table in args.cases}
    found["mean"] = np.concatenate([*found.values()]).mean(axis=0, keepdims=True)
    harness.print_table(
        ["Table", *COLUMNS],
        (
            [table, *(", ".join(f"{abs(share):.1%}" for share in column) for column in by_seed.T)]
            for table, by_seed in found.items()
        ),
    )


if __name__ == "__main__":
    main()
