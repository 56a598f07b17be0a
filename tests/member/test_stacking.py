from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import alphatune
from alphatune.member.data import Rows
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.loss import Loss
from alphatune.member.learning.network import Network
from alphatune.member.learning.runtime import CPU
from alphatune.member.learning.training import Trainer
from tests.markets import blobs, market, outcome, pictures

STACKED = {
    "preset": "paper",
    "rounds": 12,
    "tuning.candidates": 9,
    "task.model": "mlp",
    "training.stack": True,
}


@pytest.mark.parametrize(
    "training",
    [
        {"momentum": 0.9, "weight_decay": 0.1},
        {"optimizer": "adamw", "lr": 0.01},
        {"proximal": 0.7, "clip": 0.1},
    ],
    ids=str,
)
def test_a_stack_trains_each_model_as_it_would_be_trained_alone(training):
    terms = market({f"training.{key}": value for key, value in training.items()}).terms
    torch.manual_seed(0)
    networks = [Network(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)), CPU) for _ in range(3)]
    starts, (inputs, labels) = [network.snapshot() for network in networks], blobs(0, 100)
    trainer = Trainer(
        "a", terms, networks[0], Loss(KINDS["classification"]), Rows(inputs.__getitem__, labels)
    )
    for start, stacked in zip(
        starts, trainer.train_stack(starts, terms.training.hyperparameters(), 1), strict=True
    ):
        single = trainer.train(start, terms.training.hyperparameters(), 1)
        np.testing.assert_allclose(stacked.update.delta, single.update.delta, atol=1e-6)
        assert (stacked.loss, stacked.examples) == pytest.approx((single.loss, single.examples), rel=1e-5)


def test_a_stacked_market_repeats_exactly_and_differs_from_a_plain_one_by_rounding(tmp_path):
    with mock.patch.object(Trainer, "train_stack", autospec=True, side_effect=Trainer.train_stack) as stacks:
        stacked = alphatune.run(market(STACKED), tmp_path / "stacked")
    assert max(len(call.args[1]) for call in stacks.call_args_list) == 9
    alphatune.run(market(STACKED), tmp_path / "again")
    assert outcome(tmp_path / "again") == outcome(tmp_path / "stacked")
    plain = alphatune.run(market(STACKED | {"training.stack": False}), tmp_path / "plain")
    torch.testing.assert_close(stacked.model().state_dict(), plain.model().state_dict())


def test_a_member_on_the_cpu_trains_convolutional_models_one_by_one(tmp_path):
    members = {name: {"data": pictures(seed, 20, side=8), "device": "cpu"} for seed, name in enumerate("ab")}
    keys = STACKED | {"task.model": "cnn", "rounds": 3}
    alphatune.run(market(keys, members), tmp_path / "asked")
    alphatune.run(market(keys | {"training.stack": False}, members), tmp_path / "plain")
    assert outcome(tmp_path / "asked")[1:] == outcome(tmp_path / "plain")[1:]


class Branching(nn.Linear):
    def forward(self, inputs):
        outputs = super().forward(inputs)
        return outputs if outputs.sum() > 0 else -outputs


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 3)), "without buffers"),
        (lambda: nn.Sequential(nn.Linear(4, 20_000), nn.Linear(20_000, 3)), "up to 100,000 parameters"),
        (lambda: Branching(4, 3), "cannot be stacked"),
    ],
)
def test_a_model_that_gains_nothing_from_stacking_is_refused_before_training(model, reason):
    with pytest.raises(alphatune.InputError, match=reason):
        alphatune.check(market(STACKED | {"task.model": model}))


def test_rows_move_to_the_device_only_if_they_are_fixed_and_fit():
    inputs, labels = blobs(0)
    rows, elsewhere = Rows(inputs.__getitem__, labels), torch.device("meta")
    assert rows.kept_on(elsewhere, inputs.nbytes).take(np.array([3, 1])).device == elsewhere
    assert rows.kept_on(elsewhere, inputs.nbytes - 1) is rows
    lazy = Rows(inputs.__getitem__, labels, lazy=True)
    assert lazy.kept_on(elsewhere, 10**9) is lazy
