"""Reading and checking clean tables, against `pandas.read_csv`. Each process has one core."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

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
    imports="from alphatune.member.data import open_data\nfrom alphatune.terms import *",
    read='open_data(path.stem, MemberConfig(data=path), TaskTerms(scaling="robust"), seed=0)',
)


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
    turns = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        markets = {
            "Wide": workloads.wide_tables(Path(scratch, "wide")),
            "Long": workloads.long_tables(Path(scratch, "long"), 1_000_000),
        }
        lines = (line for name, path in markets.items() for line in measure(name, path, turns))
        print_table(["Tables", "Timed", "pandas", "alphatune", "Ratio"], lines)
