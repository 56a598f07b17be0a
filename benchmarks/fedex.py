"""FedEx's settings, when the first learning rate listed is ten times too small: weighted test loss."""

import statistics
from functools import partial
from pathlib import Path

from benchmarks.cases import CASES, Case
from benchmarks.harness import arguments, print_table, remembered
from benchmarks.tuning import figures, tune

RATES = [0.005, 0.05, 0.5]
SETTINGS = [(schedule, diff) for schedule in ("auto", "aggressive", "adaptive") for diff in (True, False)]


def loss(name: str, seed: int, out: Path, schedule: str, diff: bool) -> float:
    drawn = CASES[name](seed)
    case = Case(seed, drawn.members, drawn.buyer, drawn.keys | {"training.lr": RATES})
    folder = out / f"{name}+fedex" / str(seed)
    job = partial(tune, case, folder, {"tuning.fedex.schedule": schedule, "tuning.fedex.diff": diff})
    return figures(remembered(folder / f"{schedule}-{diff}.json", job))["loss"]


if __name__ == "__main__":
    args = arguments(__doc__, ["small-buyer", "dirichlet-6"])
    print_table(
        ["Schedule", "diff", *args.cases],
        (
            [*setting]
            + [
                f"{statistics.mean(loss(c, s, args.out, *setting) for s in args.seeds):.3f}"
                for c in args.cases
            ]
            for setting in SETTINGS
        ),
    )
