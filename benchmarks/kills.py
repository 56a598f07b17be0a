"""Kill runs at random moments, resume each, and compare it with the unbroken run."""

import argparse
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import alphatune
from alphatune.records.store import is_run_directory
from benchmarks.cases import CASES
from benchmarks.harness import print_table

KEYS = {"rounds": 6, "training.lr": [0.05, 0.1], "training.steps": 4, "tuning.candidates": 9}


def stage(folder: Path) -> str:
    ledger = (folder / "ledger.jsonl").read_text() if (folder / "ledger.jsonl").exists() else ""
    reached = [
        name
        for name, kind in {"tuning": "appraised", "publishing": "settled"}.items()
        if f'"{kind}"' in ledger
    ]
    return reached[-1] if reached else "appraisal" if is_run_directory(folder) else "start"


def trial(preset: str, kills: int, folder: Path, rng: random.Random) -> list[object]:
    case = CASES["dirichlet-6"](1)
    market = case.market(KEYS | {"preset": preset})

    def start(out: Path) -> multiprocessing.process.BaseProcess:
        # Forked, so that the moments fall in the run and not in the seconds that importing torch takes.
        process = multiprocessing.get_context("fork").Process(
            target=alphatune.run, args=(market, out, case.bids())
        )
        process.start()
        return process

    unbroken = alphatune.run(market, folder / "unbroken", case.bids())
    began = time.monotonic()
    start(folder / "timed").join()
    duration, stages, same = time.monotonic() - began, Counter[str](), 0
    while stages.total() < kills:
        out = Path(tempfile.mkdtemp(dir=folder))
        process = start(out)
        process.join(rng.uniform(0, duration))
        process.kill()
        process.join()
        if process.exitcode == 0:  # it had finished, so this was no kill
            continue
        stages[stage(out)] += 1
        resumed = alphatune.run(market, out, case.bids())
        model, original = ((r.directory / "model.safetensors").read_bytes() for r in (resumed, unbroken))
        same += (
            model == original
            and resumed.payments == unbroken.payments
            and not alphatune.verify(out).unchecked
        )
    return [preset, kills, ", ".join(f"{count} in {name}" for name, count in stages.items()), same]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=15, help="for each preset")
    count, moments = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Preset", "Kills", "When", "Same model and payments, and verified"],
            (trial(preset, count, Path(scratch) / preset, moments) for preset in ("paper", "recommended")),
        )
