"""Time and peak memory of a whole market as its rows grow tenfold.

    python -m benchmarks.rows [SMALL LARGE]

Four members share the rows as CSV files. Each market runs in a process of its own, so that its peak
memory is its own. The exit status is 1 if time or memory grows more than a tenth faster than the rows.
"""

import importlib
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import alphatune

MEMBERS = ("a", "b", "c", "d")
MARKET = """\
rounds = 2
task = { label = "label", model = "linear" }
rules = { reserve = "100.00" }
training = { batch_size = 1024 }
"""


def write_market(folder: Path, rows: int) -> Path:
    """Eight numbers, one of them with gaps, two categories and a date."""
    random, count = np.random.default_rng(0), rows // len(MEMBERS)
    for member in MEMBERS:
        frame = pd.DataFrame(random.normal(size=(count, 8)).round(4)).add_prefix("x")
        frame["label"] = np.where(frame.sum(axis=1) + random.normal(size=count) > 0, "yes", "no")
        frame["x0"] = frame["x0"].mask(random.random(count) < 0.1)
        frame["region"] = random.choice(["north", "south", "east", "west"], count)
        frame["plan"] = random.choice([f"plan {letter}" for letter in "abcdefghij"], count)
        frame["joined"] = np.datetime64("2020-01-01") + random.integers(0, 1500, count)
        frame.to_csv(folder / f"{member}.csv", index=False)
    seats = "".join(f'members.{member} = {{ data = "{member}.csv", bid = "100" }}\n' for member in MEMBERS)
    (folder / "market.toml").write_text(MARKET + seats)
    return folder / "market.toml"


def run_market(path: Path) -> tuple[float, float]:
    """Seconds, and peak MiB. The libraries load before the clock starts, as that would flatter the ratio."""
    for library in ("alphatune.member.data", "alphatune.api.running", "torch._dynamo", "sklearn.metrics"):
        importlib.import_module(library)
    start = time.perf_counter()
    alphatune.run(alphatune.Market.from_toml(path), path.parent / "run")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(rows: int) -> tuple[float, float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        path = fresh.submit(write_market, Path(folder), rows).result()
        seconds, peak = fresh.submit(run_market, path).result()
    print(f"{rows:>11,} rows {seconds:8.1f} s {peak:8,.0f} MiB")
    return seconds, peak


def main(small: int = 100_000, large: int = 1_000_000) -> int:
    before, after = measure(small), measure(large)
    slower, bigger = after[0] / before[0], after[1] / before[1]
    print(f"{'growth':>16} {slower:8.1f} x {bigger:8.1f} x")
    return int(max(slower, bigger) > 1.1 * large / small)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
