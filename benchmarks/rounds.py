"""Memory and checkpoint size over 200 rounds of a 1 MB model. It reads Linux's /proc."""

import os
import tempfile
from pathlib import Path

import alphatune
from benchmarks.cases import CASES
from benchmarks.harness import print_table

KEYS = {"rounds": 200, "task.model_options.hidden": [1270], "training.steps": 1}
SHOWN = (20, 100, 200)


def main(out: Path) -> None:
    seen: dict[tuple[str, int], list[str]] = {}

    def note(phase: str, done: int, total: int) -> None:
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        stored = [(out / name).stat().st_size for name in ("checkpoint.safetensors", "ledger.jsonl")]
        if done in SHOWN:
            seen.setdefault(
                (phase, done), [f"{resident / 1e6:.0f} MB", *(f"{n / 1e6:.2f} MB" for n in stored)]
            )

    case = CASES["disjoint"](1)
    alphatune.run(case.market(KEYS | {"audit.keep": "requests"}), out, case.bids(), progress=note)
    print_table(
        ["Phase", "Round", "Memory", "Checkpoint", "Ledger"],
        [[*when, *sizes] for when, sizes in seen.items()],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
