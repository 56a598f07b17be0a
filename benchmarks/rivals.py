"""What a member could train without a market, and what pooling every row in one place would give.

Each rival trains on the very rows that the market trains on, chooses its settings on the validation rows,
and is scored on the test rows. Where the label is a number, the linear rival is ridge regression, or
for a count or an amount a GLM with the same deviance.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor

from alphatune.coordinator.agreement import agree
from alphatune.rows.member_data import open_data
from alphatune.schema import Schema
from alphatune.tasks.regression.links import POWERS, link_of
from alphatune.terms import MemberConfig
from benchmarks.cases import Case

Split = tuple[np.ndarray, np.ndarray]
Splits = dict[str, Split]
Family = Callable[[Schema, Split, np.ndarray], Iterator[np.ndarray]]
"""Fits each of its settings to the training rows, and gives that setting's predictions for the inputs."""


def splits_of(case: Case) -> tuple[Schema, dict[str, Splits]]:
    """Each member's rows as the market divides them, with numbers standardised and categories one-hot.

    The labels have the market's scale, without which the two sides' losses would be in different units.
    """
    task = case.market({"task.ramps": 0}).terms.task
    data = {
        name: open_data(name, MemberConfig(**config), task, case.seed)
        for name, config in case.members.items()
    }
    schema = agree({name: own.profile for name, own in data.items()}, task).schema
    rows = {name: {split: own.rows(schema, split) for split in own.splits} for name, own in data.items()}
    return schema, {
        name: {split: (part.take(slice(None)).numpy(), part.targets.numpy()) for split, part in own.items()}
        for name, own in rows.items()
    }


def with_weights(schema: Schema, split: Split) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs, the targets and the weights, which are the exposures where there are any."""
    inputs, targets = split
    return (inputs, *targets.T) if schema.exposure else (inputs, targets, np.ones(len(targets)))


def linear(schema: Schema, train: Split, inputs: np.ndarray) -> Iterator[np.ndarray]:
    for strength in np.logspace(-2, 2, 9):
        if schema.classes:
            model = LogisticRegression(C=strength, max_iter=1000).fit(*train)
            yield _every_class(schema, model.classes_, model.predict_proba(inputs))
        elif schema.has_log_link:
            model = TweedieRegressor(power=POWERS[schema.distribution], alpha=0.01 / strength, max_iter=1000)
            yield model.fit(*with_weights(schema, train)).predict(inputs)
        else:
            yield Ridge(alpha=1 / strength).fit(*train).predict(inputs)


def test_losses(family: Family, schema: Schema, members: Sequence[Splits]) -> list[float]:
    train, validation = (joined([own[split] for own in members]) for split in ("train", "validation"))
    held_out = [validation, *(own["test"] for own in members)]
    inputs, targets, weights = with_weights(schema, joined(held_out))
    cuts = np.cumsum([len(labels) for _, labels in held_out])[:-1]

    def by_part(predicted: np.ndarray) -> list[float]:
        if schema.classes:
            by_row = -np.log(predicted[np.arange(len(targets)), targets])
        else:
            link = link_of(schema)
            by_row = link.losses(torch.tensor(link.outputs_for(predicted)), torch.tensor(targets)).numpy()
        return [float(part.mean()) for part in np.split(by_row * weights, cuts)]

    return min(map(by_part, family(schema, train, inputs)))[1:]


def joined(splits: Sequence[Split]) -> Split:
    inputs, targets = zip(*splits, strict=True)
    return np.concatenate(inputs), np.concatenate(targets)


def _every_class(schema: Schema, seen: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Every class keeps a small probability, even one that the training rows lack, so no loss is infinite."""
    full = np.full((len(probabilities), schema.outputs), 1e-4)
    full[:, seen] += probabilities
    return full / full.sum(axis=1, keepdims=True)
