"""How much of the gap between training alone and pooling all rows the personal models close.

    python -m benchmarks.personal

Nobody bids or asks. Losses are means over the members' test rows, then over members and seeds. `unpaid` is
FedAvg with fine-tuning at its best: each member keeps it or its solo model, as it does for its personal one.
"""

from functools import partial
from pathlib import Path

import numpy as np

import alphatune
from benchmarks import harness, rivals
from benchmarks.cases import Case
from benchmarks.tables import TABLES

MODELS = ("solo", "fedavg", "unpaid", "delivered", "personal")


def market_losses(case: Case, folder: Path) -> dict[str, dict[str, float]]:
    result = alphatune.run(case.market({"personal.trees": False}), folder)
    losses = result.to_frame("scores").query("metric == 'loss'").set_index(["model", "member"])["score"]
    return {model: losses[model].to_dict() for model in MODELS}


def main() -> None:
    arguments = harness.arguments(__doc__, TABLES)
    rows, closed = [], []
    for table in arguments.cases:
        found = []
        for seed in arguments.seeds:
            case, folder = TABLES[table](seed), arguments.out / f"table-{table}" / str(seed)
            found.append(
                harness.remembered(folder / "rivals.json", partial(rivals.losses, case))
                | harness.remembered(folder / "personal.json", partial(market_losses, case, folder / "free"))
            )
        loss = {model: np.mean([list(each[model].values()) for each in found]) for model in found[0]}
        alone, pooled = (
            min(loss[f"{family} {how}"] for family in rivals.FAMILIES) for how in ("alone", "pooled")
        )
        closed.append((alone - loss["personal"]) / (alone - pooled))
        rows.append([table, *(f"{value:.3f}" for value in loss.values()), f"{closed[-1]:.0%}"])
    harness.print_table(["Table", *loss, "Gap closed"], rows)
    print(f"Mean: {np.mean(closed):.0%}")


if __name__ == "__main__":
    main()
