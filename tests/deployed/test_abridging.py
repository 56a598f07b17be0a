"""A node is not sent a model that it holds or can work out, and answers the same tasks all the same."""

import numpy as np
import pytest

import alphatune
from alphatune.coordinator import loop
from alphatune.protocol import abridging, codec
from alphatune.protocol.abridging import NotHeld, Receiver, Sender
from alphatune.protocol.federation import Key, Task
from alphatune.protocol.messages import ScoreForTuning
from alphatune.protocol.model import Model, blend
from alphatune.records import phases
from tests.deployed.bench import Bench
from tests.deployed.scenario import Scenario
from tests.markets import outcome

SIZE = 400


def model(seed):
    numbers = np.random.default_rng(seed).normal(size=SIZE // 4).astype(np.float32)
    return Model(parameters=numbers, buffers=numbers[:0], counters=np.zeros(0, np.int64))


class Link:
    def __init__(self):
        self.sender, self.receiver = Sender(), Receiver()

    def carry(self, *models):
        """How many models had to travel."""
        key = Key(member="a", phase="tune", round=1, slot=0)
        tasks = [Task(key=key, request=ScoreForTuning(model=each)) for each in models]
        abridged = codec.unpack(abridging.Abridged, codec.pack(self.sender.abridge(tasks)))
        assert [*map(codec.digest, self.receiver.restore(abridged))] == [*map(codec.digest, tasks)]
        return sum(array.nbytes for array in abridged.arrays.values()) / SIZE


def test_a_midpoint_and_then_the_next_model_cost_one_model_together():
    link = Link()
    assert link.carry(model(0)) == 1
    assert link.carry(blend(model(0), model(1), 0.3)) == 1
    assert link.carry(model(1), model(0)) == 0


def test_a_blend_of_models_that_the_node_lacks_is_sent_as_it_is():
    link = Link()
    assert link.carry(blend(model(0), model(1), 0.3)) == link.carry(model(1)) == 1


def test_what_no_longer_fits_the_nodes_store_is_sent_again(monkeypatch):
    monkeypatch.setattr(abridging, "HELD_BYTES", 2 * SIZE)
    link = Link()
    assert [link.carry(model(seed)) for seed in (0, 1, 0, 2, 0, 1)] == [1, 1, 0, 1, 0, 1]


def test_a_node_that_rounds_a_blend_differently_does_not_use_it(monkeypatch):
    link = Link()
    link.carry(model(0))
    monkeypatch.setattr(abridging, "mix", lambda mean, latest, share: mean + share * (latest - mean))
    with pytest.raises(NotHeld):
        link.carry(blend(model(0), model(1), 0.3))
    link.sender.forget()
    assert link.carry(blend(model(0), model(1), 0.3)) == 1


def test_a_market_with_a_restarted_node_gives_the_plain_result_and_moves_what_the_plan_says(
    tmp_path, monkeypatch
):
    more, sent, abridge = (
        "appraisal = { rounds = 3, folds = 2 }\npersonal = { enabled = false }",
        [],
        Sender.abridge,
    )
    scenario = Scenario(tmp_path, rounds=5, names=("a", "b"), training="lr = 0.2", more=more)

    def counting(sender, tasks):
        abridged = abridge(sender, tasks)
        sent.extend(array.nbytes for array in abridged.arrays.values())
        return abridged

    monkeypatch.setattr(Sender, "abridge", counting)
    with Bench(scenario) as bench:

        def restart(phase, done, total):
            if (phase, done) == (phases.TUNE.name, 2) and not restarted:
                bench.stop("b")
                restarted.append(bench.start("b"))

        restarted = []
        loop.run(bench.agree_schema(), bench.store, restart)
    assert restarted and outcome(bench.run) == scenario.plain_outcome()
    plan, whole = alphatune.check(bench.market), alphatune.load(bench.run).cost["bytes"]
    answered = 2 * (2 * 2 * 3 + 2 + 2 * 5) * plan.model_bytes
    assert sum(sent) < whole["sent"] / 2 and sum(sent) + answered <= plan.traffic
