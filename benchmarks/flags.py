"""Whether the checks on the pilots' updates catch a member that scales them, or replays the last step.

    python -m benchmarks.flags --seeds 1

The largest member cheats, and then the smallest. `benchmarks.payments` counts the flags on honest members.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import cheats, harness
from benchmarks.cases import Case
from benchmarks.payments import by_size, with_seed
from benchmarks.pilots import piloted
from benchmarks.tables import TABLES

FACTORS = (2, 3, 4, 6, 10, 20)


def cheating(case: Case, name: str, folder: Path) -> list[str]:
    """The least factor flagged, what the cheat earns just under it, and whether a replay is flagged."""
    honest = unseen = piloted(case, folder / "pilots.json")
    caught = "none"
    for factor in FACTORS:
        run = piloted(
            case, folder / f"pilots-times-{factor}-{name}.json", cheats.scaling_updates(name, factor)
        )
        if name in run.flagged("scales-updates"):
            caught = str(factor)
            break
        unseen = run
    replay = piloted(case, folder / f"pilots-replay-{name}.json", cheats.replaying_merged_steps(name))
    earned = f"{honest.earned_by(name):.0%}, {unseen.earned_by(name):.0%}"
    return [caught, earned, "yes" if name in replay.flagged("replays-updates") else "no"]


def measure(table: str, seeds: Sequence[int], out: Path) -> Iterator[list[object]]:
    for seed in seeds:
        case = with_seed(table, seed)
        largest, *_, smallest = by_size(case)
        for size, name in (("largest", largest), ("smallest", smallest)):
            yield [table, seed, size, *cheating(case, name, out / f"table-{table}" / str(seed))]


if __name__ == "__main__":
    args = harness.arguments(__doc__, TABLES)
    harness.print_table(
        ["Table", "Seed", "Cheat", "Least factor flagged", "Earns honestly, and unflagged", "Replay flagged"],
        (line for table in args.cases for line in measure(table, args.seeds, args.out)),
    )
