import copy

import numpy as np
import pytest
import torch
from torch import nn

import alphatune
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.network import Network
from alphatune.learners.network.training import Trainer, learning_rate
from alphatune.rows.batches import Rows
from alphatune.tasks.scores import scores_for
from alphatune.torch_runtime import CPU
from tests.markets import LEAN, blobs, ledger_state, market, member_data, pair

PLAIN = {"clip": 0, "weight_decay": 0}
HYPERPARAMETERS = {
    "momentum": {"momentum": 0.9, "weight_decay": 0.1},
    "adamw": {"optimizer": "adamw", "lr": 0.05, "weight_decay": 0.1},
    "fedprox": {"proximal": 0.7},
    "clip": {"clip": 0.1},
}


def dotted(training):
    return {f"training.{key}": value for key, value in training.items()}


@pytest.mark.parametrize("training", HYPERPARAMETERS.values(), ids=HYPERPARAMETERS)
def test_a_round_is_what_plain_pytorch_does(training):
    terms = market(dotted(PLAIN | training | {"epochs": 5, "batch_size": 100})).terms
    hyperparameters, (inputs, labels) = terms.training.hyperparameters(), blobs(0)
    torch.manual_seed(0)
    theirs = nn.Linear(4, 3)
    network, origin = (
        Network(copy.deepcopy(theirs), CPU),
        nn.utils.parameters_to_vector(theirs.parameters()).detach(),
    )
    trainer = Trainer(
        "a", terms, network, Loss(scores_for("classification")), Rows(inputs.__getitem__, labels)
    )
    delta = trainer.train(network.snapshot(), hyperparameters, t=1).update.delta

    if "optimizer" in training:
        optimizer = torch.optim.AdamW(
            theirs.parameters(), hyperparameters.lr, weight_decay=hyperparameters.weight_decay
        )
    else:
        optimizer = torch.optim.SGD(
            theirs.parameters(),
            hyperparameters.lr,
            hyperparameters.momentum,
            weight_decay=hyperparameters.weight_decay,
        )
    for _ in range(5):
        optimizer.zero_grad()
        distance = (nn.utils.parameters_to_vector(theirs.parameters()) - origin).square().sum()
        (
            nn.functional.cross_entropy(theirs(inputs), labels) + hyperparameters.proximal / 2 * distance
        ).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), hyperparameters.clip or torch.inf)
        optimizer.step()
    assert delta == pytest.approx(
        (nn.utils.parameters_to_vector(theirs.parameters()) - origin).tolist(), abs=1e-5
    )


@pytest.mark.parametrize(
    ("training", "rates"),
    [
        ({"schedule": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine"}, [1, 0.853553, 0.5, 0.146447]),
        ({"lr_decay": 0.5}, [1, 0.5, 0.25, 0.125]),
    ],
)
def test_the_rate_decays_by_round(training, rates):
    terms = market(dotted(training | {"lr": 1})).terms
    assert [learning_rate(terms, terms.training.hyperparameters(), t) for t in (1, 2, 3, 4)] == pytest.approx(
        rates, abs=1e-6
    )


def test_class_weights_raise_the_recall_of_a_rare_class(tmp_path):
    members = {
        name: member_data(i, 200, held_out=200, classes=(0,) * 19 + (1,)) for i, name in enumerate("ab")
    }
    keys = LEAN | {"rounds": 4, "appraisal.rounds": 1}
    plain, balanced, by_name = (
        alphatune.appraise(market(keys | {"training.class_weights": w}, members), tmp_path / str(i)).scores[
            "a"
        ]["fedavg"]["recall"]
        for i, w in enumerate((None, "balanced", {"1": 9}))
    )
    assert min(balanced, by_name) > plain


OPTIMISERS = {
    "fedavgm": {"proximal": 0.1, "steps": 3},
    "fedadam": {"server_lr": 0.1, "optimizer": "adamw", "lr": 0.05, "clip": 1.0},
    "fedyogi": {"server_lr": 0.1, "momentum": 0.5, "schedule": "cosine", "class_weights": "balanced"},
}


@pytest.mark.parametrize(
    ("server", "appraisal", "tuning"),
    [
        ("fedavgm", "in-run", "steer"),
        ("fedavgm", "exact", "halving"),
        ("fedadam", "probe", "steer"),
        ("fedadam", "in-run", "halving"),
        ("fedyogi", "shapley", "steer"),
        ("fedyogi", "probe", "halving"),
    ],
)
def test_every_optimiser_learns_under_either_tuning_and_each_appraisal(server, appraisal, tuning, tmp_path):
    keys = {"appraisal.method": appraisal, "appraisal.rounds": 1, "tuning.method": tuning, "rounds": 6}
    keys |= LEAN | {"tuning.candidates": 4} | dotted(OPTIMISERS[server] | {"server": server})
    result = alphatune.run(market(keys, {"a": member_data(0), "b": member_data(1)}), tmp_path)
    for model in ("fedavg", "delivered"):
        assert np.mean([scores[model]["accuracy"] for scores in result.scores.values()]) > 0.7


@pytest.mark.parametrize("length", ["epochs", "steps"])
def test_fedex_searches_every_number_of_local_training(length, tmp_path):
    listed = {key: [0.5, 0.1] for key in ("lr", "lr_decay", "momentum", "weight_decay", "proximal", "clip")}
    listed |= {"batch_size": [8, 16, 32], length: [1, 2]}
    theta = ledger_state(alphatune.run(pair(LEAN | dotted(listed)), tmp_path)).tuning_rounds[-1].theta
    assert {key: len(values) for key, values in theta.items()} == {key: len(v) for key, v in listed.items()}
    assert all(len(set(values)) > 1 for values in theta.values())


@pytest.mark.parametrize(("keys", "size"), [({}, 100), ({"training.batch_size": 32}, 32)])
def test_a_large_member_takes_larger_batches_unless_the_terms_state_their_size(keys, size):
    usual = market(keys).terms.training.hyperparameters()
    assert (usual.batch_for(32_000), usual.batch_for(100_000)) == (32, size)
    assert usual.effort(100_000) == pytest.approx(usual.lr * 100_000 / size)


@pytest.mark.parametrize("loss", [None, nn.L1Loss(), lambda outputs, targets: (outputs - targets).abs()])
def test_a_regression_predicts_in_the_labels_own_units_under_any_loss(loss, tmp_path):
    members = {
        name: {key: (x, 1000 + 50 * x[:, 0]) for key, (x, _) in member_data(i, 256).items()}
        for i, name in enumerate("ab")
    }
    keys = {"task.kind": "regression", "task.loss": loss, "training.lr": 0.05, "rounds": 6}
    keys |= LEAN | {"appraisal.rounds": 1}
    result = alphatune.run(market(keys, members), tmp_path)
    inputs, labels = members["a"]["test"]
    scores, errors = result.scores["a"]["delivered"], result.predict(inputs)["prediction"] - labels.numpy()
    assert scores["r2"] > 0.9 and scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    scale = ledger_state(result).agreed.data_schema.target_scale
    expected = scores["mae"] / scale if loss else (scores["rmse"] / scale) ** 2
    assert scores["loss"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "weights",
    [{"training.class_weights": {"1": 9}}, {"task.loss": nn.CrossEntropyLoss(torch.tensor([1.0, 9.0]))}],
    ids=["key", "loss"],
)
def test_steering_under_class_weights_does_not_favour_a_member_for_lacking_the_rare_class(weights, tmp_path):
    rare = {"rows": 200, "held_out": 200, "classes": (0,) * 9 + (1,)}
    members = {
        "buyer": member_data(0, **rare) | {"bid": "100"},
        "alike": member_data(1, **rare),
        "lacking": member_data(2, 200, classes=(0,)),
    }
    result = alphatune.run(
        market(LEAN | weights | {"rounds": 6, "appraisal.rounds": 1, "appraisal.folds": 1}, members), tmp_path
    )
    scores, error = result.scores["buyer"], result.score_errors["buyer"]["fedavg"]["recall"]
    assert result.weights["lacking"] < 1 / 3
    assert scores["delivered"]["recall"] > scores["fedavg"]["recall"] - error


def test_the_loss_under_class_weights_is_that_of_the_probabilities_less_the_weights(tmp_path):
    members = {name: member_data(i, 100, classes=(0, 0, 0, 1)) for i, name in enumerate("ab")}
    keys = {"rounds": 2, "training.class_weights": {"1": 4}, "appraisal.folds": 2}
    result, (inputs, labels) = alphatune.run(market(keys, members), tmp_path), members["a"]["test"]
    odds = result.predict(inputs, member="a").filter(like="probability").to_numpy() / [1, 4]
    expected = -np.log(odds[np.arange(len(labels)), labels] / odds.sum(axis=1)).mean()
    assert result.scores["a"]["personal"]["loss"] == pytest.approx(expected, rel=1e-4)
