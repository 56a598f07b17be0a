"""The default training: early stopping, and settings that neither explode nor pay for calibration."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy

import alphatune
from alphatune.coordinator.stopping import improves
from alphatune.learners.network import offsets
from alphatune.learners.network.loss import by_autograd
from alphatune.learners.network.offsets import calibrated
from tests.markets import LEAN, appraised


def market(frames, **keys):
    members = {name: {"data": frame} for name, frame in zip("abc", frames, strict=True)}
    return alphatune.Market(members=members, rules={"reserve": "5"}).replace(LEAN | keys)


def noisy(seed):
    """One weak signal among thirty columns, which a network soon learns by heart."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(160, 30))).add_prefix("x")
    return frame.assign(label=frame["x0"] + rng.normal(size=160) > 0)


def correlated(seed):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(160, 1))
    frame = pd.DataFrame(common + 0.15 * rng.normal(size=(160, 22))).add_prefix("x")
    return frame.assign(label=common[:, 0] + 0.2 * rng.normal(size=160))


def mean_loss(result, model):
    return np.mean([scores[model]["loss"] for scores in result.scores.values()])


def test_early_stopping_keeps_fedavg_and_the_delivered_model_from_overfitting(tmp_path):
    stopped = market(map(noisy, range(3)), **{"appraisal.folds": 1, "rounds": 20})
    training = stopped.terms.training.model_dump(include={"lr", "weight_decay", "server", "server_momentum"})
    unstopped = stopped.replace({"training": training | {"early_stopping": False}})
    with_it, without = (
        alphatune.run(stopped, tmp_path / "with"),
        alphatune.run(unstopped, tmp_path / "without"),
    )
    for model in ("fedavg", "delivered"):
        assert mean_loss(with_it, model) < min(np.log(2), 0.8 * mean_loss(without, model))


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_the_defaults_fit_correlated_columns(model, tmp_path):
    keys = {"task.kind": "regression", "task.model": model, "appraisal.folds": 1, "rounds": 20}
    result = alphatune.run(market(map(correlated, range(3)), **keys), tmp_path)
    assert max(mean_loss(result, "fedavg"), mean_loss(result, "delivered")) < 0.1


@pytest.mark.parametrize(
    "keys", [{"training.early_stopping": False}, {"tuning.method": "halving"}, {"appraisal.method": "probe"}]
)
def test_the_fast_defaults_need_early_stopping_in_both_phases(keys):
    frames = list(map(noisy, range(3)))
    assert market(frames).terms.training.server == "nesterov"
    assert market(frames, **keys).terms.training.server == "fedavg"


def test_an_inflated_score_does_not_choose_the_round():
    terms, old = market(map(noisy, range(3))).terms, dict.fromkeys("abc", 0.5)
    new = {"a": 0.49, "b": 0.49, "c": 1e6}
    assert improves(terms, old, new, {"a": 0.45, "b": 0.45, "c": 0.1})
    assert not improves(terms, old, new, {"a": 0.1, "b": 0.1, "c": 0.8})


def test_making_an_overconfident_model_less_so_earns_nothing_and_more_confidence_can():
    generator = torch.Generator().manual_seed(0)
    truth = torch.randn(4000, 2, generator=generator)
    labels = torch.multinomial(truth.softmax(dim=1), 1, generator=generator)[:, 0]

    def gradient_along_confidence(objective, confidence):
        return float((objective(confidence * truth, labels)[1] * confidence * truth).sum())

    plain = partial(by_autograd, cross_entropy)
    assert abs(gradient_along_confidence(calibrated(plain), 2)) < 0.1 * gradient_along_confidence(plain, 2)
    assert gradient_along_confidence(calibrated(plain), 0.5) < -0.05


def test_base_rate_offsets_compare_shares_among_the_classes_that_a_member_has():
    pooled = torch.tensor([600, 200, 200])
    assert offsets.base_rate_offsets(torch.tensor([10, 10, 0]), pooled).exp().tolist() == pytest.approx(
        [2 / 3, 2, 1]
    )
    assert offsets.base_rate_offsets(torch.tensor([0, 7, 0]), pooled).tolist() == [0, 0, 0]


def test_a_seller_earns_nothing_for_teaching_that_rows_like_its_own_have_its_base_rate(tmp_path):
    def rows(seed, count, lean):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(count, 2)) + lean, columns=["p", "q"])
        return frame.assign(label=rng.random(count) < 1 / (1 + np.exp(-2 * frame["p"])))

    shuffled = rows(2, 600, -1.5).assign(label=lambda frame: frame["label"].to_numpy()[::-1])
    state = appraised(market([rows(0, 300, 0), rows(1, 300, 0), shuffled], rounds=8), tmp_path)
    (_, honest, cheat) = (row[0] for row in state.appraisal.benefit)
    assert cheat < 0.03 * honest
