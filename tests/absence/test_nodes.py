"""Signed markets that lose a node: the clocks, what each party is told, and a node that comes back."""

import json

import pytest

import alphatune
from alphatune.consortium import decisions, status
from alphatune.consortium.federation import Deadlines, NodeFederation
from alphatune.coordinator import loop
from alphatune.errors import InputError, RunError, VerificationError
from alphatune.protocol.federation import Silence
from alphatune.records import files, member_log, phases
from alphatune.records.entries import Absent
from alphatune.records.store import open_store
from tests.deployed.bench import Bench, cut_off
from tests.deployed.processes import wait_until
from tests.deployed.scenario import Scenario
from tests.markets import LEAN, market
from tests.privacy import private_markets
from tests.records.stopping import stop_at
from tests.trees import tables

NAMES = ("a", "b", "c")
QUICK = 'reserve = "5", grace = "0.3s"'


class Interrupted(Exception):
    pass


def bench_in(folder, rules=QUICK, names=NAMES, more="personal = { enabled = false }", **options):
    keys = {"model": 'model = "linear"', "training": "lr = 0.2", "rules": rules}
    return Bench(
        Scenario(folder, rounds=2, names=names, more=more + "\nappraisal = { folds = 1 }", **keys), **options
    )


def all_verify(bench, names):
    bench.hand_over(names)
    found = [alphatune.verify(folder) for folder in (bench.run, *(bench.nodes[name].out for name in names))]
    doubts = [line for each in found for line in each.unchecked if "dropped" in line]
    return len({each.ledger_hash for each in found}) == 1 and not doubts


def said_by(node):
    return "\n".join(node.said)


def test_the_others_agree_without_a_first_member_that_never_connects_and_it_gets_no_model(tmp_path):
    with bench_in(tmp_path) as bench:
        bench.stop("a")
        bench.settle()
        assert bench.store.state.absent["a"].phase == "agree" and all_verify(bench, "bc")
        assert "a was dropped before the schema was agreed" in said_by(bench.nodes["b"])
        late = bench.start("a")
        assert all_verify(bench, "a") and not list(late.out.glob("[mf]*.safetensors"))


def test_nodes_take_the_appraisal_again_and_the_dropped_one_is_told_and_asked_nothing_more(tmp_path):
    with bench_in(tmp_path, undecided="b") as bench:
        down = cut_off(bench, "c", phases.APPRAISE, 2)

        def let_it_come_back(awaited):
            if awaited.get("b") == "no-bid":
                down.clear()
                if "c was dropped in round 2 of the appraisal" in said_by(bench.nodes["c"]):
                    decisions.offer(bench.nodes["b"].out, "7")

        bench.watch = let_it_come_back
        bench.settle()
        assert "The appraisal starts again without it." in said_by(bench.nodes["a"])
        assert {sent.round for sent in member_log.read_log(bench.nodes["c"].out)} == {0, 1}
        assert all_verify(bench, NAMES)
        assert all(
            alphatune.audit(out, bench.scenario.file, tasks=2).passed
            for out in (bench.run, bench.nodes["a"].out)
        )


IN_TURN = {
    "solo": (phases.SOLO, "personal = { enabled = false }"),
    "personal": (phases.PERSONAL, "personal = { trees = false, rounds = 1 }"),
    "settle": (phases.SETTLE, "personal = { enabled = false }"),
}


@pytest.mark.parametrize(("phase", "more"), IN_TURN.values(), ids=IN_TURN)
def test_every_node_verifies_a_market_that_lost_one_outside_the_rounds(phase, more, tmp_path):
    with bench_in(tmp_path, more=more) as bench:
        down = cut_off(bench, "b", phase)
        bench.settle()
        assert bench.store.state.absent["b"].phase == phase.name and all_verify(bench, "ac")
        down.clear()
        assert all_verify(bench, "b")


def settles_without_d(the_market, folder, phase, t):
    bids = {"a": "100", "b": "0", "c": "0", "d": "0"}
    with Bench.of(the_market.replace({"rules.grace": "0.3s"}), bids, folder) as bench:
        down = cut_off(bench, "d", phase, t)
        bench.settle()
        down.clear()
        assert bench.store.state.absent["d"].phase == phase.name and all_verify(bench, "abcd")
        assert alphatune.audit(bench.nodes["a"].out, bench.market, tasks=8).passed
    return bench.store.state


@pytest.mark.slow
def test_nodes_go_on_boosting_under_new_masks(tmp_path):
    state = settles_without_d(tables.market(names="abcd"), tmp_path, phases.BOOST, 2)
    assert len(state.boosting_rounds) >= 2 and state.forfeits.keys() == {"d"}


@pytest.mark.slow
@pytest.mark.parametrize("phase", [phases.APPRAISE, phases.TUNE], ids=lambda phase: phase.name)
def test_private_nodes_go_on_within_their_budgets(phase, tmp_path):
    more = {name: {"data": private_markets.rows(seed)} for seed, name in enumerate("cd", start=2)}
    state = settles_without_d(private_markets.market(**more), tmp_path, phase, 2)
    assert len(state.appraisal_rounds) == len(state.tuning_rounds) == 3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["probe", "shapley", "first-order"])
def test_nodes_answer_an_appraisal_that_retrains_once_it_has_started_again(method, tmp_path):
    the_market = market(LEAN | {"rounds": 2, "appraisal.method": method, "training.early_stopping": False})
    assert not any(settles_without_d(the_market, tmp_path, phases.APPRAISE, 2).appraisal.benefit[3])


def test_a_buyer_that_returns_gets_its_models_and_makes_its_personal_one(tmp_path):
    with bench_in(tmp_path, more="personal = { trees = false }") as bench:
        down = cut_off(bench, "a", phases.TUNE, 2)
        bench.settle()
        out, before = bench.nodes["a"].out, (bench.nodes["a"].out / files.PERSONAL).read_bytes()
        assert sorted(bench.federation.hand_over(dict.fromkeys(NAMES) | {"a": 0.1})) == ["b", "c"]
        assert "It still owes for its licence" in status.read(bench.run).absent["a"]
        down.clear()
        assert all_verify(bench, "a") and alphatune.verify(out).payments["a"] > 0
        assert (out / files.MODEL).read_bytes() == (bench.run / files.MODEL).read_bytes()
        assert (out / files.PERSONAL).read_bytes() != before and alphatune.load_model(out, member="a")
        scores = json.loads((out / files.RESULT).read_text())["scores"]["a"]
        assert scores["delivered"]["loss"] and scores["personal"]["loss"]
        assert alphatune.load(bench.run).scores["a"]["delivered"]["loss"] is None


def test_a_member_that_misses_the_offers_deadline_is_out_and_earlier_answers_stand(tmp_path):
    rules = 'reserve = "5", offer_deadline = "1s"'
    with bench_in(tmp_path, rules, names="abcd", undecided="cd") as bench:
        decisions.withdraw(bench.nodes["d"].out)
        bench.settle()
        state = bench.store.state
        assert (
            [*state.absent] == ["c"]
            and state.absent["c"].cause == "no-offer"
            and state.offers.keys() == {"a", "b"}
        )
        assert (status.read(bench.run).withdrawn, [*status.read(bench.run).absent]) == (("d",), ["c"])
        wait_until(lambda: "c was dropped before it made an offer" in said_by(bench.nodes["c"]))
        with pytest.raises(InputError, match="too late: c was dropped"):
            decisions.offer(bench.nodes["c"].out, "5")
        assert all_verify(bench, "abc")


def test_a_restart_does_not_wait_for_a_member_that_withdrew_after_another_was_dropped(tmp_path):
    rules = 'reserve = "5", grace = "0.3s", offer_deadline = "1h"'
    with bench_in(tmp_path, rules, names="abcd", undecided="cd") as bench:
        cut_off(bench, "a", phases.APPRAISE, 1)
        decisions.withdraw(bench.nodes["d"].out)

        def until_it_has_left(awaited):
            if not bench.nodes["d"].thread.is_alive():
                raise Interrupted

        def never_for_the_leaver(awaited):
            assert "d" not in awaited

        bench.watch = until_it_has_left
        with pytest.raises(Interrupted):
            bench.settle()
        decisions.offer(bench.nodes["c"].out, "0")
        bench.watch = never_for_the_leaver
        bench.restart_operator()
        bench.settle()
        assert [*bench.store.state.absent] == ["a"] and all_verify(bench, "bc")


def test_the_outcome_waits_for_no_member_that_is_revoked(tmp_path):
    with bench_in(tmp_path, names="ab") as bench:
        bench.appraise()
        loop.void(bench.store, "called off")
        bench.stop("b")
        parts = bench.contract, bench.store, bench.send, Deadlines(600), bench.watch
        federation = NodeFederation(*parts, is_revoked="b".__eq__)
        assert list(federation.hand_over(dict.fromkeys("ab"))) == ["a"]


def test_a_member_that_is_gone_when_the_operator_restarts_is_dropped_where_the_market_stands(tmp_path):
    with bench_in(tmp_path) as bench:

        def stop_in_tuning(awaited):
            if bench.store.state.tuning_rounds:
                raise Interrupted

        bench.watch = stop_in_tuning
        with pytest.raises(Interrupted):
            bench.settle()
        bench.stop("c")
        bench.watch = lambda awaited: None
        bench.restart_operator()
        bench.settle()
        absent = alphatune.load(bench.run).absent["c"]
        assert (absent["phase"], absent["served"], absent["rounds"]) == ("tune", 1, 2) and all_verify(
            bench, "ab"
        )


def test_no_clock_runs_while_no_member_is_connected_and_nobody_waits_for_a_revoked_one(tmp_path):
    with bench_in(tmp_path, names="ab") as bench:
        bench.appraise()
        for name in "ab":
            bench.stop(name)
        ticks, revoked = [], set()

        def revoke_after_many_graces(awaited):
            ticks.append(awaited)
            if len(ticks) == 6:
                revoked.add("b")
            if len(ticks) == 7:
                bench.start("a")

        bench.federation = NodeFederation(
            bench.contract,
            bench.store,
            bench.send,
            Deadlines(600),
            revoke_after_many_graces,
            is_connected=lambda name: name in bench.nodes,
            is_revoked=revoked.__contains__,
        )
        with pytest.raises(RunError, match="b was dropped as absent, which leaves only a"):
            bench.settle()
        assert {name: each.cause for name, each in bench.store.state.absent.items()} == {"b": "revoked"}
        assert all_verify(bench, "a") and "The market is void" in said_by(bench.nodes["a"])
        assert "leaves only a" in status.read(bench.run).void


@pytest.mark.parametrize("is_at_last_call", [False, True])
def test_nobody_is_dropped_behind_an_obstacle_at_the_operators_end_though_others_are_connected(
    is_at_last_call, tmp_path
):
    with bench_in(tmp_path) as bench:
        down, ticks = cut_off(bench, "c", phases.TUNE, 2), []

        def obstacle(is_last_call):
            return "it is mended" if down and (is_last_call or not is_at_last_call) else None

        def mend_it_after_many_graces(awaited):
            ticks.append(bench.federation.paused_until)
            if ticks.count("it is mended") == 6:
                down.clear()
                wait_until(lambda: bench.federation.waiting_for.get("c") != "away")

        parts = bench.contract, bench.store, bench.send, Deadlines(600), mend_it_after_many_graces
        bench.federation = NodeFederation(*parts, obstacle=obstacle)
        bench.settle()
        assert ticks.count("it is mended") >= 6 and not bench.store.state.absent


def test_a_node_shows_that_the_operator_did_not_wait_as_long_as_it_says(tmp_path):
    with bench_in(tmp_path, 'reserve = "5"') as bench:
        context, store = bench.agree_schema(), bench.store

        def drop_c(awaited):
            if store.state.phase is phases.REVEAL and not store.state.absent:
                wait_until(
                    lambda: "reveal" in [sent.request for sent in member_log.read_log(bench.nodes["c"].out)]
                )
                raise Interrupted

        bench.watch = drop_c
        with pytest.raises(Interrupted):
            bench.trade(context)
        store.commit_between_steps(Absent.now({"c": Silence(cause="away", waited=86_400)}).entry())
        bench.trade(context)
        bench.hand_over(NAMES)
        for name, doubt in {
            "a": "waited 24 hours, and the log of a leaves",
            "c": "it opened its offer",
        }.items():
            node = bench.nodes[name]
            assert doubt in said_by(node) and doubt in " ".join(alphatune.verify(node.out).unchecked)


@pytest.mark.parametrize(
    ("name", "silence", "refusal"),
    [
        ("c", Silence(cause="away", waited=60), "c was not given the time that the terms provide"),
        ("c", Silence(cause="not-opened"), "is no cause to drop c here"),
        ("x", Silence(cause="revoked"), "x is not in the market"),
    ],
)
def test_a_ledger_refuses_an_absence_that_the_terms_do_not_allow(name, silence, refusal, tmp_path):
    stop_at(market(LEAN), tmp_path, "appraise", 0)
    with open_store(tmp_path) as store, pytest.raises(VerificationError, match=refusal):
        store.commit_between_steps(Absent.now({name: silence}).entry(1))
