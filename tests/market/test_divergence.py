"""A market whose training has exploded stops with advice, and one that only stumbled settles."""

import re

import numpy as np
import pytest

import alphatune
from alphatune.records.store import read_state
from tests.markets import LEAN, ledger_state, market, member_data

UNGUARDED = LEAN | {
    "task.ramps": 0,
    "training.clip": 0,
    "training.server": "fedavg",
    "training.weight_decay": 0,
    "training.early_stopping": False,
}
"""The defaults keep training from exploding, so these markets do without them."""
MLP = UNGUARDED | {"task.model": "mlp", "task.hidden": [64], "appraisal.method": "probe", "rounds": 6}


def collinear(seed, rows=160, spread=1.0):
    """Twenty-two copies of one signal, on which a rate above 0.045 overshoots once they are standardised."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, 1))
    inputs = spread * signal + 0.1 * rng.normal(size=(rows, 22))
    return {"data": (inputs.astype(np.float32), signal[:, 0].astype(np.float32))}


def regression(keys, spreads=(1, 1, 1)):
    members = {name: collinear(i, spread=spreads[i]) for i, name in enumerate("abc")}
    return market(
        UNGUARDED
        | {"appraisal.method": "probe"}
        | {"task.kind": "regression", "members.a.bid": "100", "training.steps": 2, "training.batch_size": 200}
        | keys,
        members,
    )


def refusal(the_market, folder):
    with pytest.raises(alphatune.RunError, match=r"diverged.*nobody pays.*no member's fault") as stop:
        alphatune.run(the_market, folder)
    assert not read_state(folder).settled and not [*folder.rglob("*.csv"), *folder.rglob("*.html")]
    return str(stop.value)


@pytest.mark.parametrize(
    "exploding",
    [
        regression({"training.lr": 0.06, "rounds": 8}),
        regression({"training.lr": 0.06, "rounds": 8, "appraisal.method": "in-run"}),
        market(MLP | {"training.lr": 10}),
    ],
    ids=["linear", "pilots", "mlp"],
)
def test_an_appraisal_that_explodes_names_no_member_and_its_advice_works(exploding, tmp_path):
    said = refusal(exploding, tmp_path / "exploded")
    assert "of the appraisal" in said and not re.search(r"\b(at|of) [abcd]\b", said)
    advised = float(re.search(r"training\.lr \(try (.*?)\)", said)[1])
    scores = alphatune.run(exploding.replace({"training.lr": advised}), tmp_path / "advised").scores["a"]
    assert scores["delivered"]["loss"] < 1


def test_a_shadow_that_explodes_beside_a_sound_reference_stops_the_market(tmp_path):
    keys = {"training.lr": 0.04, "training.steps": 1, "rounds": 14, "appraisal.method": "exact"}
    assert "of the appraisal" in refusal(regression(keys, spreads=(0.3, 1, 1)), tmp_path)
    assert max(read_state(tmp_path).curves["fedavg training loss"].values()) < 3


def test_tuning_that_explodes_after_a_sound_appraisal_stops_the_market(tmp_path):
    keys = {"training.lr": 0.035, "training.steps": 1, "rounds": 14, "tuning.method": "halving"}
    the_market = regression(keys | {"tuning.weights": [{"c": 1}]}, spreads=(1, 1, 1.5))
    assert "the delivered model" in refusal(the_market, tmp_path)
    both = the_market.replace({"tuning.weights": [{"c": 1}, {"a": 1}], "tuning.eliminate_after": []})
    assert alphatune.run(both, tmp_path / "both", appraisal=tmp_path).weights["a"] == 1


def test_a_network_that_exploded_and_went_dead_does_not_settle(tmp_path):
    members = {name: member_data(i, 320) for i, name in enumerate("abc")}
    keys = MLP | {"training.lr": 3, "training.optimizer": "adamw", "training.lr_decay": 0.3}
    assert "no better than the untrained" in refusal(market(keys, members), tmp_path)


def test_a_loss_that_leaps_and_recovers_settles(tmp_path):
    result = alphatune.run(
        regression({"training.lr": 0.09, "training.lr_decay": 0.8, "rounds": 10}), tmp_path
    )
    assert max(ledger_state(result).curves["fedavg training loss"].values()) > 30
    assert result.scores["a"]["delivered"]["loss"] < 0.5


def test_one_wild_held_out_label_at_the_largest_member_is_not_taken_for_an_explosion(tmp_path):
    wild = collinear(9, 40)["data"]
    wild[1][0] = 812_345
    keys = {"training.lr": 0.01, "members.b.data": collinear(1, 900)["data"], "members.b.test": wild}
    assert alphatune.run(regression(keys), tmp_path).scores["b"]["delivered"]["loss"] > 1e6
