"""What boosting costs: how one round grows with the rows and the members, and what it adds when deployed.

The second part needs a network namespace that has only loopback, whose every packet is then the market's:

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.speed.boosting'
"""

import tempfile
from pathlib import Path

import alphatune
from alphatune.methods.boosting import TREES_A_ROUND
from alphatune.records import files
from alphatune.records.store import read_state
from alphatune.report.notation import size
from benchmarks.deployment import used_by
from benchmarks.harness import print_table
from benchmarks.speed import workloads
from benchmarks.trees import boosting_clock

SIZES = (6, 10_000), (6, 100_000), (60, 100_000)
"""The members, and their rows in all."""
BRIEF = {"rounds": 1, "appraisal.folds": 1}
"""With these a market has one round of boosting, and little else."""


def seconds_of_a_round(members: int, rows: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        path = workloads.long_tables(Path(scratch, "rows"), [rows // members] * members)
        market, (clock, note) = alphatune.Market.from_toml(path).replace(BRIEF), boosting_clock()
        alphatune.run(market, Path(scratch, "run"), workers=1, progress=note)
    return clock[-1] - clock[0]


def deployed() -> list[object]:
    """The exchanges and the bytes that trees add to a rehearsal, and whether it gives the model of `run`."""
    with tempfile.TemporaryDirectory() as scratch:
        path, out = workloads.long_tables(Path(scratch, "rows"), [1_000] * 3), Path(scratch)
        (bare := path.with_stem("bare")).write_text(f"personal.trees = false\n{path.read_text()}")
        (_, carried), (_, without) = (used_by("rehearse", p, "--out", out / p.stem) for p in (path, bare))
        alphatune.run(alphatune.Market.from_toml(path), out / "plain", workers=1)
        models = {(out / name / files.MODEL).read_bytes() for name in (path.stem, "plain")}
        exchanges = 1 + len(read_state(out / path.stem).boosting_rounds) * (TREES_A_ROUND + 1)
    return [exchanges, size(without), size(carried - without), "yes" if len(models) == 1 else "NO"]


if __name__ == "__main__":
    seconds = [seconds_of_a_round(*each) for each in SIZES]
    print_table(
        ["Members", "Rows", "CPU time of a round", "Growth"],
        (
            [members, f"{rows:,}", f"{own:.1f} s", f"{own / seconds[0]:.1f}×"]
            for (members, rows), own in zip(SIZES, seconds, strict=True)
        ),
    )
    print_table(["Exchanges added", "Packets without trees", "Packets added", "Same model"], [deployed()])
