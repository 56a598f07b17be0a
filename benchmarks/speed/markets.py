"""A whole market of 20 members under each preset, against one reference run with the same cores."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import joblib

import alphatune
from benchmarks.harness import print_table
from benchmarks.speed.contenders import ProgressClock, ours
from benchmarks.speed.workloads import Workload

WORKLOADS = (Workload("mlp", 20, 600, 12), Workload("cnn", 20, 96, 12))


def whole(market: alphatune.Market) -> float:
    """Seconds from the first round of the appraisal until the last statement is written."""
    ticks = ProgressClock()
    with tempfile.TemporaryDirectory() as out:
        alphatune.run(market, out, progress=ticks, workers=joblib.cpu_count())
        return time.perf_counter() - ticks[0]


def measure(workload: Workload, folder: Path, repeats: int) -> list[object]:
    market = alphatune.Market.from_toml(workload.write(folder))
    alphatune.appraise(market, folder / "appraisal")
    runs = [
        (
            ours(folder, workload.model, workload.rounds),
            whole(market),
            whole(market.replace({"preset": "paper"})),
        )
        for _ in range(repeats)
    ]
    ratios = [median(run[slower] / run[slower - 1] for run in runs) for slower in (1, 2)]
    return [
        workload,
        *(f"{median(each):.1f} s" for each in zip(*runs, strict=True)),
        *(f"{r:.1f}" for r in ratios),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    count = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Work", "Reference", "Recommended", "Paper", "Recommended ÷ reference", "Paper ÷ recommended"],
            (measure(workload, Path(scratch, workload.model), count) for workload in WORKLOADS),
        )
