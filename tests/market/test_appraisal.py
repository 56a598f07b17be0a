import numpy as np
import pytest
import torch
from torch import nn

import alphatune
from alphatune.coordinator.appraisal import retraining
from alphatune.protocol.messages import EstimateBenefit, MeasureBenefit, ScoreAllMetrics, Train
from alphatune.records.flags import flags
from alphatune.records.summary import cost
from benchmarks import cheats
from tests import markets
from tests.markets import appraised, flagged, member_data


def market(overrides=None, members=None):
    """These claims are about appraisal by retraining, so the method is "probe" unless a test names one."""
    keys = {"appraisal.method": "probe", "personal.enabled": False}
    return markets.market(keys | (overrides or {}), members)


def benefit(the_market, folder):
    return np.array(appraised(the_market, folder).appraisal.benefit)


def suspects(state, kind):
    return [flag["member"] for flag in flags(state) if flag["kind"] == kind]


def tasks_of(the_market, folder):
    asked = []
    cheats.appraise(the_market, folder, cheats.watching(asked))
    return asked


def final_models(the_market, folder):
    """The last reference under None, and each shadow under the name of the member that it lacks."""
    last = [
        task.request for task in tasks_of(the_market, folder) if isinstance(task.request, MeasureBenefit)
    ][-1]
    return {
        None if weight > 0 else name: last.models[place]
        for name, contrast in last.contrasts.items()
        for place, weight in contrast.items()
    }


def with_dropout():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 3))


@pytest.mark.parametrize("server", ["fedavg", "fedadam"])
def test_a_shadow_is_bit_for_bit_the_plain_run_without_that_member(server, tmp_path):
    keys = {"appraisal.method": "exact", "task.model": with_dropout, "training.server": server, "rounds": 3}
    members = {name: member_data(i, 30 + 9 * i) for i, name in enumerate("abc")}
    shadow = final_models(market(keys, members), tmp_path / "all")["b"]
    del members["b"]
    pinned = market(keys | {"task.schema": tmp_path / "all" / "schema.json"}, members)
    plain = final_models(pinned, tmp_path / "without")[None]
    assert [array.tobytes() for _, array in shadow] == [array.tobytes() for _, array in plain]


@pytest.mark.parametrize("metric", ["loss", "accuracy", "f1", "precision", "recall", "auc"])
def test_benefit_is_positive_for_help_and_negative_for_harm_under_every_metric(metric, tmp_path):
    members = {
        "buyer": member_data(0, 6, held_out=90),
        "good": member_data(1, 96),
        "wrong": member_data(2, 64, relabel=1),
    }
    found = appraised(market({"appraisal.metric": metric}, members), tmp_path).appraisal
    (_, good, wrong), errors = np.array(found.benefit)[:, 0], np.array(found.error)[1:, 0]
    assert good > 0 > wrong and (errors > 0).all()


def test_benefit_is_the_difference_in_validation_loss_with_its_paired_error(tmp_path):
    members = {"a": member_data(0), "b": member_data(1, relabel=1), "c": member_data(2)}
    whole = alphatune.appraise(market(members=members), tmp_path / "whole")
    without = alphatune.appraise(market(members={"a": members["a"], "c": members["c"]}), tmp_path / "without")
    inputs, labels = members["a"]["validation"]
    shadow, reference = (
        nn.functional.cross_entropy(r.model("fedavg")(inputs), labels, reduction="none").detach()
        for r in (without, whole)
    )
    assert whole.benefit[1][0] == pytest.approx(float((shadow - reference).mean()), rel=1e-5)
    assert whole.benefit_error[1][0] == pytest.approx(float((shadow - reference).std()) / 30**0.5, rel=1e-5)


def test_probing_with_everyone_is_exact(tmp_path):
    exact = benefit(market({"appraisal.method": "exact"}), tmp_path / "exact")
    assert np.array_equal(benefit(market({"appraisal.probes": 3}), tmp_path / "probe"), exact)


def test_two_probes_track_exact_at_three_runs_for_seven_members(tmp_path):
    members = {f"m{i}": member_data(i, 40 + 20 * i, classes=(i % 3, (i + 1) % 3)) for i in range(7)}
    probe, exact = (
        appraised(market({"appraisal.method": method, "rounds": 10}, members), tmp_path / method)
        for method in ("probe", "exact")
    )
    gap = np.subtract(probe.appraisal.benefit, exact.appraisal.benefit)
    assert np.linalg.norm(gap) < 0.2 * np.linalg.norm(exact.appraisal.benefit)
    assert (cost(probe)["appraisal"], cost(exact)["appraisal"]) == (3, 7)


def test_probes_track_exact_with_batchnorm_when_two_rows_are_left_over_from_the_batches(tmp_path):
    members = {f"m{i}": member_data(i, 34 + 32 * i, classes=(i % 3, (i + 1) % 3)) for i in range(5)}
    keys = {"task.model": with_dropout, "rounds": 10}
    probe, exact = (
        benefit(market(keys | {"appraisal.method": method}, members), tmp_path / method)
        for method in ("probe", "exact")
    )
    assert np.linalg.norm(probe - exact) < 0.2 * np.linalg.norm(exact)


def test_shapley_values_twins_that_leave_one_out_overlooks(tmp_path):
    members = {
        "buyer": member_data(0, 6, classes=(0,)) | {"validation": member_data(0)["validation"]},
        "one": member_data(1),
        "twin": member_data(1),
    }
    shapley, exact = (
        benefit(market({"appraisal.method": m, "rounds": 10}, members), tmp_path / m)[1:, 0]
        for m in ("shapley", "exact")
    )
    assert (shapley > 5 * np.abs(exact)).all()


def test_sampled_shapley_costs_what_the_plan_states(tmp_path):
    sampled = market({"appraisal.method": "shapley", "appraisal.permutations": 2})
    plan = alphatune.check(sampled)
    assert plan.appraisal_models == 7
    assert cost(appraised(sampled, tmp_path))["appraisal"] == pytest.approx(plan.cost["appraisal"])


def double_linear():
    return nn.Linear(4, 1).double()


def test_on_quadratic_losses_with_the_true_hessian_first_order_equals_retraining(tmp_path):
    def numbers(i):
        return {
            key: (x, x @ torch.tensor([1.0, i, 0.0, -1.0]))
            for key, (x, _) in member_data(i, 20 + 15 * i, shift=i / 4).items()
        }

    members = {name: numbers(i) for i, name in enumerate("abc")}
    keys = {
        "task.kind": "regression",
        "task.model": double_linear,
        "training.lr": 0.03,
        "training.weight_decay": 0.1,
        "training.clip": 0,
    }
    models = final_models(market(keys | {"appraisal.method": "exact"}, members), tmp_path / "exact")
    shortcut = keys | {"appraisal.method": "first-order", "appraisal.curvature": "hessian"}
    asked = tasks_of(market(shortcut, members), tmp_path / "first-order")
    estimates = [task.request.directions for task in asked if isinstance(task.request, EstimateBenefit)][-1]
    for absent in members:
        gap = models[absent].parameters - models[None].parameters
        assert np.abs(gap).max() > 1e-3 and estimates[absent] == pytest.approx(gap, abs=1e-12)


def test_first_order_finds_the_harmful_member_and_is_flagged(tmp_path):
    members = {
        "a": member_data(0),
        "b": member_data(1),
        "c": member_data(2),
        "wrong": member_data(3, relabel=1),
    }
    state = appraised(market({"appraisal.method": "first-order"}, members), tmp_path)
    assert state.appraisal.benefit[1][0] > 0 > state.appraisal.benefit[3][0]
    assert suspects(state, "first-order") == [None]


def test_the_earned_rule_scores_only_the_last_fifth_and_settles_on_its_mean(tmp_path):
    found = appraised(markets.pair({"appraisal.method": "probe", "rounds": 15}), tmp_path).appraisal
    assert list(found.benefit_by_round) == [13, 14, 15]
    assert np.array(found.benefit) == pytest.approx(np.mean(list(found.benefit_by_round.values()), axis=0))


def test_a_preview_reads_no_test_rows(tmp_path):
    asked = [task.request for task in tasks_of(markets.pair(), tmp_path)]
    assert {request.split for request in asked if isinstance(request, ScoreAllMetrics)} == {"validation"}
    assert sorted(page.name for page in (tmp_path / "previews").iterdir()) == [f"{n}.html" for n in "ab"]


def test_the_reference_has_no_fixed_place_among_a_members_training_tasks(tmp_path):
    tasks = tasks_of(market({"rounds": 8, "rules.payment": "paper"}), tmp_path)
    asked = [(task.key.round, task.request) for task in tasks]
    references = {t + 1: r.models[0].parameters for t, r in asked if isinstance(r, MeasureBenefit)}
    trained = [
        np.array_equal(r.model.parameters, references[t]) for t, r in asked if isinstance(r, Train) and t > 1
    ]
    assert {tuple(tasks) for tasks in np.reshape(trained, (-1, 3))} == {
        tuple(row) for row in np.eye(3, dtype=bool)
    }


def test_large_models_are_compared_a_few_at_a_time_with_the_same_benefit(monkeypatch, tmp_path):
    at_once, asked = appraised(market(), tmp_path / "at-once").appraisal, []
    monkeypatch.setattr(retraining, "BATCH_BYTES", 1)
    assert cheats.appraise(market(), tmp_path / "apart", cheats.watching(asked)).benefit == at_once.benefit
    assert {len(task.request.models) for task in asked if isinstance(task.request, MeasureBenefit)} == {2}


@pytest.mark.parametrize(("seed", "method"), [(0, "probe"), (1, "exact")])
def test_an_extra_epoch_on_the_shadows_is_flagged_and_honest_training_is_not(seed, method, tmp_path):
    members = {f"m{i}": member_data(10 * seed + i, 64, classes=(i % 3, (i + 1) % 3)) for i in range(5)}
    the_market = market({"seed": seed, "rounds": 10, "appraisal.method": method, "training.lr": 0.1}, members)
    assert not suspects(appraised(the_market, tmp_path / "honest"), "treats-shadows-differently")
    cheated = cheats.appraise(the_market, tmp_path / "cheat", cheats.extra_epoch_on_shadows("m2"))
    assert flagged(cheated, "treats-shadows-differently") == ["m2"]


def test_a_member_that_scales_or_replays_its_updates_sends_just_that(tmp_path):
    def rounds_of_b(cheat, folder):
        seen = []

        def note(task, answer):
            seen.extend([(task.request.model, answer.update)] if isinstance(task.request, Train) else [])
            return answer

        pair = markets.pair(markets.LEAN | {"appraisal.method": "first-order", "rounds": 3})
        cheats.appraise(pair, folder, lambda inner: cheats.editing_answers("b", note)(cheat(inner)))
        return [(model.parameters, update.delta) for model, update in seen]

    honest = rounds_of_b(cheats.honest, tmp_path / "honest")
    assert np.array_equal(rounds_of_b(cheats.scaling_updates("b", 3), tmp_path / "s")[0][1], 3 * honest[0][1])
    models, deltas = zip(*rounds_of_b(cheats.replaying_merged_steps("b"), tmp_path / "r"), strict=True)
    assert not deltas[0].any() and np.array_equal(deltas[1:], np.diff(models, axis=0))


def test_a_failed_evaluation_of_one_shadow_blocks_settlement(tmp_path):
    begun = []

    def metric(outputs, targets):
        if begun and len(targets) == 31:
            raise ZeroDivisionError("no score")
        return nn.functional.cross_entropy(outputs, targets)

    keys = {"appraisal.metric": metric, "appraisal.direction": "minimize"}
    failing = market(keys | {"members.c.validation": member_data(2, held_out=31)["validation"]})
    with pytest.raises(alphatune.RunError, match=r"c failed.*round 4.*nobody pays"):
        alphatune.run(failing, tmp_path, progress=lambda *news: begun.append(news))
    assert not (tmp_path / "result.json").exists() and not (tmp_path / "payments.csv").exists()


@pytest.mark.parametrize("method", ["in-run", "probe"])
def test_divergence_stops_the_appraisal_and_names_member_round_and_remedy(method, tmp_path):
    keys = {"appraisal.method": method, "training.lr": [1e6, 0.1]}
    with pytest.raises(alphatune.RunError, match=r"diverged at a in round 1.*training\.lr"):
        alphatune.run(market(keys), tmp_path)
