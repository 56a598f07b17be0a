"""What one large bid buys under each way of tuning: influence-weighted test scores, averaged over seeds.

Halving cannot stop early, and so has slower defaults for training. Early stopping is therefore off for every
method here, so that all of them train alike and share one appraisal.
"""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import alphatune
from benchmarks.cases import CASES, Case
from benchmarks.harness import arguments, print_table, remembered

METRICS = ("loss", "accuracy", "f1")
SAME_TRAINING = {"training.early_stopping": False, "personal.enabled": False}


def tune(case: Case, folder: Path, keys: dict[str, Any]) -> dict[str, Any]:
    appraisal = alphatune.appraise(case.market(), folder / "appraisal").directory
    with tempfile.TemporaryDirectory() as out:
        result = alphatune.run(case.market(keys), out, case.bids(), appraisal)
    return result.model_dump(mode="json", include={"scores", "influence", "cost"}) | {"buyer": case.buyer}


def compare(case: Case, folder: Path) -> dict[str, dict[str, float]]:
    case = replace(case, keys=case.keys | SAME_TRAINING)

    def run(name: str, keys: dict[str, Any]) -> Any:
        return remembered(folder / f"tuning-{name}.json", partial(tune, case, folder, keys))

    steered = run("steer", {})
    fixed = run("influence", {"tuning.method": "halving", "tuning.weights": [steered["influence"]]})
    halved = run("halving", {"tuning.method": "halving"})
    return {
        "solo": figures(steered, "solo"),
        "FedAvg": figures(steered, "fedavg"),
        "weights = influence": figures(fixed),
        "halving": figures(halved),
        "steer": figures(steered),
    }


def figures(result: dict[str, Any], model: str = "delivered") -> dict[str, float]:
    scores, influence = result["scores"], result["influence"]
    weighted = {m: sum(influence[name] * scores[name][model][m] for name in scores) for m in METRICS}
    cost = result["cost"]["tuning"] if model == "delivered" else 1.0
    return weighted | {"buyer": scores[result["buyer"]][model]["accuracy"], "cost": cost}


def measure(name: str, seeds: Sequence[int], out: Path) -> Iterator[list[object]]:
    by_seed = [compare(CASES[name](seed), out / name / str(seed)) for seed in seeds]
    for method in by_seed[0]:
        mean = {key: statistics.mean(s[method][key] for s in by_seed) for key in by_seed[0][method]}
        yield [name, method, *(f"{mean[key]:.3f}" for key in (*METRICS, "buyer")), f"{mean['cost']:.1f}"]


if __name__ == "__main__":
    args = arguments(__doc__, [name for name in CASES if name not in ("dirichlet-50", "cnn-dirichlet-6")])
    print_table(
        ["Case", "Method", "Weighted loss", "Weighted accuracy", "Weighted F1", "Buyer's accuracy", "Cost"],
        (line for name in args.cases for line in measure(name, args.seeds, args.out)),
    )
