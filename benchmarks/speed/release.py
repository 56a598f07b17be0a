"""A default market of 6 members and 10,000 rows, against the same market in an earlier release."""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.speed import workloads
from benchmarks.speed.markets import market
from benchmarks.speed.timing import COMPARED, compared, in_turns

TABLES = {table.__name__: table for table in (workloads.census, workloads.diamonds)}


def measure(table: str, earlier: Path, repeats: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        path = TABLES[table](Path(scratch, table))
        # Release 0.2.0 needs this key for its own defaults, and its `init` writes it. Later ones drop it.
        path.write_text(f"edition = 2\n{path.read_text()}")
        command = market(path)
        timings = in_turns({"Earlier": replace(command, source=earlier), "This one": command}, repeats)
    for label, own in timings.items():
        yield [f"`{table}`", label, *compared(own, timings["Earlier"])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="the folder `src` of the earlier release")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_table(
        ["Table", "Release", *COMPARED],
        (line for table in args.tables for line in measure(table, args.earlier, args.repeats)),
    )
