import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from alphatune.tasks.measurement import Predictions, contrast
from alphatune.tasks.metrics import measure


def classified(seed, rows=40, classes=4, present=3):
    rng = np.random.default_rng(seed)
    targets = np.resize(np.arange(present), rows)
    return Predictions(
        np.round(rng.normal(size=(rows, classes)) + np.eye(classes)[targets]), targets, rng.random(rows)
    )


@given(seed=st.integers(0, 10**6), present=st.integers(2, 4))
def test_class_scores_are_scikit_learns_over_the_classes_that_a_member_holds(seed, present):
    predictions = classified(seed, present=present)
    truth, said, labels = predictions.targets, predictions.outputs.argmax(axis=1), range(present)
    ranked = torch.tensor(predictions.outputs).log_softmax(dim=1).numpy()
    macro = sklearn.precision_recall_fscore_support(
        truth, said, labels=labels, average="macro", zero_division=0
    )
    expected = dict(zip(("precision", "recall", "f1"), macro, strict=False))
    expected["accuracy"] = sklearn.accuracy_score(truth, said)
    expected["auc"] = np.mean([sklearn.roc_auc_score(truth == label, ranked[:, label]) for label in labels])
    assert {name: measure(name, predictions).value for name in expected} == pytest.approx(expected)


def test_regression_scores_are_scikit_learns():
    said, truth = np.random.default_rng(0).normal(1e6, 1, size=(2, 30))
    expected = {
        "rmse": sklearn.root_mean_squared_error,
        "mae": sklearn.mean_absolute_error,
        "r2": sklearn.r2_score,
    }
    for name, theirs in expected.items():
        assert measure(name, Predictions(said, truth, said), seed=0).value == pytest.approx(
            theirs(truth, said)
        )


def test_an_undefined_score_is_none_and_never_a_number():
    one_class, flat = classified(0, present=1), np.ones(5)
    assert measure("auc", one_class, seed=0) is None
    assert measure("r2", Predictions(np.arange(5.0), flat, flat), seed=0) is None
    assert (
        measure("accuracy", Predictions(one_class.outputs * np.nan, one_class.targets, one_class.losses))
        is None
    )
    assert measure(lambda *_: float("nan"), one_class, seed=0) is None


@pytest.mark.parametrize("metric", ["loss", "accuracy", "f1", "auc"])
def test_errors_are_paired_so_a_model_differs_from_itself_by_exactly_nothing(metric):
    once, again = (measure(metric, classified(0), seed=5) for _ in range(2))
    assert contrast([(1, once), (-1, again)]) == (0, 0) and contrast([(1, once)])[1] > 0


@pytest.mark.parametrize("metric", ["f1", "auc"])
def test_the_bootstraps_error_is_the_spread_over_fresh_rows(metric):
    spread = np.std([measure(metric, classified(seed, rows=300)).value for seed in range(200)])
    assert contrast([(1, measure(metric, classified(0, rows=300), seed=0))])[1] == pytest.approx(
        spread, rel=0.25
    )
