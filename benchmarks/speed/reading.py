"""Reading and checking clean tables, against `pandas.read_csv` or against a tenth of them, on one core."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.harness import print_table
from benchmarks.speed import workloads
from benchmarks.speed.timing import Command, in_turns, ratio

SCRIPT = """
import pathlib, sys, time
{imports}
began = time.perf_counter()
kept = [{read} for path in pathlib.Path(sys.argv[1]).glob("*.csv")]
print(time.perf_counter() - began)
"""
PANDAS = SCRIPT.format(imports="import pandas", read="pandas.read_csv(path)")
OURS = SCRIPT.format(
    imports="from alphatune.rows.member_data import open_data\nfrom alphatune.terms import *",
    read='open_data(path.stem, MemberConfig(data=path), TaskTerms(scaling="robust"), seed=0)',
)

GROWTH = """
import re, sys, time
import alphatune
def held(key):
    return 1024 * int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
alphatune.check(alphatune.Market.from_toml(sys.argv[1]))  # A tiny market loads every module.
began, at_start = time.process_time(), held("VmRSS")
alphatune.check(alphatune.Market.from_toml(sys.argv[2]))
print(time.process_time() - began, held("VmHWM") - at_start, held("VmHWM"))
"""
SHAPES = {"Rows": ((20_000, 12), (200_000, 12)), "Columns": ((2_000, 100), (2_000, 1_000))}


def mixed_tables(folder: Path, rows: int, columns: int) -> Path:
    """Each of two members has numbers with gaps, a category in every fifth column, and a date."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for member in "ab":
        frame = pd.DataFrame(random.normal(size=(rows, columns - 2)).round(4)).add_prefix("x")
        label = np.where(frame["x1"] + random.normal(size=rows) > 0, "yes", "no")
        frame = frame.mask(random.random(frame.shape) < 0.02)
        words = {name: random.choice(["north", "south", "east"], rows) for name in frame.columns[::5]}
        joined = np.datetime64("2020-01-01") + random.integers(0, 1500, rows)
        others = pd.DataFrame({**words, "joined": joined, "label": label})
        frame.drop(columns=list(words)).join(others).to_csv(folder / f"{member}.csv", index=False)
    (path := folder / "market.toml").write_text(
        'rules.reserve = "1"\nmembers = { a = "a.csv", b = "b.csv" }\n'
    )
    return path


def growth(scratch: Path, repeats: int) -> Iterator[list[object]]:
    """The processor time and memory of `check`, beyond what the program takes to start."""
    tiny = mixed_tables(scratch / "tiny", 300, 12)
    for name, shapes in SHAPES.items():
        markets = {str(shape): mixed_tables(scratch / f"{name}{shape}", *shape) for shape in shapes}
        commands = {shape: Command(["-c", GROWTH, tiny, path], cores=1) for shape, path in markets.items()}
        usual, tenfold = (
            np.median([[*map(float, each.printed.splitlines()[-1].split())] for each in timings], axis=0)
            for timings in in_turns(commands, repeats).values()
        )
        sizes = " to ".join(f"{rows:,} by {columns:,}" for rows, columns in shapes)
        for index, (what, unit) in enumerate([("Seconds", 1), ("MB added", 1e6), ("MB in all", 1e6)]):
            before, after = usual[index] / unit, tenfold[index] / unit
            yield [name, sizes, what, f"{before:.2f}", f"{after:.2f}", f"{after / before:.1f}"]


def against_pandas(scratch: Path, repeats: int) -> Iterator[list[object]]:
    yield from measure("Wide", workloads.wide_tables(scratch / "wide"), repeats)
    yield from measure("Long", workloads.long_tables(scratch / "long"), repeats)


def measure(name: str, market: Path, repeats: int) -> Iterator[list[object]]:
    scripts = {"pandas": ["-c", PANDAS, market.parent], "ours": ["-c", OURS, market.parent]}
    scripts["check"] = ["-m", "alphatune", "check", market]
    timings = in_turns({label: Command(script, cores=1) for label, script in scripts.items()}, repeats)
    whole = {label: [each.seconds for each in own] for label, own in timings.items()}
    alone = {label: [float(each.printed) for each in timings[label]] for label in ("pandas", "ours")}
    for what, theirs, ours in (
        ("The reading alone", alone["pandas"], alone["ours"]),
        ("The whole process", whole["pandas"], whole["ours"]),
        ("`alphatune check`", whole["pandas"], whole["check"]),
    ):
        yield [name, what, f"{median(theirs):.2f} s", f"{median(ours):.2f} s", ratio(ours, theirs)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--growth", action="store_true", help="time ten times the rows, and the columns")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.growth:
            headings = ["Ten times the", "Each member's table", "Measured", "Usual", "Tenfold", "Ratio"]
            print_table(headings, growth(Path(scratch), options.repeats))
        else:
            headings = ["Tables", "Timed", "pandas", "alphatune", "Ratio"]
            print_table(headings, against_pandas(Path(scratch), options.repeats))
