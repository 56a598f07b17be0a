"""Private pilots leave out base rates, so that nobody is paid for them."""

import numpy as np
import pytest
import torch

from alphatune.privacy import offsets, sums
from alphatune.privacy.gradients import RowGradients
from alphatune.privacy.schedule import Use
from alphatune.privacy.sums import NoisySums, SecretStream, Units
from alphatune.protocol.messages import PilotGradient, Train
from tests.privacy.private_markets import SAMPLED, SECRET, ask, market, member, rows


def mostly_no(count=1000):
    """Rows whose labels have a base rate of a tenth, and nothing to do with their inputs."""
    return rows(0, count).assign(y=np.where(np.arange(count) % 10, "no", "yes"))


def sums_over(learner, count=1, noise=0.0):
    train = learner.trainer().rows
    use = Use(("all",), len(train), rounds=1, count=count, noise=noise)
    return NoisySums(Units(train, np.arange(len(train)), are_groups=False), use, SecretStream(SECRET))


def test_a_member_teaches_its_base_rate_to_the_free_model_and_to_no_other_pilot(tmp_path):
    one = member(market(SAMPLED, a={"data": mostly_no(2000)}))
    learner, start = one.learner, one.learner.initial
    zeros = start.model_copy(update={"parameters": np.zeros_like(start.parameters)})

    def share_taught(pilot):
        model = ask(one, Train(model=zeros, pilot=pilot), tmp_path).update.applied_to(zeros)
        learner.network.load(model)
        return (
            learner.network.forward(learner.trainer().rows.take(slice(None))).softmax(1)[:, 1].mean().item()
        )

    assert share_taught(0) < 0.2 and share_taught(None) < 0.2
    assert share_taught(1) == pytest.approx(0.5, abs=0.15)


def test_the_base_rates_of_each_source_are_counted_once_even_after_a_restart(tmp_path):
    for t in (1, 2):
        one = member(market(a={"data": rows(0), "validation": rows(3)}))
        for kind in (Train, PilotGradient):
            ask(one, kind(model=one.learner.initial, pilot=t - 1), tmp_path, t)
    counted = [
        line.sums[0].parts for line in one.private.account(tmp_path).lines() if "base rates" in line.use
    ]
    assert counted == [("train-1",), ("validation-1",)]


def test_a_class_that_a_member_lacks_gets_no_offset():
    classes = {"maybe": "maybe", "no": "no", "yes": "yes"}
    learner = member(market({"task.classes": classes}, a={"data": mostly_no()})).learner
    found = offsets.base_rates(learner, sums_over(learner, noise=2))
    assert found.tolist() == pytest.approx([0, np.log(1.8), np.log(0.2)], abs=0.2)


def test_the_base_rate_of_a_regression_is_its_mean():
    task = {"label": "x", "kind": "regression", "ranges": {"x": [-3, 9]}, "categories": {"y": ["no", "yes"]}}
    learner = member(market({"task": task | {"ignore": "colour"}})).learner
    mean = learner.trainer().rows.targets.mean().item()
    assert offsets.base_rates(learner, sums_over(learner)).tolist() == pytest.approx([mean])


def test_the_fitted_offsets_leave_the_biases_no_clipped_gradient():
    learner, clip = member(market(a={"data": mostly_no()})).learner, 1.0
    found = offsets.fitted(learner, learner.initial, torch.zeros(2), sums_over(learner, count=30), clip)
    train = learner.trainer().rows
    by_row = RowGradients.of(learner, offsets.shifted(learner.loss.surrogate("loss"), found))
    by_biases = sums.clipped_sum(by_row(train.take(slice(None)), train.targets), clip)[-2:] / len(train)
    assert by_biases.abs().max() < 1e-3
