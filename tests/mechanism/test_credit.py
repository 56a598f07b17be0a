"""The credit for a round of a pilot, and the bound on an update's length."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphatune.mechanism import credit
from alphatune.mechanism.update_clipping import shrinkage

X, Y, Z = np.eye(8)[:3]


def test_credit_is_the_cosine_between_the_descent_and_the_new_part_of_an_update():
    found = credit.of_round([5 * X + Y, Y + Z, -Y, 2 * X, 0 * X], [-3 * X - 4 * Y, 0 * X], known=[X])
    assert found[:, 0] == pytest.approx([0.8, 0.8 / 2**0.5, -0.8, 0, 0], abs=1e-5)
    assert not found[:, 1].any()


@given(st.integers(0, 1000), st.floats(1e-6, 1e6), st.floats(-10, 10))
def test_neither_scaling_an_update_nor_adding_known_steps_to_it_moves_any_credit(seed, factor, added):
    (own, other), gradients, known = np.random.default_rng(seed).normal(size=(3, 2, 40))
    changed = factor * (own + added * known[0] - known[1])
    honest = credit.of_round([own, other], gradients, known)
    assert credit.of_round([changed, other], gradients, known) == pytest.approx(honest, abs=1e-5)


def test_a_mixture_of_known_steps_earns_nothing_though_it_is_rounded():
    first, second, gradient = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
    assert not credit.of_round([first - 3 * second], [gradient], [first, 0 * first, first, second]).any()


def test_a_model_with_few_parameters_keeps_directions_to_credit():
    x, y = np.eye(2)
    assert credit.of_round([x + y], [-y], known=[x, y]).item() == pytest.approx(1)


def test_the_rounds_weights_fall_and_sum_to_one():
    weights = credit.round_weights(16)
    assert weights.sum() == pytest.approx(1) and weights[0] == pytest.approx(8 * weights[15])


@pytest.mark.parametrize(
    ("lengths", "efforts", "kept"),
    [
        ([1, 1, 50], [1, 1, 1], [1, 1, 2]),
        ([1, 1, 50], [1, 1, 16], [1, 1, 16]),
        ([1, 1, 1, 30], [1, 1, 1, 81], [1, 1, 1, 30]),
        ([9, 9, 9], [100, 100, 1], [9, 9, 9]),
        ([1, 1, 1e-9], [1, 1, 1], [1, 1, 1e-9]),
        ([0, 0, 0, 1], [1, 1, 1, 1], [0, 0, 0, 1]),
        ([1, 50], [1, 1], [1, 2]),
        ([1, 50], [1, 16], [1, 16]),
        ([], [], []),
    ],
    ids=[
        "scaled",
        "large and scaled",
        "large",
        "small",
        "one shrinks",
        "most are still",
        "two",
        "two sizes",
        "none",
    ],
)
def test_only_an_update_that_is_too_long_for_its_effort_is_shortened(lengths, efforts, kept):
    lengths = np.array(lengths, float)
    assert lengths * shrinkage(lengths, np.array(efforts, float), lengths) == pytest.approx(kept)


def test_of_two_members_one_whose_rows_are_learnt_does_not_hold_the_other_back():
    assert shrinkage(np.array([1e-9, 1.0]), np.ones(2), longest=np.ones(2)).tolist() == [1, 1]
