"""What the seller with flipped labels earns of the small buyer's bid, with the MLP and with the CNN.

python -m benchmarks.flipped
"""

from collections.abc import Sequence
from pathlib import Path

from benchmarks import harness
from benchmarks.cases import CASES
from benchmarks.pilots import piloted

SELLERS = ("same", "noisy", "flipped")


def measure(name: str, seeds: Sequence[int], out: Path) -> list[object]:
    runs = [piloted(CASES[name](seed), out / name / str(seed) / "pilots.json") for seed in seeds]
    index = runs[0].terms.members.index
    earned = [
        ", ".join(f"{abs(run.shares[index('buyer'), index(seller)]):.1%}" for run in runs)
        for seller in SELLERS
    ]
    return [name, *earned, sum(len(run.flags) for run in runs)]


if __name__ == "__main__":
    args = harness.arguments(__doc__, ["small-buyer", "cnn-small-buyer"])
    harness.print_table(
        ["Case", *(f"`{seller}` earns" for seller in SELLERS), "Flags"],
        (measure(name, args.seeds, args.out) for name in args.cases),
    )
