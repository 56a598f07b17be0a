"""A default market in which one member has a million rows, beside LightGBM on that member's file."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.speed import workloads
from benchmarks.speed.markets import market
from benchmarks.speed.timing import Command

OTHERS = 10_000, 10_000
"""The rows of the other members."""
LIGHTGBM = """
import sys, lightgbm, pandas as pd

table = pd.read_csv(sys.argv[1], dtype={"region": "category", "plan": "category"}, parse_dates=["joined"])
labels, inputs = table.pop("label") == "yes", table.assign(joined=table["joined"].astype("int64"))
fifth = len(table) // 5
known, held = (lightgbm.Dataset(inputs[s], labels[s]) for s in (slice(2 * fifth, None), slice(fifth)))
stop = lightgbm.early_stopping(30, verbose=False)
lightgbm.train({"objective": "binary", "verbose": -1}, known, 1500, valid_sets=[held], callbacks=[stop])
"""
"""One fit with LightGBM's defaults on three fifths of the rows, which another fifth stops."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        path = workloads.long_tables(Path(scratch, "rows"), (parser.parse_args().rows, *OTHERS))
        commands = {
            "LightGBM": Command(["-c", LIGHTGBM, path.with_name("m00.csv")]),
            "A market": market(path),
        }
        timings = {label: command.run() for label, command in commands.items()}
    print_table(
        ["Run by", "Elapsed", "CPU time", "Peak memory"],
        (
            [label, f"{own.seconds:.0f} s", f"{own.cpu_seconds:.0f} s", f"{own.peak_bytes / 1e9:.1f} GB"]
            for label, own in timings.items()
        ),
    )
