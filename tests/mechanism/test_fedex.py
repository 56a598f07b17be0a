import json
from pathlib import Path

import numpy as np
import pytest

from alphatune.mechanism import fedex

VECTORS = json.loads((Path(__file__).parent / "vectors" / "fedex.json").read_text())


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_theta_follows_the_authors_code(case):
    settings = fedex.Settings(
        case["schedule"], case["eta0"], case["baseline_discount"], case["entropy_cutoff"]
    )
    policy = fedex.start(case["factor_sizes"])
    for step in case["rounds"]:
        scores = np.array(step["loss_after_local_training"])
        scores -= step["loss_before_local_training"] if case["use_diff"] else 0
        draws = [tuple(drawn) for drawn in step["config_index_per_client"]]
        policy = fedex.update(policy, settings, draws, scores.tolist(), step["client_weight"])
        for factor, expected in zip(policy.factors, step["expected_theta"], strict=True):
            assert factor.theta == pytest.approx(expected, abs=1e-12)
        assert policy.entropy == pytest.approx(step["expected_entropy_of_theta"], abs=1e-12)
        assert policy.frozen == step["expected_frozen"]


def test_a_frozen_policy_gives_everyone_its_mode():
    policy = fedex.Policy((fedex.Factor(tuple(np.log([0.3, 0.4, 0.3]))),), frozen=True)
    assert {fedex.draw(policy, np.random.default_rng(seed)) for seed in range(20)} == {(1,)}


def test_a_diverged_draw_loses_ground_except_for_the_references_values():
    def theta(diverged):
        return [factor.theta[1] for factor in fedex.penalise(fedex.start([2, 2, 2]), diverged).factors]

    assert theta((1, 1, 0)) == pytest.approx([0.2, 0.2, 0.5])
    assert theta((0, 1, 0)) == pytest.approx([0.5, 1e-9, 0.5])
