"""Markets that grow trees: who gets them, and that they resume, verify, audit, predict and export."""

from types import SimpleNamespace

import numpy as np
import pytest

import alphatune
from alphatune.auditing import replay
from alphatune.coordinator import loop
from alphatune.errors import RunError
from alphatune.learners.trees.module import Boosted
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Task
from alphatune.protocol.forest import BoostedModel
from alphatune.records import boosting, phases
from alphatune.records.transcripts import SentAnswer
from benchmarks import cheats
from tests.deployed.bench import Bench
from tests.markets import ledger_state, outcome
from tests.records.stopping import stop_at
from tests.trees.tables import KEYS as KEYS_OF_TABLES
from tests.trees.tables import crossed, market, table

KEYS = {"audit.keep": "all"}
BIDS = {"a": "100", "b": "0", "c": "0"}


def bidding(keys=None):
    return market(KEYS | {"members.a.bid": BIDS["a"]} | (keys or {}))


def watched(the_market, folder):
    """The result, and every task that was asked."""
    tasks = []
    return cheats.run(the_market, folder, cheats.watching(tasks)), tasks


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    return alphatune.run(bidding(), tmp_path_factory.mktemp("trees") / "run", workers=1)


def mean_loss(result, model):
    return np.mean([scores[model]["loss"] for scores in result.scores.values()])


def test_shared_trees_beat_the_network_and_each_members_own_trees(settled, tmp_path):
    # One market has 120 test rows, and two confident mistakes among them would decide the order.
    runs = [settled, *(alphatune.run(bidding({"seed": seed}), tmp_path / str(seed)) for seed in (1, 2, 3))]
    loss = {model: np.mean([mean_loss(run, model) for run in runs]) for model in settled.scores["a"]}
    assert loss["personal"] < 0.8 * loss["solo"] and loss["solo"] < loss["fedavg"]
    assert loss["delivered"] < 0.8 * loss["trees"]
    assert all(scores["solo"] == scores["trees"] for scores in settled.scores.values())
    assert alphatune.verify(settled.directory).checked


@pytest.mark.parametrize("which", ["solo", "delivered", "personal"])
def test_a_model_with_trees_predicts_from_its_file(settled, which):
    model, rows = alphatune.load_model(settled.directory, which, member="a"), table(9)
    assert isinstance(model.module, Boosted)
    assert (model.predict(rows)["prediction"] == rows["y"]).mean() > 0.8


def test_a_model_with_trees_exports_to_onnx_with_the_same_answers(settled, tmp_path):
    import onnxruntime

    model, rows = alphatune.load_model(settled.directory, member="a"), table(9)
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx").path)
    expected = model.predict(rows)
    found = session.run(
        list(expected), {each.name: rows[each.name].to_numpy() for each in session.get_inputs()}
    )
    assert np.allclose(np.array(found, float).T, expected.astype(float), atol=1e-5)


def test_a_run_that_is_stopped_between_trees_resumes_in_a_pool_to_the_same_models(settled, tmp_path):
    stop_at(bidding(), tmp_path, "boost", 1)
    alphatune.run(bidding(), tmp_path, workers=2)
    assert outcome(tmp_path) == outcome(settled.directory)


def test_an_audit_replays_the_members_sums_and_the_operators_trees(settled):
    finding = alphatune.audit(settled.directory, bidding())
    assert finding and finding.operator.steps
    assert {"count-rows", "grow-trees", "score-trees"} <= {
        task.kind for task in finding.members["a"].replayed
    }


def test_an_audit_allows_a_masked_sum_no_tolerance():
    sums = np.random.default_rng(0).integers(2**32, size=100, dtype=np.uint32)
    answers = (SentAnswer(body="{}", arrays={"0": each}) for each in (sums, sums + np.uint32(1)))
    assert replay.gap(*answers) == np.inf


def test_a_row_weighs_more_with_influence_and_less_where_tuning_steered_its_member_out():
    state = SimpleNamespace(
        market="0" * 64,
        absent={},
        agreed=SimpleNamespace(rows=dict.fromkeys("abcd", SimpleNamespace(train=100))),
        cleared=SimpleNamespace(trained="abcd", influence={"a": 0.64, "b": 0.0, "c": 0.25, "d": 0.11}),
        tuning_rounds=[SimpleNamespace(weights={"a": 0.1, "b": 0.875, "c": 0.025, "d": 0.0})],
    )
    assert boosting.summands(state).weights == pytest.approx({"a": 1.3, "b": 0.5, "c": 0.5, "d": 0.1})


def test_two_trainers_send_no_sums_and_keep_their_own_trees(tmp_path):
    result, tasks = watched(market(names="ab"), tmp_path)
    assert not any(task.key.phase == "boost" for task in tasks) and not ledger_state(result).boosting_rounds
    assert not isinstance(alphatune.load_model(tmp_path).module, Boosted)
    assert mean_loss(result, "personal") < mean_loss(result, "delivered")


@pytest.mark.parametrize(("kind", "held_out"), [("classification", 150), ("survival", 20)])
def test_validation_rows_without_a_case_do_not_spoil_the_final_model(kind, held_out, tmp_path):
    def rows(seed, count):
        noise = np.random.default_rng(seed + 100).normal(size=count)
        drawn = table(seed, count, lambda t: (t.p + noise > 1.3).astype(int))
        return drawn.assign(days=1 + np.arange(count) % 7) if kind == "survival" else drawn

    members = {name: {"data": rows(seed, 300)} for seed, name in enumerate("abc")}
    members["d"] = {
        "data": rows(3, 60),
        "validation": rows(4, held_out).query("y == 0"),
        "test": rows(5, 500),
    }
    keys = {"task.kind": kind} | ({"task.label": "days", "task.event": "y"} if kind == "survival" else {})
    the_market = alphatune.Market(members=members, rules={"reserve": "5"}).replace(KEYS_OF_TABLES | keys)
    scores = alphatune.run(the_market, tmp_path).scores["d"]
    assert scores["personal"]["loss"] < 1.03 * scores["delivered"]["loss"]


def test_a_seller_without_a_licence_grows_trees_and_is_sent_no_final_model(tmp_path):
    keys = {"rules.price": "10", "members.a.limit": "50", "members.b.limit": "50", "appraisal.folds": 2}
    tilted = market(keys | {"rounds": 2}, "abcd", lambda t: t.p + t.q**2 > 1)
    result, tasks = watched(tilted, tmp_path)
    assert result.licensed == ["a", "b"] and "c" in result.trained

    def has_forest(task):
        models = getattr(task.request, "models", {}).values()
        return isinstance(task.request, m.ScoreTrees) or any(
            isinstance(each, BoostedModel) for each in models
        )

    assert {task.key.member for task in tasks if has_forest(task)} == {"a", "b"}
    growing = [task for task in tasks if isinstance(task.request, m.GrowTrees)]
    assert {task.key.member for task in growing} == {*result.trained}
    assert not any(task.request.models_sent for task in growing)


def test_trees_make_up_for_the_errors_of_the_network_beside_them(tmp_path):
    result, tasks = watched(
        market({"task.kind": "regression"}, label=lambda t: 5 * t.p + (t.q > 0)), tmp_path
    )
    sent = [task.request.network for task in tasks if isinstance(task.request, m.GrowTrees)]
    assert sent and None not in sent
    assert mean_loss(result, "delivered") < mean_loss(result, "trees") / 2


def test_a_bid_tilts_the_trees_toward_the_bidder_and_no_amount_is_predicted_below_zero(tmp_path):
    signs = {"a": 1, "b": -1, "c": 0}
    members = {
        name: {"data": table(seed, 300, lambda t, s=sign: (1 + 2 * t.p + s * (2 * crossed(t) - 1)).clip(0))}
        for seed, (name, sign) in enumerate(signs.items())
    }
    keys = KEYS_OF_TABLES | {"task.kind": "regression", "task.distribution": "normal", "rounds": 6}
    opposed, rows = alphatune.Market(members=members, rules={"reserve": "5"}).replace(keys), table(9, 1000)

    def effect_of_crossing(bidder):
        alphatune.run(opposed, tmp_path / bidder, bids={bidder: "1000"})
        said = alphatune.load_model(tmp_path / bidder).predict(rows)["prediction"]
        assert said.min() == 0
        is_near = rows.p.between(0, 0.6)  # Here a linear network has no part in the difference.
        return said[is_near & crossed(rows)].mean() - said[is_near & ~crossed(rows)].mean()

    assert effect_of_crossing("a") > effect_of_crossing("b") + 0.25


def test_a_model_with_trees_starts_the_next_market_and_its_holders_keep_its_trees(settled, tmp_path):
    preview = alphatune.appraise(market({"task.start_from": settled.directory, "rounds": 1}), tmp_path)
    earlier, solo = (
        alphatune.load_model(*where, member="a").module.trees.leaves
        for where in ((settled.directory, "delivered"), (preview.directory, "solo"))
    )
    assert solo[: len(earlier)].equal(earlier)


def test_nodes_grow_the_same_trees_and_refuse_a_sum_over_other_members_or_weights(settled, tmp_path):
    with Bench.of(market(KEYS), BIDS, tmp_path) as bench:
        context, asked, ask = bench.appraise(), [], bench.federation.ask
        loop.run(context, bench.store, lambda *_: None, before=phases.BOOST)
        due = boosting.summands(bench.store.state)
        changes = [
            {"weights": {"a": due.weights["a"]}},
            {"weights": due.weights | {"b": 0}},
            {"market": "0" * 64},
        ]
        for change in changes:
            cuts = m.Cuts(inputs=np.zeros(1, np.int32), thresholds=np.zeros(1, np.float32))
            request = m.CountRows(summands=due.model_copy(update=change), cuts=cuts)
            with pytest.raises(RunError, match="a refused to count-rows"):
                list(ask([Task(key=Key(member="a", phase="boost", round=1, slot=0), request=request)]))
        bench.federation.ask = lambda tasks: (asked.append(reply) or reply for reply in ask(tasks))
        bench.trade(context)
        bench.hand_over(BIDS)
    assert outcome(bench.run)[1] == outcome(settled.directory)[1]
    sums = [array for reply in asked for array in reply.arrays.values() if array.dtype == np.uint32]
    assert sums and all(0.4 < np.unpackbits(array.view(np.uint8)).mean() < 0.6 for array in sums)
    assert alphatune.audit(tmp_path / "a" / "out", market(KEYS))
