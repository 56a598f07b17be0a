"""Time and peak memory of a whole market, from the command to the statements, as its rows grow tenfold.

    python -m benchmarks.rows [SMALL LARGE]

The exit status is 1 if time or memory grows more than a tenth faster than the rows.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.speed import workloads
from benchmarks.speed.markets import market
from benchmarks.speed.timing import Timing

SETTINGS = ("rounds=2", "task.model=linear", "training.batch_size=1024", "personal.trees=false")
"""Training is kept short, so that it does not hide what the rest costs."""


def measure(rows: int) -> Timing:
    with tempfile.TemporaryDirectory() as scratch:
        return market(workloads.long_tables(Path(scratch, "rows"), [rows // 4] * 4), *SETTINGS).run()


def main(small: int = 100_000, large: int = 1_000_000) -> int:
    before, after = measure(small), measure(large)
    slower, bigger = after.seconds / before.seconds, after.peak_bytes / before.peak_bytes
    lines = [
        [f"{rows:,}", f"{each.seconds:.1f} s", f"{each.peak_bytes / 1e6:,.0f} MB"]
        for rows, each in ((small, before), (large, after))
    ]
    print_table(["Rows", "Time", "Peak memory"], [*lines, ["Growth", f"{slower:.1f}×", f"{bigger:.1f}×"]])
    return int(max(slower, bigger) > 1.1 * large / small)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
