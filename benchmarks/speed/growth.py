"""How CPU time grows with members, and memory with members and candidates, in one process."""

import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import alphatune
from alphatune.protocol.federation import Federation, Reply, Task
from alphatune.protocol.messages import Train, TrainAlone
from benchmarks import cheats
from benchmarks.harness import print_table
from benchmarks.speed.workloads import Workload

SIZES = (10, 30, 100)
REPEATS = 3
LARGE = {"task.model_options.hidden": [30_200], "training.steps": 1, "training.lr": 0.001}
"""A model of 25 MB."""


def seconds(path: Path) -> Counter[str]:
    spent = Counter[str]()

    def timed(inner: Federation, tasks: Sequence[Task]) -> Iterator[Reply]:
        replies = inner.ask(tasks)
        for task in tasks:
            began = time.process_time()
            reply = next(replies)
            work = "training" if isinstance(task.request, Train | TrainAlone) else "scoring"
            spent[work] += time.process_time() - began
            yield reply

    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        cheats.run(alphatune.Market.from_toml(path), out, cheats.wrapping(timed))
        spent["the rest"] = time.process_time() - began - spent.total()
    return spent


def time_table(folder: Path) -> Iterator[list[object]]:
    for model, rows in (("mlp", 300), ("cnn", 60)):
        workloads = [Workload(model, members, rows, 5) for members in SIZES]
        paths = [workload.write(folder / str(workload)) for workload in workloads]
        runs = [[seconds(path) for path in paths] for _ in range(REPEATS)]
        for workload, own in zip(workloads, zip(*runs, strict=True), strict=True):
            parts = [median(run[part] for run in own) for part in ("training", "scoring", "the rest")]
            each = f"{1000 * parts[0] / workload.members:.0f} ms"
            yield [workload, *(f"{part:.1f} s" for part in parts), each, f"{parts[1] / sum(parts):.0%}"]


def peak_megabytes(path: Path, keys: dict[str, Any]) -> tuple[float, float]:
    """What `check` foretells, and how far the run then raises the process's peak."""
    market = alphatune.Market.from_toml(path, LARGE | keys)
    foretold, before = alphatune.check(market).memory, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with tempfile.TemporaryDirectory() as out:
        alphatune.run(market, out, workers=1)
    return foretold / 1e6, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6


def memory_table(folder: Path) -> Iterator[list[object]]:
    halving = {"tuning.method": "halving", "tuning.rate": 1000}
    markets = [(members, {}) for members in (4, 8, 16, 32)]
    markets += [(2, halving | {"tuning.candidates": count}) for count in (9, 27, 54)]
    for place, (members, keys) in enumerate(markets):
        path = Workload("mlp", members, 60, 2).write(folder / str(place))
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            megabytes = fresh.submit(peak_megabytes, path, keys).result()
        yield [members, keys.get("tuning.candidates", "none"), *(f"{size:,.0f} MB" for size in megabytes)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Members", "Candidates", "Foretold", "Measured"], memory_table(Path(scratch)))
        print()
        header = ["Work", "Training", "Scoring", "The rest", "Training for each member", "Scoring's share"]
        print_table(header, time_table(Path(scratch)))
