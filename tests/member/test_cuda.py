import numpy as np
import pytest
import torch
from torch import nn

import alphatune
from alphatune.member.data import batches
from tests.markets import market, outcome

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def on(*devices):
    return {f"members.{name}.device": device for name, device in zip("abcd", devices, strict=True)}


def pictures(seed, rows=96):
    """36 pixels a side pool down to 5, and the windows that average those to 4 overlap."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rows, 3, 36, 36, generator=generator), torch.arange(rows) % 3


def normed():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.2), nn.MaxPool2d(6)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(200, 3))


@pytest.mark.parametrize("devices", [["cuda"] * 4, ["cuda", "cpu"] * 2], ids=["all", "half"])
def test_members_on_a_gpu_agree_with_the_cpu_to_within_rounding(devices, tmp_path):
    cpu = alphatune.run(market(on(*["cpu"] * 4)), tmp_path / "cpu")
    cuda = alphatune.run(market(on(*devices)), tmp_path / "cuda")
    assert np.array(cuda.benefit) == pytest.approx(np.array(cpu.benefit), abs=1e-3)


@pytest.mark.parametrize("model", ["cnn", normed])
def test_a_market_on_a_gpu_repeats_bit_for_bit(model, tmp_path):
    seats = {name: {"data": pictures(seed)} for seed, name in enumerate("abcd")}
    for folder in ("first", "second"):
        alphatune.run(market({"task.model": model, "training.lr": 0.01}, seats), tmp_path / folder)
    assert outcome(tmp_path / "first") == outcome(tmp_path / "second")


def test_rows_stay_on_the_gpu_if_there_is_room():
    inputs, labels = pictures(0)
    rows, gpu = batches.Rows(inputs.__getitem__, labels), torch.device("cuda")
    assert rows.kept_on(gpu, inputs.nbytes).take(np.arange(3)).is_cuda
    assert not rows.kept_on(gpu, inputs.nbytes - 1).take(np.arange(3)).is_cuda
