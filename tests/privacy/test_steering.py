"""Steering does not follow noise."""

import numpy as np

import alphatune
from alphatune.mechanism import steering
from tests.privacy.private_markets import market


def test_gradients_within_their_noise_move_the_weights_less_and_clear_ones_as_much():
    def moved(noise):
        return steering.steer(steering.start([1, 1]), np.array([-1.0, 1.0]), 0.1, noise).weights[0] - 0.5

    assert 0 < moved(1.0) < 0.3 * moved(0.0) and moved(0.1) == moved(0.0)


def test_a_private_market_tells_steering_a_noise_of_the_size_of_its_gradients(tmp_path, monkeypatch):
    seen, steer = [], steering.steer

    def noting(state, gradients, progress, noise):
        seen.append(np.abs(gradients).max() / noise)
        return steer(state, gradients, progress, noise)

    monkeypatch.setattr(steering, "steer", noting)
    alphatune.run(market({"privacy.epsilon": 1, "task.model": "mlp"}), tmp_path, workers=1)
    assert len(seen) == 3 and 0.1 < np.mean(seen) < 3
