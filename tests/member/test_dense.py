from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import cross_entropy

from alphatune.learners.network import built_in
from alphatune.learners.network.custom_loss import CustomLoss
from alphatune.learners.network.loss import Loss, by_autograd
from alphatune.learners.network.network import Network
from alphatune.learners.network.scoring import Scorer
from alphatune.learners.network.training import Trainer
from alphatune.rows.batches import Rows, copy_rows
from alphatune.tasks.regression.links import Logarithm
from alphatune.tasks.regression.scores import Regression
from alphatune.tasks.scores import scores_for
from alphatune.torch_runtime import CPU, repeatable
from tests.markets import market

TERMS = market({"training.clip": 0.5, "training.weight_decay": 0.01, "training.batch_size": 9}).terms


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.lists(st.integers(1, 40), max_size=2), st.integers(2, 11), st.integers(2, 40))
def test_the_written_out_gradients_train_and_score_as_autograd_does(width, hidden, classes, count):
    torch.manual_seed(0)
    network = Network(built_in.mlp([width], classes, hidden), CPU)
    rows = Rows(partial(copy_rows, torch.randn(count, width)), torch.randint(classes, (count,)))
    loss = replace(
        Loss(scores_for("classification")), training_offsets=torch.randn(classes), shift=torch.randn(classes)
    )
    start, scorer = network.snapshot(), Scorer(network, loss, None, None, rows, 0)

    def results():
        trained = Trainer("a", TERMS, network, loss, rows).train(start, TERMS.training.hyperparameters(), 1)
        predicted = scorer.predict(start).outputs
        return trained.update.delta, trained.loss, predicted, scorer.gradient(start, "loss")[1]

    assert network.dense
    with repeatable(threads=1):
        written_out, network.dense = results(), None
        assert all(map(partial(np.allclose, atol=1e-4), written_out, results()))


def with_gaps(targets):
    return targets.where(torch.rand(targets.shape) > 0.2, torch.nan)


KINDS = {
    "classes": (scores_for("classification"), 3, lambda: torch.randint(3, (50,))),
    "labels": (scores_for("multilabel"), 2, lambda: with_gaps(torch.rand(50, 2).round())),
    "a number": (Regression(), 1, lambda: torch.randn(50)),
    "numbers": (Regression(), 2, lambda: with_gaps(torch.randn(50, 2))),
    "counts": (Regression(Logarithm(1.0, 0.7)), 1, lambda: torch.randint(4, (50,)).float()),
    "amounts": (Regression(Logarithm(1.5, 0.5)), 1, lambda: torch.randn(50).relu()),
    "survival": (scores_for("survival"), 2, lambda: torch.stack([torch.rand(50), torch.rand(50).round()], 1)),
}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", KINDS)
def test_each_kinds_written_out_gradient_is_that_of_its_loss(name, is_weighted):
    torch.manual_seed(0)
    kind, width, draw = KINDS[name]
    loss, outputs, targets, weights = Loss(kind), 5 * torch.randn(50, width).double(), draw(), torch.rand(50)
    if is_weighted:
        loss = replace(loss, take_apart=lambda given: (given, weights), training_offsets=torch.randn(width))
    if is_weighted and name == "classes":
        loss = replace(loss, class_weights=(by_class := torch.rand(3)), shift=by_class.log())
    pairs = (loss.gradients, loss.surrogate("loss")), (loss.training_gradients, loss.for_training)
    for written_out, objective in pairs:
        expected = 50 * by_autograd(objective, outputs, targets)[1]
        assert np.allclose(written_out(targets)(outputs.numpy(), slice(None)), expected, atol=1e-5)


def one_round(loss, targets, terms=TERMS):
    torch.manual_seed(0)
    network = Network(built_in.mlp([30], 1 if targets.is_floating_point() else 3, (6, 5)), CPU)
    trainer = Trainer("a", terms, network, loss, Rows(partial(copy_rows, torch.randn(40, 30)), targets))
    return trainer.train(network.snapshot(), terms.training.hyperparameters(), 1)


def test_a_written_out_round_that_explodes_gives_no_update():
    terms = market({"training.clip": 0, "training.lr": 1e9, "training.batch_size": 9}).terms
    assert one_round(Loss(scores_for("regression")), torch.linspace(-1, 1, 40)[:, None], terms).update is None


def test_the_users_own_loss_may_change_the_outputs_in_place():
    def update(tempered):
        custom = CustomLoss(lambda *pair: cross_entropy(tempered(pair[0]), pair[1]), lambda *pair: pair)
        return one_round(Loss(scores_for("classification"), custom), torch.arange(40) % 3).update.delta

    assert np.array_equal(update(lambda outputs: outputs.div_(2)), update(lambda outputs: outputs / 2))


ALTERATIONS = {
    "dropout": lambda module: module.append(nn.Dropout()),
    "a last ReLU": lambda module: module.append(nn.ReLU()),
    "a frozen bias": lambda module: module[1].bias.requires_grad_(False),
    "shared weights": lambda module: setattr(module[3], "weight", module[1].weight),
    "double precision": lambda module: module.double(),
    "a hook on a layer": lambda module: module[1].register_forward_hook(lambda *seen: 2 * seen[-1]),
    "a hook on a gradient": lambda module: module[1].weight.register_hook(torch.triu),
    "another forward": lambda module: setattr(module[2], "forward", torch.tanh),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_a_network_that_the_user_has_altered_is_left_to_autograd(alter):
    alter(module := built_in.mlp([4], 4, [4]))
    assert Network(module, CPU).dense is None
