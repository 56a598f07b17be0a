"""How closely each appraisal that retrains agrees with `exact`, off the diagonal, and at what cost."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from torch import nn

import alphatune
from alphatune.learners.network import training
from alphatune.mechanism.randomness import stream
from benchmarks.cases import CASES, Case
from benchmarks.harness import arguments, print_table, remembered


def batch_norm_mlp(input_shape: Sequence[int], outputs: int) -> nn.Module:
    width = int(np.prod(input_shape))
    return nn.Sequential(
        nn.Flatten(), nn.Linear(width, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, outputs)
    )


VARIANTS: dict[str, dict[str, Any]] = {
    "fedadam": {"training.server": "fedadam"},
    "adamw": {"training.optimizer": "adamw"},
    "batchnorm": {"task.model": batch_norm_mlp},
}
ROWS = [*CASES, *(f"dirichlet-6+{variant}" for variant in VARIANTS)]
ROWS.remove("cnn-small-buyer")  # eight exact CNN shadows, which cnn-dirichlet-6 stands in for
ROWS.remove("cnn-disjoint")  # with three members probe is exact, as `disjoint` shows
EVERY_METHOD = ("dirichlet-6",)
SAME_REFERENCE = {"training.clip": 0, "personal.enabled": False}
"""`first-order` cannot follow clipped gradients, so no method clips. Benefit needs no personal model."""


def other_batch_order() -> AbstractContextManager[object]:
    return mock.patch.object(training, "stream", lambda seed, *context: stream(seed + 1, *context))


def appraise(case: Case, keys: dict[str, Any], folder: Path, method: str) -> dict[str, Any]:
    def job() -> dict[str, Any]:
        reordered = method == "reordered"
        market = case.market(SAME_REFERENCE | keys | {"appraisal.method": "exact" if reordered else method})
        with other_batch_order() if reordered else nullcontext():
            preview = alphatune.appraise(market, folder / method)
        flagged = [flag["member"] for flag in preview.flags if flag["kind"] == "treats-shadows-differently"]
        return {"benefit": preview.benefit, "cost": preview.cost["appraisal"], "flagged": flagged}

    return dict(remembered(folder / f"appraisal-{method}.json", job))


def agreement(estimate: dict[str, Any], exact: dict[str, Any]) -> tuple[float, float]:
    """Pearson's r, and the length of the difference over the length of `exact`."""
    off_diagonal = ~np.eye(len(exact["benefit"]), dtype=bool)
    ours, theirs = (np.array(figures["benefit"])[off_diagonal] for figures in (estimate, exact))
    return float(np.corrcoef(ours, theirs)[0, 1]), float(
        np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    )


def measure(row: str, seeds: Sequence[int], out: Path) -> Iterator[list[object]]:
    name, _, variant = row.partition("+")
    runs = [
        partial(appraise, CASES[name](seed), VARIANTS.get(variant, {}), out / row / str(seed))
        for seed in (seeds[:1] if name == "dirichlet-50" else seeds)
    ]
    on_target = all(
        r >= 0.98 and error <= 0.2 for r, error in (agreement(run("probe"), run("exact")) for run in runs)
    )
    methods = ["probe"] if on_target else ["probe", "reordered"]
    for method in methods + (["first-order", "shapley"] if row in EVERY_METHOD else []):
        runs = runs[:1] if method == "shapley" else runs  # it costs 32 FedAvg runs
        pairs = [agreement(run(method), run("exact")) for run in runs]
        yield [
            row,
            "exact, other batch order" if method == "reordered" else method,
            ", ".join(f"{r:.3f}" for r, _ in pairs),
            ", ".join(f"{error:.1%}" for _, error in pairs),
            f"{max(run(method)['cost'] for run in runs):.1f}",
            sum(len(run(method)["flagged"]) for run in runs),
        ]


if __name__ == "__main__":
    args = arguments(__doc__, ROWS)
    print_table(
        ["Case", "Method", "r by seed", "Relative error by seed", "Cost", "Members flagged"],
        (line for row in args.cases for line in measure(row, args.seeds, args.out)),
    )
