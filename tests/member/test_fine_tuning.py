from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from alphatune.coordinator.agreement import agree
from alphatune.learners.network.builder import ModelBuilder
from alphatune.learners.network.fine_tuning import choose, fine_tune, train_alone
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.scoring import Scorer
from alphatune.learners.network.training import Trainer
from alphatune.rows.member_data import open_data
from alphatune.tasks.measurement import of_rows
from alphatune.terms import MemberConfig
from alphatune.terms.plugins import Plugins
from alphatune.torch_runtime import CPU, repeatable
from tests.markets import market


@pytest.fixture(autouse=True)
def _one_thread():
    with repeatable(1):
        yield


def table(label, rows=400):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=list("pqr"))
    return frame.assign(label=label(frame))


def learner(frame, keys=None):
    """One member's trainer, its scorer on validation rows, and the initial model."""
    terms, plugins = market({"rounds": 12} | (keys or {})).terms, Plugins(Path())
    data = open_data("a", MemberConfig(data=frame), terms.task, terms.seed)
    schema = agree({"a": data.profile}, terms.task).schema
    network, initial = ModelBuilder(terms, plugins).network(schema, CPU)
    loss = Loss.of(terms, schema, plugins, CPU)
    trainer = Trainer("a", terms, network, loss, data.rows(schema, "train"))
    return trainer, Scorer(network, loss, schema, plugins, data.rows(schema, "validation"), 0), initial


def loss_of(scorer, model):
    return scorer.score("loss", scorer.predict(model))


def test_the_solo_model_learns_repeats_and_states_its_validation_loss():
    trainer, scorer, initial = learner(table(lambda t: t.p > 0))
    solo, again = (train_alone(trainer, scorer, initial) for _ in range(2))
    assert solo.loss == loss_of(scorer, solo.model) < loss_of(scorer, initial) / 2
    assert np.array_equal(solo.model.parameters, again.model.parameters)


@pytest.mark.parametrize(
    ("keys", "rounds"), [({}, 3), ({"training.early_stopping": False}, 10), ({"personal.rounds": 20}, 5)]
)
def test_fine_tuning_that_does_not_help_ends_early_unless_early_stopping_is_off(keys, rounds):
    trainer, scorer, initial = learner(table(lambda t: t.p > 0))
    misled, _, _ = learner(table(lambda t: t.p < 0), {"rounds": 30} | keys)
    good = train_alone(trainer, scorer, initial).model
    assert fine_tune(misled, scorer, good).examples == rounds * len(misled.rows)


def test_fine_tuning_on_misleading_rows_keeps_the_model_that_it_started_from():
    trainer, scorer, initial = learner(table(lambda t: t.p > 0))
    misled, _, _ = learner(table(lambda t: t.p < 0))
    good = train_alone(trainer, scorer, initial)
    assert fine_tune(misled, scorer, good.model).model is good.model


def test_training_that_diverges_gives_no_candidate():
    keys = {"task.kind": "regression", "training.lr": 1e9, "training.clip": 0, "task.keep": "p"}
    assert train_alone(*learner(table(lambda t: t.p), keys)) is None


def test_a_clear_lead_wins_and_a_tie_goes_to_the_later_model():
    trainer, scorer, initial = learner(table(lambda t: t.p > 0))
    good, bad = train_alone(trainer, scorer, initial).model, initial
    assert choose(scorer, {"solo": good, "fedavg": bad, "delivered": bad}) == "solo"
    assert choose(scorer, {"solo": good, "fedavg": good, "delivered": bad}) == "fedavg"
    assert choose(scorer, {"solo": bad}) == "solo"


def test_a_modest_lead_keeps_the_solo_model_over_a_pilot_but_not_over_a_finished_model():
    noise = np.resize([1.0, -1.0], 100)
    losses = {"own": 2 + noise, "shared": np.full(100, 2.2)}
    scorer = SimpleNamespace(predict=losses.get, measure=lambda _, by_row: of_rows(by_row))
    assert choose(scorer, {"solo": "own", "fedavg": "shared"}, free_is_pilot=True) == "solo"
    assert choose(scorer, {"solo": "own", "fedavg": "shared"}) == "fedavg"
    assert choose(scorer, {"solo": "own", "delivered": "shared"}, free_is_pilot=True) == "delivered"
    assert choose(scorer, {"solo": "own", "delivered": "shared"}, are_noisy=True) == "solo"


@pytest.mark.parametrize(("expected_cases", "kept"), [(2, "delivered"), (6, "solo")])
def test_rows_without_a_case_favour_the_solo_model_only_if_that_is_a_surprise(expected_cases, kept):
    losses = {"own": np.zeros(20), "shared": np.full(20, expected_cases / 20)}
    scorer = SimpleNamespace(
        predict=losses.get, measure=lambda _, by_row: of_rows(by_row), rows=range(20), has_enough_cases=False
    )
    assert choose(scorer, {"solo": "own", "delivered": "shared"}) == kept
