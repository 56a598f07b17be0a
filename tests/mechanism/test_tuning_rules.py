import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphatune.mechanism import cheating, halving, report_clipping, steering


def test_the_default_bracket_costs_seven_and_a_third_runs():
    survivors = halving.schedule(27, 3, 30)
    assert survivors == {5: 9, 10: 3, 20: 1}
    assert halving.model_rounds(27, survivors, 30) / 30 == pytest.approx(22 / 3)


@given(count=st.integers(2, 600), rate=st.integers(2, 9), rounds=st.integers(3, 200))
def test_every_bracket_ends_with_one_model(count, rate, rounds):
    survivors = halving.schedule(count, rate, rounds)
    assert list(survivors.values())[-1] == 1 and max(survivors) <= rounds
    assert list(survivors.values()) == sorted(survivors.values(), reverse=True)


def test_ties_go_by_index_and_a_diverged_candidate_comes_last():
    assert halving.best({0: None, 1: 0.5, 2: 0.5, 3: 0.5}, 2) == [1, 2]
    assert halving.best({0: None, 1: 1e20}, 1) == [1]


def test_default_candidates_hold_the_reference_and_one_leaning_to_each_member():
    candidates = halving.candidates([0.9, 0.06, 0.04], 27, np.random.default_rng(0))
    assert len(candidates) == 27 and candidates[0] == (0.9, 0.06, 0.04)
    assert [int(np.argmax(weights)) for weights in candidates[1:4]] == [0, 1, 2]
    assert np.sum(candidates, axis=1) == pytest.approx(1)


def test_steering_moves_weight_to_the_update_that_lowers_the_loss_whatever_the_scale():
    weight_state = steering.start([1, 1, 2])
    steered, scaled = (
        steering.steer(weight_state, factor * np.array([-1.0, 1.0, 0.0]), 0.1) for factor in (1, 1e9)
    )
    assert steered.weights[0] > 0.25 > steered.weights[1]
    assert scaled.weights == pytest.approx(steered.weights)


def test_steering_without_a_slope_changes_nothing():
    weight_state = steering.start([1, 3])
    assert steering.steer(weight_state, np.zeros(2), 0.5) == weight_state


def test_an_inflated_report_is_cut_to_three_times_the_usual_range_and_honest_ones_are_only_centred():
    bounded = report_clipping.bound_vectors(np.array([[1.0, 3.0], [5.0, 4.0], [0.0, 1e6]]))
    assert bounded == pytest.approx(np.array([[-1, 1], [0.5, -0.5], [-3, 3]]))


def test_a_zero_median_does_not_silence_those_who_spoke():
    bounded = report_clipping.bound_vectors(np.array([[7.0, 7.0], [2.0, 2.0], [0.0, 2.0], [1e6, 0.0]]))
    assert bounded == pytest.approx(np.array([[0, 0], [0, 0], [-1, 1], [3, -3]]))
    assert not report_clipping.bound_vectors(np.ones((3, 2))).any()


@pytest.mark.parametrize(("lie", "heard"), [(1e6, 1.3), (-1e6, 0.7)])
def test_a_scalar_report_is_bounded_around_the_baseline_even_with_two_members(lie, heard):
    assert report_clipping.bound_scalars(np.array([1.1, lie]), centre=1.0) == pytest.approx([1.1, heard])


def test_the_guard_flags_longer_updates_and_shorter_ones_only_against_the_others_level():
    limits = np.log([1.13, 1.5])
    honest = {name: [0.0, *[-0.5] * 11] for name in "abc"}
    assert cheating.suspects(honest | {"d": [0.0, *[-0.6] * 11]}, *limits) == []
    assert cheating.suspects(honest | {"d": [0.0, *[-2.0] * 11]}, *limits) == ["d"]
    assert cheating.suspects(honest | {"d": [0.0, 0.3, 0.3, 0.3, *[0.05] * 8]}, *limits) == ["d"]


def test_the_delivered_model_is_the_mean_over_the_last_tenth_of_the_rounds():
    delivered = 0.0
    for t in range(1, 31):
        delivered += steering.share_of_delivery(t, 30) * (t - delivered)
    assert delivered == pytest.approx(np.mean([28, 29, 30]))
