"""The tables of task kinds, metrics and local optimisers."""

from typing import get_args

import numpy as np
import pytest
import torch

from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.local_optimizer import OPTIMIZERS
from alphatune.member.learning.metrics import METRICS, Predictions, measure
from alphatune.terms import TrainingTerms
from alphatune.terms.task import TASK_KINDS, Metric


def test_members_can_learn_every_kind_and_score_every_metric_that_the_terms_accept():
    assert {name: {"loss", *kind.metrics} for name, kind in KINDS.items()} == {
        name: set(facts.metrics) for name, facts in TASK_KINDS.items()
    }
    assert len(METRICS) == 1 + sum(len(kind.metrics) for kind in KINDS.values())


def test_members_have_every_optimiser_that_the_terms_accept():
    assert set(OPTIMIZERS) == set(get_args(TrainingTerms.model_fields["optimizer"].annotation))


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in KINDS for name in KINDS[kind].metrics])
def test_descending_a_metrics_stand_in_improves_the_metric(kind, name):
    generator, width = torch.Generator().manual_seed(0), 3 if TASK_KINDS[kind].has_classes else 1
    targets = torch.arange(30) % 3 if width > 1 else torch.randn(30, generator=generator)
    before = torch.randn(30, width, generator=generator, requires_grad=True)
    KINDS[kind].metrics[name].surrogate(before, targets).backward()
    was, now = (
        measure(name, Predictions(outputs.detach().squeeze(1).numpy(), targets.numpy(), np.zeros(30))).value
        for outputs in (before, before - 0.5 * before.grad / before.grad.abs().max())
    )
    assert Metric.named(name).as_loss(now) < Metric.named(name).as_loss(was)
