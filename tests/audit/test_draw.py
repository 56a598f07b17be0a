"""The draw, its chance of escape, and the search for near-copies."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphatune.auditing.draw import allot, draw, escape
from alphatune.member.copies import near_share

SIZES = st.lists(st.integers(1, 6), min_size=1, max_size=3)


@given(SIZES, st.integers(3, 20))
def test_every_stratum_is_drawn_from_and_no_task_twice(sizes, tasks):
    indices = draw("challenge", "ledger", "a", sizes, tasks)
    assert all(own and set(own) <= set(range(size)) for own, size in zip(indices, sizes, strict=True))
    assert sum(len(set(own)) for own in indices) == min(tasks, sum(sizes))


@given(SIZES, st.integers(1, 8), st.sampled_from([0.1, 0.25, 0.5]))
def test_the_escape_is_that_of_the_best_hidden_cheat(sizes, tasks, share):
    drawn, count = allot(sizes, tasks), math.ceil(round(share * sum(sizes), 9))
    chances = (
        math.prod(
            math.comb(size - c, n) / math.comb(size, n)
            for size, n, c in zip(sizes, drawn, cheat, strict=True)
        )
        for cheat in product(*(range(size + 1) for size in sizes))
        if sum(cheat) == count
    )
    assert escape(sizes, drawn, share) == pytest.approx(max(chances))


def test_over_many_challenges_a_cheat_escapes_as_often_as_is_stated():
    missed = [min(draw(str(i), "ledger", "a", [40], 8)[0]) >= 4 for i in range(1000)]
    assert np.mean(missed) == pytest.approx(escape([40], [8], 0.1), abs=0.05)


@pytest.mark.parametrize("columns", [1, 4, 30])
def test_honest_rows_have_few_near_copies_however_few_their_columns(columns):
    rng = np.random.default_rng(0)
    assert near_share(rng.normal(size=(600, columns)), np.zeros((600, 1)), rng) < 0.03


def test_jittered_copies_are_found_unless_their_label_differs():
    rng = np.random.default_rng(0)
    rows = np.tile(rng.normal(size=(200, 8)), (3, 1)) + 0.05 * rng.normal(size=(600, 8))
    assert near_share(rows, np.zeros((600, 1)), rng) > 0.9
    assert near_share(rows, np.repeat([0.0, 1.0, 2.0], 200)[:, None], rng) < 0.03
