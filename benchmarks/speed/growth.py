"""How a whole market grows from 100 to 1,000 members: time, memory and files. Each command is a process."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from alphatune.report.notation import size

ROWS, COLUMNS = 160, 4
OFFERS: dict[str, Callable[[int, int, int], str]] = {
    "one-bids": lambda index, bid, ask: f'bid = "{0 if index else 100_000}"',
    "all-bid": lambda index, bid, ask: f'bid = "{bid}"',
    "all-ask": lambda index, bid, ask: f'bid = "{bid}", ask = "{ask}"',
}
"""A member's keys, given its index and a bid and an ask that were drawn for it."""
FILES = {
    "Run directory": ("**/*", sum),
    "Ledger": ("ledger.jsonl", sum),
    "`result.json`": ("result.json", sum),
    "`netted.csv`": ("netted.csv", sum),
    "Operator's report": ("report.html", sum),
    "Largest statement": ("statements/*", max),
}

Figures = dict[str, float]


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Workers are included."""
    peak_bytes: float
    """The peak memory of the process or of its largest worker."""


def write_market(folder: Path, members: int, offers: str, rounds: int) -> Path:
    """Each member's label is a linear function of its columns, near to the others' and not the same."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    lines = [
        f"rounds = {rounds}",
        'task.kind = "regression"',
        'rules.reserve = "1"',
        "personal.trees = false",
    ]
    for index in range(members):
        inputs, name = rng.normal(size=(ROWS, COLUMNS)), f"m{index:04}"
        labels = inputs @ rng.normal(1, 0.5, COLUMNS) + rng.normal(size=ROWS)
        table = pd.DataFrame(inputs).add_prefix("x").assign(label=labels)
        table.round(3).to_csv(folder / f"{name}.csv", index=False)
        keys = OFFERS[offers](index, *rng.integers(100, 1000, 2))
        lines.append(f'members.{name} = {{ data = "{name}.csv", {keys} }}')
    (folder / "market.toml").write_text("\n".join(lines) + "\n")
    return folder / "market.toml"


def process(*arguments: str | Path) -> Usage:
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        child = subprocess.Popen([sys.executable, *arguments], stdout=said, stderr=said)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            said.seek(0)
            sys.exit(said.read())
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def measure(market: Path, out: Path) -> tuple[Figures, Figures]:
    """Times in seconds, and sizes in bytes."""
    command = ["-m", "alphatune"]
    ran, verified = process(*command, "run", market, "--out", out), process(*command, "verify", out)
    loaded = process("-c", "import alphatune, sys; alphatune.load(sys.argv[1])", out)
    predicted = process(*command, "predict", out, market.with_name("m0000.csv"), "--member", "m0000")
    timed = {
        "`run` and `verify`": [ran, verified],
        "`verify`": [verified],
        "`alphatune.load`": [loaded],
        "`predict`": [predicted],
    }
    times = {f"{title}, elapsed": sum(each.seconds for each in used) for title, used in timed.items()}
    times |= {f"{title}, CPU": sum(each.cpu_seconds for each in used) for title, used in timed.items()}
    sizes = {"Peak memory of `run`": ran.peak_bytes, "Peak memory of `verify`": verified.peak_bytes}
    for title, (pattern, total) in FILES.items():
        sizes[title] = total(path.stat().st_size for path in out.glob(pattern) if path.is_file())
    print(market.parent.name, times, sizes, file=sys.stderr)
    return times, sizes


def rows_of(columns: Sequence[Sequence[tuple[Figures, Figures]]]) -> Iterator[list[str]]:
    """A row for each figure, with its median in each column of runs."""
    for part, written in enumerate(("{:.1f} s".format, size)):
        for title in columns[0][0][part]:
            yield [title, *(written(median(run[part][title] for run in runs)) for runs in columns)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--offers", nargs="+", choices=list(OFFERS), default=list(OFFERS))
    parser.add_argument("--members", nargs="+", type=int, default=[100, 1000])
    parser.add_argument("--rounds", type=int, default=1, help="few let the settlement's cost show")
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    cases = {f"{offers}, {n:,}": (n, offers, asked.rounds) for offers in asked.offers for n in asked.members}
    with tempfile.TemporaryDirectory() as scratch:
        markets = [write_market(Path(scratch, title), *case) for title, case in cases.items()]
        runs = [
            [measure(market, market.with_name(f"run-{repeat}")) for market in markets]
            for repeat in range(asked.repeats)
        ]
    # It loads PyTorch, and a child's peak memory starts at its parent's, so this comes after the runs.
    from benchmarks.harness import print_table

    print_table(["", *cases], rows_of([*zip(*runs, strict=True)]))
