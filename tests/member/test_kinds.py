"""The tables of task kinds, metrics and local optimisers."""

from typing import get_args

import numpy as np
import pytest
import torch

from alphatune.learners.network.optimizers import OPTIMIZERS
from alphatune.schema import Schema
from alphatune.tasks import KINDS
from alphatune.tasks.measurement import Predictions
from alphatune.tasks.metrics import measure
from alphatune.tasks.scores import Batch, scores_for
from alphatune.terms import TrainingTerms
from alphatune.terms.task import Metric


@pytest.mark.parametrize("kind", KINDS)
def test_members_can_learn_every_kind_and_score_every_metric_that_the_terms_accept(kind):
    assert {"loss", *scores_for(kind).metrics} == set(KINDS[kind].metrics)


def test_members_have_every_optimiser_that_the_terms_accept():
    assert set(OPTIMIZERS) == set(get_args(TrainingTerms.model_fields["optimizer"].annotation))


def made_up(kind):
    """Outputs and targets of sixty rows, and the positive class."""
    generator = torch.Generator().manual_seed(0)
    draws = torch.rand(60, 2, generator=generator)
    width, targets, positive = {
        "classification": (2, (draws[:, 0] < 0.3).long(), 1),
        "regression": (1, draws[:, 0], None),
        "language": (2, draws[:, 0], None),
        "multilabel": (2, (draws < 0.3).float(), None),
        "survival": (2, torch.stack([draws[:, 0], draws[:, 1].round()], dim=1), None),
    }[kind]
    return torch.randn(60, width, generator=generator, requires_grad=True), targets, positive


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in KINDS for name in scores_for(kind).metrics]
)
def test_descending_a_metrics_stand_in_improves_the_metric(kind, name):
    before, targets, positive = made_up(kind)
    scores_for(kind).metrics[name].surrogate(Batch(before, targets, torch.ones(60), positive)).backward()

    def score(outputs):
        rows = scores_for(kind).in_label_units(outputs.detach(), targets, Schema(kind=kind, input_shape=(1,)))
        measured = measure(name, Predictions(*rows, np.zeros(60), positive=positive), kind=scores_for(kind))
        return Metric.named(name).as_loss(measured.value)

    assert score(before - 0.5 * before.grad / before.grad.abs().max()) < score(before)
