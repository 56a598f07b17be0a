from functools import partial

import numpy as np
import pytest
import torch

import alphatune
from alphatune.methods import APPRAISALS
from alphatune.protocol.messages import Evaluation, ScoreForTuning, Trained
from benchmarks import cheats
from tests import markets
from tests.markets import LEAN, ledger_state, member_data

HALVING = {"tuning.method": "halving", "tuning.candidates": 6}


def market(overrides=None, members=None):
    """These claims are about tuning, so the appraisal is as short as it can be."""
    return markets.market(LEAN | {"appraisal.rounds": 1, "appraisal.folds": 1} | (overrides or {}), members)


def rivals():
    """`a` wants two classes that only `friend` shares. The others teach a different labelling."""
    wanted = {"classes": (0, 1)}
    return {
        "a": member_data(0, 8, held_out=80, **wanted),
        "friend": member_data(1, 64, **wanted),
        "other": member_data(2, 64, classes=(1, 2)),
        "wrong": member_data(3, 96, relabel=1),
    }


def among_rivals(keys):
    """Steering has the same training as halving here, so that one appraisal serves every test."""
    return market({"rounds": 8, "training.early_stopping": False} | keys, rivals())


@pytest.fixture(scope="module")
def appraisal(tmp_path_factory):
    return alphatune.appraise(among_rivals({}), tmp_path_factory.mktemp("appraisal")).directory


def test_a_bid_buys_a_model_that_suits_the_bidder(tmp_path):
    result = alphatune.run(
        markets.market({"rounds": 8, "appraisal.rounds": 2}, rivals()), tmp_path, {"a": "1000"}
    )
    assert result.scores["a"]["delivered"]["loss"] < result.scores["a"]["fedavg"]["loss"]
    assert result.weights["wrong"] < 0.15


@pytest.mark.parametrize(
    "keys",
    [HALVING, *({"tuning.metric": metric} for metric in ("accuracy", "f1", "precision", "recall", "auc"))],
    ids=str,
)
def test_a_bid_buys_as_much_by_halving_or_by_any_metric(keys, appraisal, tmp_path):
    result = alphatune.run(among_rivals(keys), tmp_path, {"a": "1000"}, appraisal)
    assert result.scores["a"]["delivered"]["loss"] < result.scores["a"]["fedavg"]["loss"]
    assert result.weights["wrong"] < 0.15


@pytest.mark.parametrize("keys", [HALVING, {}, {"training.lr": [0.2, 0.1]}], ids=str)
def test_a_millionfold_tuning_report_does_not_spoil_what_the_buyer_paid_for(keys, tmp_path):
    lie = cheats.inflating_tuning_reports("wrong")
    result = cheats.run(market(keys | {"rounds": 8}, rivals()), tmp_path, lie, {"a": 2 * 4 * 5, "wrong": 0})
    assert result.scores["a"]["delivered"]["loss"] < result.scores["a"]["fedavg"]["loss"]


def test_the_same_lie_takes_over_under_the_papers_rule(appraisal, tmp_path):
    lie = cheats.inflating_tuning_reports("wrong")
    keys = {"rules.payment": "paper", "rules.tau_alpha": 10}  # The pilots' cosines are large for a softmax.
    result = cheats.run(among_rivals(keys), tmp_path, lie, {"a": 40}, appraisal)
    assert result.weights["wrong"] > 0.8


def test_the_references_weights_as_the_only_candidate_deliver_the_fedavg_model(tmp_path):
    rows = {"a": 12, "b": 48, "c": 64, "d": 48}
    result = alphatune.run(
        market(HALVING | {"tuning.weights": [rows], "appraisal.method": "probe", "rounds": 2}), tmp_path
    )
    torch.testing.assert_close(result.model().state_dict(), result.model("fedavg").state_dict())
    assert result.cost["tuning"] == 1


def test_halving_follows_its_schedule_at_the_cost_that_was_planned(tmp_path):
    paper = market({"preset": "paper", "rounds": 6})
    plan, result = alphatune.check(paper), alphatune.run(paper, tmp_path)
    assert plan.survivors == {1: 9, 2: 3, 4: 1}
    assert [len(r.eliminated) for r in ledger_state(result).tuning_rounds] == [18, 6, 0, 2, 0, 0]
    assert [result.cost[key] for key in ("appraisal", "tuning")] == pytest.approx(
        [plan.cost["appraisal"], plan.cost["tuning"]]
    )
    assert result.cost["solo"] == pytest.approx(plan.cost["solo"], abs=0.05)  # A quarter is drawn by lot.
    assert sum(result.cost["bytes"].values()) > plan.traffic > 0


def test_the_last_merge_is_scored_when_the_ranking_flips_in_the_last_round(tmp_path):
    # `fast` takes more steps a round, so it leads at first, but a third of its labels are wrong.
    fast = member_data(1, 300)
    fast["data"][1][::7] = (fast["data"][1][::7] + 1) % 3
    fast["data"][1][1::5] = (fast["data"][1][1::5] + 1) % 3
    members = {"a": member_data(0, 60, held_out=150) | {"bid": "9999"}, "fast": fast}
    keys = HALVING | {"tuning.weights": [{"fast": 1}, {"a": 1}], "tuning.eliminate_after": []}
    runs = {t: partial(alphatune.run, market(keys | {"rounds": t}, members)) for t in range(1, 9)}
    flip = next(t for t, run in runs.items() if run(tmp_path / str(t)).weights["a"] == 1)
    assert flip > 1
    loser = market(keys | {"rounds": flip, "tuning.weights": [{"fast": 1}]}, members)
    inputs, labels = members["a"]["validation"]
    kept, dropped = (
        torch.nn.functional.cross_entropy(result.model()(inputs), labels)
        for result in (alphatune.load(tmp_path / str(flip)), alphatune.run(loser, tmp_path / "loser"))
    )
    assert kept < dropped


@pytest.mark.parametrize("keys", [HALVING, {}], ids=str)
def test_a_ruinous_learning_rate_never_reaches_a_merge_and_loses(keys, tmp_path):
    result = alphatune.run(market(keys | {"training.lr": [0.2, 1e6], "rounds": 8}), tmp_path)
    rounds = ledger_state(result).tuning_rounds
    assert any(r.diverged for r in rounds) and rounds[-1].theta["lr"][1] < 0.1
    assert result.model()[1].weight.abs().max() < 5


def test_an_infinite_update_is_refused_even_at_weight_zero(tmp_path):
    def poison(_, answer):
        if not isinstance(answer, Trained):
            return answer
        delta = np.full_like(answer.update.delta, np.inf)
        return answer.model_copy(update={"update": answer.update.model_copy(update={"delta": delta})})

    the_market = markets.pair(LEAN | HALVING | {"tuning.weights": [{"a": 1}]})
    alphatune.appraise(the_market, tmp_path)
    with pytest.raises(alphatune.RunError, match=r"reply of b .*not finite"):
        cheats.run(the_market, tmp_path, cheats.editing_answers("b", poison))


def test_tuning_stops_when_no_candidate_has_a_score(tmp_path):
    def blank(task, answer):
        return Evaluation(score=None) if isinstance(task.request, ScoreForTuning) else answer

    with pytest.raises(alphatune.RunError, match="every model diverged"):
        cheats.run(markets.pair(LEAN | HALVING), tmp_path, cheats.editing_answers("b", blank))


def chance_of_the_rate_that_trains(folder, keys):
    result = alphatune.run(market({"training.lr": [1e-5, 0.2], "rounds": 10} | keys), folder)
    return ledger_state(result).tuning_rounds[-1].theta["lr"][1]


def test_fedex_learns_the_rate_that_trains(tmp_path):
    assert chance_of_the_rate_that_trains(tmp_path, {"tuning.fedex.schedule": "adaptive"}) > 0.8


def test_the_default_schedule_moves_the_same_way_in_smaller_steps(tmp_path):
    assert 0.5 < chance_of_the_rate_that_trains(tmp_path, {}) < 1


def margin(outputs, targets):
    return outputs.softmax(dim=1)[range(len(targets)), targets].mean()


def test_a_metric_and_its_negation_give_the_same_choice_and_payments(tmp_path):
    results = []
    for metric, direction in ((margin, "maximize"), (lambda *pair: -margin(*pair), "minimize")):
        keys = HALVING | {"training.lr": [0.2, 0.05]}
        for section in ("appraisal", "tuning", "tuning.fedex"):
            keys |= {f"{section}.metric": metric, f"{section}.direction": direction}
        results.append(alphatune.run(markets.pair(LEAN | keys), tmp_path / direction))
    higher, lower = results
    assert (higher.benefit, higher.weights, higher.payments) == (lower.benefit, lower.weights, lower.payments)
    torch.testing.assert_close(higher.model().state_dict(), lower.model().state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("appraisal", APPRAISALS)
def test_any_appraisal_works_with_any_tuning_and_either_rule(appraisal, tmp_path):
    """Each pair of choices meets in some market."""
    rules = ["earned", "paper"][:: (-1) ** list(APPRAISALS).index(appraisal)]
    for tuning, rule in zip(("steer", "halving"), rules, strict=True):
        keys = {"appraisal.method": appraisal, "tuning.method": tuning, "rules.payment": rule}
        result = alphatune.run(markets.pair(LEAN | keys | {"tuning.candidates": 4}), tmp_path / tuning)
        assert sum(result.payments.values()) == 0 < result.payments["a"] <= 100
        assert alphatune.verify(result.directory).payments == result.payments
