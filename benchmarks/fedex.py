"""FedEx's settings, when the learning rate listed first is far too small: weighted test loss."""

import statistics
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.cases import CASES
from benchmarks.harness import arguments, print_table, remembered
from benchmarks.tuning import figures, tune

RATES = {"wide": [0.005, 0.05, 0.5], "low": [0.0005, 0.005, 0.05]}
SETTINGS = list(product(("auto", "aggressive", "adaptive"), (True, False)))


def loss(name: str, rates: str, schedule: str, diff: bool, seed: int, out: Path) -> float:
    drawn = CASES[name](seed)
    case = replace(drawn, keys=drawn.keys | {"training.lr": RATES[rates], "personal.enabled": False})
    folder = out / f"{name}+{rates}" / str(seed)
    job = partial(tune, case, folder, {"tuning.fedex.schedule": schedule, "tuning.fedex.diff": diff})
    return figures(remembered(folder / f"{schedule}-{diff}.json", job))["loss"]


if __name__ == "__main__":
    args = arguments(__doc__, ["small-buyer", "dirichlet-6"])
    columns = list(product(args.cases, RATES))

    def mean(*keys: str | bool) -> str:
        return f"{statistics.mean(loss(*keys, seed, args.out) for seed in args.seeds):.3f}"

    print_table(
        ["Schedule", "diff", *map(", ".join, columns)],
        ([*setting, *(mean(*column, *setting) for column in columns)] for setting in SETTINGS),
    )
