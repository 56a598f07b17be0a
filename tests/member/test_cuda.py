import numpy as np
import pytest
import torch
from torch import nn

import alphatune
from tests.markets import market, outcome, pictures
from tests.member.forms import Recurrent, two_classes

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def on(*devices):
    return {f"members.{name}.device": device for name, device in zip("abcd", devices, strict=True)}


def of_pictures(keys):
    """36 pixels a side pool down to 5, and the windows that average those to 4 overlap."""
    members = {name: {"data": pictures(seed, 96, side=36)} for seed, name in enumerate("abcd")}
    return market({"task.model": "cnn", "training.lr": 0.01} | keys, members)


def normed():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.2), nn.MaxPool2d(6)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(200, 3))


@pytest.mark.parametrize("devices", [["cuda"] * 4, ["cuda", "cpu"] * 2], ids=["all", "half"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"appraisal.method": "first-order", "training.class_weights": "balanced"},
        {"training.optimizer": "adamw", "training.proximal": 0.1, "training.clip": 1},
    ],
    ids=str,
)
def test_members_on_a_gpu_agree_with_the_cpu_to_within_rounding(devices, keys, tmp_path):
    cpu = alphatune.run(market(keys | on(*["cpu"] * 4)), tmp_path / "cpu")
    cuda = alphatune.run(market(keys | on(*devices)), tmp_path / "cuda")
    assert np.array(cuda.benefit) == pytest.approx(np.array(cpu.benefit), abs=1e-3)


@pytest.mark.parametrize("keys", [{}, {"task.model": normed}], ids=["cnn", "normed"])
def test_a_market_on_a_gpu_repeats_bit_for_bit(keys, tmp_path):
    for folder in ("first", "second"):
        alphatune.run(of_pictures(keys), tmp_path / folder)
    assert outcome(tmp_path / "first") == outcome(tmp_path / "second")


def test_an_lstm_steers_on_a_gpu_as_it_does_on_the_cpu(tmp_path):
    cpu, cuda = (
        alphatune.run(
            two_classes(Recurrent, {f"members.{name}.device": device for name in "ab"}), tmp_path / device
        )
        for device in ("cpu", "cuda")
    )
    assert cuda.weights == pytest.approx(cpu.weights, abs=0.02)
