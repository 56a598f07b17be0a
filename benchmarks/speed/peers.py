"""Our reference run against a bare PyTorch loop, pfl-research and FLARE's simulator. It needs Linux."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import alphatune
from benchmarks.harness import print_table
from benchmarks.speed.workloads import Workload

WORKLOADS = (Workload("mlp", 8, 1000, 30), Workload("cnn", 8, 600, 6))
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
CONTENDERS = {
    # label: contender, cores, threads, what launches it
    "Bare loop, 1 core": ("bare", 1, 1, []),
    "alphatune, 1 core": ("ours", 1, 1, []),
    "alphatune, 2 processes": ("ours", 2, 1, []),
    "pfl, 2 threads": ("pfl", 2, 2, []),
    "pfl, 2 processes": ("pfl", 2, 1, TORCHRUN),
    "FLARE simulator, 2 cores": ("flare", 2, 1, []),
}


def clock(label: str, workload: Workload, folder: Path) -> tuple[float, float]:
    """Seconds in the rounds, and outside them."""
    name, cores, threads, launcher = CONTENDERS[label]
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = [*LOOPBACK_ONLY, "taskset", "-c", allowed, sys.executable, *launcher]
    command += ["-m", "benchmarks.speed.contenders", name, str(folder), workload.model, str(workload.rounds)]
    settings = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    settings |= {"PYTHONPATH": str(Path(__file__).parents[2]), "GLOO_SOCKET_IFNAME": "lo"}
    began = time.perf_counter()
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    seconds = float((folder / "seconds").read_text())
    return seconds, time.perf_counter() - began - seconds


def measure(workload: Workload, folder: Path, labels: Sequence[str], repeats: int) -> Iterator[list[object]]:
    alphatune.appraise(alphatune.Market.from_toml(workload.write(folder)), folder / "appraisal")
    runs = [{label: clock(label, workload, folder) for label in labels} for _ in range(repeats)]
    for label in labels:
        ratios = sorted(run[label][0] / run[labels[0]][0] for run in runs)
        rounds, rest = (median(run[label][part] for run in runs) for part in (0, 1))
        ratio = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        yield [workload, label, f"{rounds:.1f} s", ratio, f"{rest:.1f} s"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=["ours", "pfl", "flare"], help="besides the bare loop")
    args = parser.parse_args()
    chosen = [label for label, (name, *_) in CONTENDERS.items() if name in ("bare", *args.only)]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Work", "Run by", "Rounds", "Over the bare loop", "Start-up and ending"],
            (line for w in WORKLOADS for line in measure(w, Path(scratch, w.model), chosen, args.repeats)),
        )
