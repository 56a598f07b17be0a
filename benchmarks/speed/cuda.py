"""A reference run and a whole market on one GPU, against a bare loop there and against the CPU."""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import alphatune
from benchmarks.harness import print_table
from benchmarks.speed.contenders import bare, ours
from benchmarks.speed.markets import whole
from benchmarks.speed.workloads import Workload

WORKLOADS = (Workload("cnn", 8, 600, 6), Workload("mlp", 8, 1000, 8))
REPEATS = 3


def measure(workload: Workload, folder: Path) -> list[object]:
    on_gpu, on_cpu = (
        alphatune.Market.from_toml(replace(workload, device=device).write(folder / device))
        for device in ("cuda", "cpu")
    )
    alphatune.appraise(on_gpu, folder / "cuda" / "appraisal")
    work = (folder / "cuda", workload.model, workload.rounds)
    runs = [(bare(*work, "cuda"), ours(*work), whole(on_gpu), whole(on_cpu)) for _ in range(REPEATS)]
    loop, reference, *markets = (f"{median(each):.1f} s" for each in zip(*runs, strict=True))
    return [workload, loop, reference, f"{median(run[1] / run[0] for run in runs):.2f}", *markets]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Work", "Bare loop", "Reference", "Over the bare loop", "Market on the GPU", "On the cores"],
            (measure(workload, Path(scratch, workload.model)) for workload in WORKLOADS),
        )
