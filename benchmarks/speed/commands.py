"""How long the commands that train nothing take to answer."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import alphatune
from benchmarks.harness import print_table

COMMANDS = {"--help": 0, "verify run": 0, "check market.toml --set rouns=3": 2}
"""Each with its exit status."""


def answer(command: str, folder: str) -> None:
    program = Path(sys.executable).with_name("alphatune")
    done = subprocess.run([program, *command.split()], cwd=folder, capture_output=True)
    assert done.returncode == COMMANDS[command], done.stderr


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as demo:
        alphatune.demo(demo)
        times = {c: median(timeit.repeat(partial(answer, c, demo), number=1, repeat=7)) for c in COMMANDS}
    print_table(["Command, on the demo", "Seconds"], ([f"`{c}`", f"{s:.2f}"] for c, s in times.items()))
