"""Counts and amounts: a market with one pilot and no bids, against a GLM and LightGBM on pooled rows.

    python -m benchmarks.counts

A figure is the mean test deviance of the members, each counted by its test rows. The rivals are trained as
`benchmarks.rivals` says.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import torch
from sklearn.metrics import mean_tweedie_deviance
from threadpoolctl import threadpool_limits

import alphatune
from alphatune.schema import Schema
from alphatune.tasks.regression.links import POWERS, link_of
from benchmarks import harness, rivals
from benchmarks.cases import Case
from benchmarks.tables import costs, deaths, visits

CASES = {"visits": visits, "deaths": deaths, "costs": costs}
MODELS = ("solo", "delivered", "personal")


def constant(schema: Schema, train: rivals.Split, inputs: np.ndarray) -> Iterator[np.ndarray]:
    _, targets, weights = rivals.with_weights(schema, train)
    yield np.full(len(inputs), np.average(targets, weights=weights))


def boosted(schema: Schema, train: rivals.Split, inputs: np.ndarray) -> Iterator[np.ndarray]:
    """Three sizes of tree and two of leaf, at every tenth of 200 rounds."""
    known, targets, weights = rivals.with_weights(schema, train)
    settings = {"objective": schema.distribution, "tweedie_variance_power": POWERS["tweedie"], "seed": 0}
    settings |= {"learning_rate": 0.05, "feature_fraction": 0.6, "num_threads": 1, "verbose": -1}
    for leaves, fewest in product((3, 7, 15), (20, 100)):
        shape = {"num_leaves": leaves, "min_data_in_leaf": fewest}
        model = lightgbm.train(
            settings | shape, lightgbm.Dataset(known, targets.copy(), weight=weights.copy()), 200
        )
        logs = np.zeros(len(inputs))
        for start in range(0, 200, 10):
            logs += model.predict(inputs, start, 10, raw_score=True, num_threads=1)
            yield np.exp(logs)


RIVALS = {"constant": constant, "GLM": rivals.linear, "LightGBM": boosted}


def deviances(case: Case, folder: Path) -> dict[str, float]:
    """Each model's deviance, and the personal models' predicted total over the true one on all the rows."""
    result, (schema, members) = (
        alphatune.run(case.market({"appraisal.folds": 1}), folder),
        rivals.splits_of(case),
    )
    rows, power = [len(own["test"][1]) for own in members.values()], POWERS[schema.distribution]
    loss_at_zero = link_of(schema).losses(torch.zeros(1), torch.zeros(1)).item()
    per_loss = mean_tweedie_deviance([0], [schema.target_mean], power=power) / loss_at_zero
    with threadpool_limits(1):
        losses = {name: rivals.test_losses(RIVALS[name], schema, [*members.values()]) for name in RIVALS}
    found = {name: np.multiply(each, per_loss) for name, each in losses.items()}
    found |= {model: [result.scores[name][model]["deviance"] for name in members] for model in MODELS}
    tables = {name: member["data"] for name, member in case.members.items()}
    predicted = sum(result.predict(table, member=name).prediction.sum() for name, table in tables.items())
    total = predicted / sum(table[schema.label].sum() for table in tables.values())
    return {name: float(np.average(each, weights=rows)) for name, each in found.items()} | {"total": total}


def main() -> None:
    args, rows = harness.arguments(__doc__, CASES), []
    for name in args.cases:
        by_seed = []
        for seed in args.seeds:
            folder = args.out / f"counts-{name}" / str(seed)
            job = partial(deviances, CASES[name](seed), folder / "run")
            by_seed.append(harness.remembered(folder / "figures.json", job))
        rows.append([name, *(f"{np.mean([each[key] for each in by_seed]):.4g}" for key in by_seed[0])])
    harness.print_table(["Table", *RIVALS, *MODELS, "Predicted total"], rows)


if __name__ == "__main__":
    main()
