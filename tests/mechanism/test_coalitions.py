import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphatune.mechanism import coalitions

GAMES = json.loads((Path(__file__).parent / "vectors" / "shapley.json").read_text())["games"]
games = pytest.mark.parametrize("game", GAMES, ids=lambda game: game["name"])


def values(game, method, *arguments):
    utility = {tuple(map(str, c["members"])): c["utility"] for c in game["coalitions"]}
    contrasts = method(tuple(map(str, range(game["num_players"]))), *arguments)
    return [sum(weight * utility[c] for c, weight in contrast.items()) for contrast in contrasts.values()]


@games
def test_games_with_known_answers(game):
    assert values(game, coalitions.shapley) == pytest.approx(game["expected_shapley"], abs=1e-9)
    assert values(game, coalitions.leave_one_out) == pytest.approx(game["expected_leave_one_out"], abs=1e-9)


@games
def test_sampled_shapley_values_share_out_the_whole_and_approach_the_exact_ones(game):
    few, many = (values(game, coalitions.sampled_shapley, n, np.random.default_rng(0)) for n in (3, 4000))
    assert sum(few) == pytest.approx(sum(game["expected_shapley"]))
    assert many == pytest.approx(game["expected_shapley"], abs=0.01)


@given(n=st.integers(2, 12), count=st.integers(1, 4), t=st.integers(1, 50))
def test_probing_loads_every_member_alike_and_never_uses_the_absent_one(n, count, t):
    order = [f"m{i}" for i in range(n)]
    chosen = {absent: coalitions.probes(order, absent, count, t) for absent in order}
    assert all(absent not in probes for absent, probes in chosen.items())
    assert Counter(name for probes in chosen.values() for name in probes) == dict.fromkeys(
        order, min(count, n - 1)
    )


def test_probes_rotate_through_all_the_others():
    assert [coalitions.probes("abcde", "b", 2, t) for t in (1, 2, 3)] == [("c", "d"), ("a", "e"), ("c", "d")]
