"""Whole markets, from the command to the statements, against one FedAvg run by a bare script and by pfl."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.speed import workloads
from benchmarks.speed.timing import COMPARED, OUT, Command, compared, in_turns

BARE = "A bare script"


def market(path: Path, *settings: str) -> Command:
    return Command(["-m", "alphatune", "run", path, "--out", OUT, *(f"--set={each}" for each in settings)])


def on_tables(folder: Path, device: str) -> dict[str, Command]:
    """A dense network stays on the cores, whatever the device."""
    path = workloads.wide_tables(folder)
    return {
        BARE: Command(["-m", "benchmarks.speed.bare", folder], cores=1),
        "pfl-research": Command(["-m", "benchmarks.speed.pfl_fedavg", folder], cores=1, isolated=True),
        "A market": market(path),
    }


def on_images(folder: Path, device: str) -> dict[str, Command]:
    path = workloads.images(folder)
    devices = [f"members.{file.stem}.device={device}" for file in folder.glob("*.npz")]
    return {
        BARE: Command(["-m", "benchmarks.speed.bare", folder, "--device", device], cores=1),
        "pfl-research": Command(
            ["-m", "benchmarks.speed.pfl_fedavg", folder, "--device", device], cores=1, isolated=True
        ),
        "A market": market(path, "task.model=cnn", *devices),
    }


WORKLOADS = {"mlp": on_tables, "cnn": on_images}


def measure(model: str, device: str, repeats: int) -> Iterator[list[object]]:
    with tempfile.TemporaryDirectory() as scratch:
        timings = in_turns(WORKLOADS[model](Path(scratch, model), device), repeats)
    for label, own in timings.items():
        yield [model.upper(), label, *compared(own, timings[BARE])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for the CNN")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print_table(
        ["Network", "Run by", *COMPARED],
        (line for model in args.models for line in measure(model, args.device, args.repeats)),
    )
