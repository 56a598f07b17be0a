"""Rare events on bird strikes, and survival on Fed-TCGA-BRCA, with the defaults and no bids.

    python -m benchmarks.kinds

Fed-TCGA-BRCA was collected by The Cancer Genome Atlas Research Network (Liu et al. 2018), and divided into
regions and splits by Andreux et al. (2020) and FLamby.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import alphatune
from alphatune.tasks.measurement import Predictions
from alphatune.tasks.metrics import measure
from benchmarks import harness
from benchmarks.cases import DATA, Case
from benchmarks.tables import birds

NETWORKS = ("solo", "fedavg", "delivered", "personal")
MODELS = ("trees", *NETWORKS)
RARE_METRICS = ("average_precision", "positive_recall", "positive_precision", "calibration_error", "accuracy")


def tcga(seed: int) -> Case:
    """Six regions, each with its published test rows. The seed picks the validation rows from the rest."""
    folder = DATA / "tcga_brca"
    table = pd.read_csv(folder / "brca.csv").merge(pd.read_csv(folder / "train_test_split.csv"), on="pid")
    parts = {fold: rows.drop(columns=["pid", "fold", "fold2"]) for fold, rows in table.groupby("fold2")}
    members = {f"region-{i}": {"data": parts[f"train_{i}"], "test": parts[f"test_{i}"]} for i in range(6)}
    return Case(seed, members, "region-0", {"task.kind": "survival", "task.label": "T", "task.event": "E"})


def c_index(risks: Any, rows: pd.DataFrame) -> float:
    predictions = Predictions(np.asarray(risks), rows[["T", "E"]].to_numpy(), np.zeros(len(rows)))
    measured = measure("c_index", predictions)
    return measured.value if measured else float("nan")


def survival_scores(case: Case, folder: Path) -> dict[str, list[float]]:
    """Each model's C-index on all test rows, if all regions share it, and as the mean of the regions."""
    result = alphatune.run(case.market(), folder)
    tested = pd.concat([member["test"] for member in case.members.values()])
    return {
        model: [
            c_index(result.predict(tested, model).risk, tested)
            if model in ("fedavg", "delivered")
            else np.nan,
            np.array([scores[model]["c_index"] for scores in result.scores.values()], float).mean(),
        ]
        for model in NETWORKS
    }


def rare_scores(case: Case, folder: Path) -> dict[str, Any]:
    return alphatune.run(case.market({"personal.trees": True}), folder).scores


def print_survival(runs: list[dict[str, list[float]]]) -> None:
    rows = [[model, *(_spread([run[model][i] for run in runs]) for i in range(2))] for model in NETWORKS]
    harness.print_table(["Model", "All test rows", "Mean of regions"], rows)


def print_rare(runs: list[dict[str, Any]]) -> None:
    rows = []
    for model in MODELS:
        by_metric = {
            m: np.array([[own[model][m] for own in run.values()] for run in runs]) for m in RARE_METRICS
        }
        means = [_spread(scores.mean(axis=1)) for scores in by_metric.values()]
        rows.append([model, *means, f"{by_metric['positive_recall'].min():.3f}"])
    harness.print_table(["Model", *RARE_METRICS, "Lowest recall of any airline"], rows)


def _spread(by_seed: Any) -> str:
    if np.isnan(by_seed).any():
        return ""
    return f"{np.mean(by_seed):.3f} ({np.min(by_seed):.3f} to {np.max(by_seed):.3f})"


def main() -> None:
    cases = {"birds": (birds, rare_scores, print_rare), "tcga": (tcga, survival_scores, print_survival)}
    arguments = harness.arguments(__doc__, cases)
    for name in arguments.cases:
        case, score, show = cases[name]
        folders = {seed: arguments.out / f"kinds-{name}" / str(seed) for seed in arguments.seeds}
        show(
            [
                harness.remembered(folder / "scores.json", partial(score, case(seed), folder / "run"))
                for seed, folder in folders.items()
            ]
        )


if __name__ == "__main__":
    main()
