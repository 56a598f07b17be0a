"""The CPU time of default markets on tables, with and without the gradients of `learners.network.dense`."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import alphatune
from alphatune.learners.network import loss
from alphatune.learners.network.dense import DenseStack
from benchmarks.harness import print_table
from benchmarks.speed import workloads
from benchmarks.speed.timing import ratio

TABLES: dict[str, Callable[[Path], Path]] = {
    "narrow": partial(workloads.long_tables, rows=4_000),
    "wide": workloads.wide_tables,
}


def cpu_seconds(market: alphatune.Market, *, is_fast: bool) -> tuple[float, bytes]:
    """The time of one run in this process, and the model that it delivers."""
    with tempfile.TemporaryDirectory() as out, ExitStack() as patches:
        if not is_fast:
            patches.enter_context(mock.patch.object(DenseStack, "of", lambda _: None))
            patches.enter_context(mock.patch.dict(loss.WRITTEN_OUT, clear=True))
        began = time.process_time()
        alphatune.run(market, out, workers=1)
        return time.process_time() - began, Path(out, "model.safetensors").read_bytes()


def measure(tables: list[str], repeats: int) -> Iterator[list[object]]:
    for name in tables:
        with tempfile.TemporaryDirectory() as scratch:
            market = alphatune.Market.from_toml(TABLES[name](Path(scratch, name)))
            cpu_seconds(market.replace({"rounds": 1}), is_fast=True)  # The first run pays for the imports.
            runs = [cpu_seconds(market, is_fast=is_fast) for _ in range(repeats) for is_fast in (True, False)]
        fast, plain = ([seconds for seconds, _ in runs[first::2]] for first in (0, 1))
        is_same = len({model for _, model in runs}) == 1
        yield [
            name,
            f"{median(fast):.1f} s",
            f"{median(plain):.1f} s",
            ratio(plain, fast),
            "yes" if is_same else "no",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_table(
        ["Table", "With the fast path", "By autograd", "Autograd over the fast path", "The same model"],
        measure(args.tables, args.repeats),
    )
