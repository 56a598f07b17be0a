"""What deployment costs: each market is run on one machine, and then rehearsed over NVIDIA FLARE.

Run it in a network namespace that has only loopback:

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.deployment'
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import alphatune
from benchmarks.harness import print_table


class Case(NamedTuple):
    members: int
    rounds: int
    hidden: list[int]


CASES = {
    "small": Case(members=3, rounds=30, hidden=[64]),
    "ten-members": Case(members=10, rounds=10, hidden=[64]),
    "25-mb": Case(members=3, rounds=3, hidden=[2500, 2500]),
}
PHASES = ("appraisal-round", "tuning-round")
COLUMNS, ROWS = 20, 200


def write_market(case: Case, folder: Path) -> Path:
    text = f'rounds = {case.rounds}\ntask.model_options.hidden = {case.hidden}\nrules.reserve = "5"\n'
    for index in range(case.members):
        labels = np.arange(ROWS) % 3
        inputs = np.random.default_rng(index).normal(size=(ROWS, COLUMNS)) + np.eye(COLUMNS)[labels]
        pd.DataFrame(inputs).add_prefix("x").assign(label=labels).to_csv(folder / f"{index}.csv", index=False)
        text += f'members.m{index} = {{ data = "{index}.csv", bid = "{0 if index else 100}" }}\n'
    (folder / "market.toml").write_text(text)
    return folder / "market.toml"


def timed(out: Path, *command: str | Path) -> tuple[float, list[float]]:
    """Seconds for the whole command, and for a mean round of each phase, from watching the ledger grow."""
    ledger, ends, began = out / "ledger.jsonl", {phase: list[float]() for phase in PHASES}, time.monotonic()
    arguments, read = [sys.executable, "-m", "alphatune", *command, "--out", out], 0
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.01)
            if ledger.exists() and (length := ledger.stat().st_size) > read:
                text, read = ledger.read_text(), length
                for phase, times in ends.items():
                    times += [time.monotonic()] * (text.count(f'"kind":"{phase}"') - len(times))
    if process.returncode:
        sys.exit(f"alphatune {command[0]} failed")
    rounds = [statistics.mean(after - before for before, after in pairwise(ends[p])) for p in PHASES]
    return time.monotonic() - began, rounds


def measure(name: str) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        market, case = write_market(CASES[name], Path(scratch)), CASES[name]
        plain, deployed = Path(scratch, "plain"), Path(scratch, "deployed")
        _, here = timed(plain, "run", market, "--workers", "1")
        whole, there = timed(deployed, "rehearse", market)
        model, original = ((out / "model.safetensors").read_bytes() for out in (deployed, plain))
        same = model == original and alphatune.verify(deployed).payments == alphatune.load(plain).payments
    rounds = [f"{b:.2f} s ({b - a:+.2f})" for a, b in zip(here, there, strict=True)]
    size = f"{len(model) / 1e6:.2f} MB"
    return [case.members, size, case.rounds, *rounds, f"{whole:.0f} s", "yes" if same else "NO"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    print_table(
        ["Members", "Model", "Rounds", "Appraisal round", "Tuning round", "Whole rehearsal", "Same result"],
        [measure(name) for name in parser.parse_args().cases],
    )
