"""The metrics for rare events, several labels, weights and survival, against other implementations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from alphatune.schema import Schema
from alphatune.schema.thresholds import Aim
from alphatune.tasks import thresholds
from alphatune.tasks.measurement import Predictions
from alphatune.tasks.metrics import measure
from alphatune.tasks.scores import scores_for

RNG = np.random.default_rng(0)
SCORES = RNG.normal(-2, 1.5, 400).round(1)  # Rounding makes ties.
PROBABILITIES = 1 / (1 + np.exp(-SCORES))
TRULY = (RNG.random(400) < PROBABILITIES).astype(int)
WEIGHTS = RNG.integers(0, 8, 400) / 16
BINARY = Predictions(np.stack([0 * SCORES, SCORES], axis=1), TRULY, SCORES, positive=1, thresholds=(0.3,))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("name", "reference", "said"),
    [
        ("average_precision", metrics.average_precision_score, SCORES),
        ("auc", metrics.roc_auc_score, SCORES),
        ("positive_recall", metrics.recall_score, PROBABILITIES >= 0.3),
        ("positive_precision", metrics.precision_score, PROBABILITIES >= 0.3),
        ("accuracy", metrics.accuracy_score, PROBABILITIES >= 0.3),
        ("recall", metrics.balanced_accuracy_score, PROBABILITIES >= 0.3),
    ],
)
def test_scores_of_two_classes_are_scikit_learns_at_the_models_threshold(name, reference, said, weights):
    measured = measure(name, replace(BINARY, weights=weights), seed=0)
    assert measured.value == pytest.approx(reference(TRULY, said, sample_weight=weights))
    assert 0.01 < np.linalg.norm(measured.spread) < 0.1


def test_calibration_error_is_the_mean_gap_of_scikit_learns_calibration_curve():
    scores = SCORES + np.linspace(0, 0.01, 400)
    seen, claimed = calibration_curve(TRULY, 1 / (1 + np.exp(-scores)), n_bins=10, strategy="quantile")
    measured = measure("calibration_error", replace(BINARY, outputs=np.stack([0 * scores, scores], axis=1)))
    assert measured.value == pytest.approx(np.abs(seen - claimed).mean())


def test_a_label_is_scored_on_the_rows_that_have_it_and_left_out_where_nobody_is_positive():
    targets = np.stack([TRULY, np.where(np.arange(400) < 150, np.nan, TRULY), 0 * TRULY], axis=1)
    several = Predictions(np.stack([SCORES] * 3, axis=1), targets, SCORES)
    expected = [metrics.average_precision_score(TRULY[first:], SCORES[first:]) for first in (0, 150)]
    assert measure("average_precision", several, 0, scores_for("multilabel")).value == pytest.approx(
        np.mean(expected)
    )


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5), st.booleans(), st.integers(1, 3)), min_size=1)
)
def test_the_c_index_is_harrells_count_over_all_pairs(rows):
    pairs = [
        (weight * other_weight, np.sign(risk - other_risk) / 2 + 0.5)
        for risk, time, seen, weight in rows
        for other_risk, other_time, other_seen, other_weight in rows
        if seen and (time < other_time or (time == other_time and not other_seen))
    ]
    table = np.array(rows, float)
    measured = measure("c_index", Predictions(table[:, 0], table[:, 1:3], table[:, 0], table[:, 3]))
    if pairs:
        counted, right = zip(*pairs, strict=True)
        assert measured.value == pytest.approx(np.average(right, weights=counted))
    else:
        assert measured is None


def test_without_censoring_the_c_index_follows_from_scipys_somers_d():
    times = (np.abs(SCORES) * (1 + WEIGHTS)).round()
    measured = measure("c_index", Predictions(SCORES, np.stack([times, np.ones(400)], axis=1), SCORES))
    assert measured.value == pytest.approx((1 - stats.somersd(times, SCORES).statistic) / 2)


def test_the_survival_loss_is_the_likelihood_of_the_log_logistic_time_that_is_predicted():
    schema = Schema(kind="survival", input_shape=(1,), event="seen", target_scale=10, horizons=(10, 25))
    outputs, survival = torch.tensor([[0.7, 4.0]] * 2).double(), scores_for("survival")
    said = {name: column[0] for name, column in survival.columns(outputs, schema).items()}
    shape = np.log(1 / said["survival_25"] - 1) / np.log(25 / said["median_time"])
    time = stats.fisk(shape, scale=said["median_time"])
    assert (said["risk"], said["survival_10"]) == pytest.approx((time.cdf(10), time.sf(10)))
    losses = survival.loss(outputs, torch.tensor([[0.4, 1], [0.4, 0]]).double(), "none")
    assert losses.tolist() == pytest.approx([-np.log(4 * time.pdf(4)), -time.logsf(4)])


@pytest.mark.parametrize("aim", [Aim(), Aim(recall=0.8), Aim(precision=0.5)])
def test_a_threshold_is_the_best_on_scikit_learns_curve_that_meets_the_aim(aim):
    point = aim.point_on(thresholds.curve(PROBABILITIES, TRULY.astype(float), WEIGHTS))
    said = point.threshold <= PROBABILITIES
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        TRULY, said, average="binary", sample_weight=WEIGHTS
    )
    assert (point.precision, point.recall) == pytest.approx((precision, recall))
    precisions, recalls, _ = metrics.precision_recall_curve(TRULY, SCORES, sample_weight=WEIGHTS)
    if aim.recall:
        assert precision == pytest.approx(precisions[recalls >= 0.8].max())
    elif aim.precision:
        assert recall == pytest.approx(recalls[precisions >= 0.5].max())
    else:
        assert f1 == pytest.approx((2 * precisions * recalls / (precisions + recalls + 1e-12)).max())


def test_a_member_with_no_positive_among_its_validation_rows_still_flags_the_likeliest():
    point = Aim().point_on(thresholds.curve(PROBABILITIES / 10, np.zeros(400), np.ones(400)))
    assert 0 < (point.threshold <= PROBABILITIES / 10).mean() < 0.3


def test_the_default_threshold_flags_the_same_rows_when_class_weights_have_raised_the_odds():
    raised = 1 / (1 + np.exp(-SCORES - 2))
    plain, weighted = (
        thresholds.best_f1(p, TRULY.astype(float), WEIGHTS) <= p for p in (PROBABILITIES, raised)
    )
    assert (plain == weighted).all()
    assert metrics.f1_score(TRULY, plain) > metrics.f1_score(TRULY, PROBABILITIES >= 0.5)
