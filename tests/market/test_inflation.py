"""A seller earns no more by scaling its updates, replaying the model's steps or copying its rows."""

import numpy as np
import pytest
import torch

import alphatune
from benchmarks import cheats, pilots
from tests.markets import LEAN, market, member_data

KEYS = LEAN | {"task.model": "mlp", "task.hidden": [32]}
SELLER = member_data(1)


def earned(folder, cheat=cheats.honest, rows=SELLER["data"], keys=KEYS):
    """The share of a bid that `b` earns."""
    state = cheats.measured(market(keys | {"members.b.data": rows}), folder, cheat)
    return pilots.Piloted(state.terms, state.appraisal).earned_by("b")


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    share = earned(tmp_path_factory.mktemp("honest"))
    assert share > 0.1
    return share


@pytest.mark.parametrize("factor", [3, 30])
def test_scaling_updates_gains_under_a_twentieth(factor, honest, tmp_path):
    assert earned(tmp_path, cheats.scaling_updates("b", factor)) < 1.05 * honest


@pytest.mark.parametrize("noise", [0, 0.3])
def test_replaying_the_last_step_earns_under_a_hundredth_of_a_bid(noise, tmp_path):
    assert earned(tmp_path, cheats.replaying_merged_steps("b", noise)) < 0.01


def test_three_copies_with_jitter_gain_little(honest, tmp_path):
    inputs, labels = SELLER["data"]
    jitter = 0.01 * torch.randn(3 * len(inputs), 4, generator=torch.Generator().manual_seed(0))
    assert earned(tmp_path, rows=(inputs.repeat(3, 1) + jitter, labels.repeat(3))) < 1.15 * honest


def test_shuffled_labels_earn_little(tmp_path):
    inputs, labels = member_data(1, 300)["data"]
    assert earned(tmp_path, rows=(inputs, labels[np.random.default_rng(0).permutation(300)])) < 0.03


@pytest.mark.parametrize("count", [2, 3])
def test_beyond_the_bound_scaling_moves_neither_the_free_model_nor_the_delivered(count, tmp_path):
    few = {"a": member_data(0, 12) | {"bid": "100"}, "b": SELLER, "c": member_data(2)}
    members, keys = dict([*few.items()][:count]), LEAN | {"appraisal.rounds": 2}
    runs = [
        cheats.run(market(keys, members), tmp_path / str(f), cheats.scaling_updates("b", f, in_tuning=True))
        for f in (20, 80)
    ]
    for model in ("fedavg", "delivered"):
        less, more = (run.scores["a"][model]["loss"] for run in runs)
        assert more == pytest.approx(less, rel=1e-3)
    assert not alphatune.verify(runs[1].directory).unchecked
