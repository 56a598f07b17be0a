import re
import shutil
import stat

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import alphatune
from alphatune.evaluation import calibration
from alphatune.report.baseline import WRONG_UNIT
from alphatune.tasks.evidence import Outcome
from tests.evidence import loans
from tests.markets import LEAN, command, pair, run_without
from tests.records.test_released_formats import FORMAT_1, FORMAT_2
from tests.report.reading import Page

NEW = loans.loans(7, 1500, has_own_columns=True)


@pytest.fixture(scope="module")
def on_new_rows(lent):
    return alphatune.evaluate(lent[0].directory, NEW, member="a")


def scores_of(evaluation, model):
    scores = evaluation.to_frame("scores")
    return scores[scores["model"] == model].set_index("metric")["value"].to_dict()


def test_the_command_writes_a_private_page_that_opens_with_its_verdict(lent, tmp_path, capsys):
    NEW.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    arguments = (
        lent[0].directory,
        tmp_path / "new.csv",
        "--decimal",
        ",",
        "--member",
        "a",
        "--out",
        tmp_path / "page.html",
    )
    status, printed, _ = command(capsys, "evaluate", *arguments)
    page, verdict = Page(tmp_path / "page.html"), printed.splitlines()[0]
    assert (
        status == 0
        and re.search("better than (both .* and )?the model in use today$", verdict)
        and verdict in page.text[:400]
    )
    assert {
        "scores",
        "calibration-0",
        "thresholds-0",
        "importance",
        "subgroups-0",
        "periods-0",
        "drift",
    } <= page.ids
    assert "<b>East</b>" in page.text and "<b>East" not in page.html and "<script" not in page.html
    assert stat.S_IMODE((tmp_path / "page.html").stat().st_mode) == 0o600


def test_the_scores_and_thresholds_are_those_of_what_predict_gives(lent, on_new_rows):
    truly, said = NEW["default"] == "yes", lent[0].predict(NEW, member="a")
    chances, scores = said["probability_yes"], scores_of(on_new_rows, "final model")
    assert scores["loss"] == pytest.approx(metrics.log_loss(truly, chances), rel=1e-5)
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(truly, chances))
    assert scores_of(on_new_rows, "baseline")["auc"] == pytest.approx(
        metrics.roc_auc_score(truly, NEW["Scorecard"])
    )
    for point in on_new_rows.to_frame("thresholds").itertuples():
        flagged = said["prediction"] == "yes" if point.is_in_use else chances >= point.threshold
        expected = (
            flagged.mean(),
            metrics.recall_score(truly, flagged),
            metrics.precision_score(truly, flagged),
        )
        assert (point.flagged, point.found, point.mean) == pytest.approx(expected)
        assert point.found > point.found_by_baseline


def test_importance_ranks_the_columns_as_the_rows_were_made(on_new_rows):
    found = on_new_rows.to_frame("importance").set_index("column")
    assert set(found.index[:2]) == {"debt", "overdrafts"} and found.loc["overdrafts", "is_private"]
    assert abs(found.loc["noise", "rise"]) < 0.1 * found.loc["debt", "rise"]


def test_subgroups_and_periods_divide_the_rows(on_new_rows):
    regions = on_new_rows.to_frame("subgroups").query("column == 'region'").set_index("value")
    assert regions["observed"].to_dict() == pytest.approx(
        (NEW["default"] == "yes").groupby(NEW["region"]).mean().to_dict()
    )
    periods = on_new_rows.to_frame("periods")
    assert list(periods["value"][[0, 7]]) == ["2022Q1", "2023Q4"] and periods["rows"].sum() == len(NEW)


def test_drift_is_found_where_it_was_put_and_nowhere_else(lent, on_new_rows):
    assert set(on_new_rows.to_frame("drift")["size"]) == {"within chance"}
    moved = alphatune.evaluate(lent[0].directory, NEW.assign(noise=NEW["noise"] + 1), member="a")
    assert list(moved.to_frame("drift").query("size == 'large'")["column"]) == ["noise"]
    assert "These rows differ greatly from the training rows in 'noise'." in moved.concerns


def test_a_subgroup_in_which_the_baseline_wins_is_named_at_the_top(lent):
    knowing = np.where(NEW["default"] == "yes", 0.95, 0.02)
    rows = NEW.assign(Scorecard=NEW["Scorecard"].mask(NEW["region"] == "South", knowing))
    concerns = alphatune.evaluate(lent[0].directory, rows, member="a", by="region").concerns
    assert "The final model is worse than the model in use today where region is South." in concerns


def test_without_a_file_the_scores_are_those_of_the_statement(lent):
    result = lent[0]
    evaluation = alphatune.evaluate(result.directory, member="a")
    assert (evaluation.rows, evaluation.rows_learnt) == (result.rows["a"]["test"], 900 - evaluation.rows)
    for model, key in {"final model": "personal", "own model": "solo", "baseline": "baseline"}.items():
        assert scores_of(evaluation, model) == pytest.approx(result.scores["a"][key], rel=1e-4)


def test_training_rows_are_left_out_in_any_order_and_alone_they_get_no_verdict(lent):
    result, file, _ = lent
    own = pd.read_csv(file)
    mixed = alphatune.evaluate(result.directory, pd.concat([NEW[:100], own[::-1]]).iloc[:, ::-1], member="a")
    assert mixed.rows == 100 + result.rows["a"]["test"] and "these are left out" in Page(mixed.html()).text
    data = loans.market(file, **loans.OWN_KEYS)
    trained = alphatune.evaluate(
        result.directory, own.iloc[loans.opened(data).splits["train"][:200]], member="a"
    )
    assert trained.verdict == "No verdict: the models were trained on these very rows"
    assert not {"better", "worse"} & {
        cell.split()[0] for row in Page(trained.html()).rows("scores") for cell in row
    }


def test_a_few_rows_get_no_verdict_and_rows_without_a_label_are_counted(lent):
    rows = NEW[:30].drop(columns="Scorecard").assign(default=NEW["default"][:30].mask(np.arange(30) < 10))
    evaluation = alphatune.evaluate(lent[0].directory, rows, member="a")
    assert evaluation.verdict == "No verdict: 20 rows cannot show which model is better"
    assert all(
        words in " ".join(evaluation.concerns)
        for words in ("10 rows without a label", "no column 'Scorecard'")
    )


def test_one_case_gives_no_interval_and_no_claim_of_what_the_model_finds(lent):
    rows = pd.concat([NEW.query("default == 'no'")[:80], NEW.query("default == 'yes'")[:1]])
    evaluation = alphatune.evaluate(lent[0].directory, rows, member="a")
    page = Page(evaluation.html())
    assert evaluation.verdict == "No verdict: of these 81 rows, too few have the rarer outcome"
    assert " to " not in str(page.rows("scores")) and "interval" not in " ".join(evaluation.figures)
    assert "It finds" not in page.text and "With 1 case, these rows cannot show" in page.text


def test_an_evaluation_replaces_an_earlier_one_and_no_other_page(lent, tmp_path):
    report = shutil.copy(lent[0].directory / "report.html", tmp_path)
    with pytest.raises(alphatune.InputError, match="is not a model evaluation"):
        alphatune.evaluate(lent[0].directory, NEW[:40], member="b", out=report)
    for rows in (40, 41):
        alphatune.evaluate(lent[0].directory, NEW[:rows], member="b", out=tmp_path / "page.html")
    assert "41 rows" in Page(tmp_path / "page.html").text


def test_a_baseline_in_another_unit_is_doubted_and_a_member_without_a_licence_is_told(tmp_path):
    table = NEW[:400][["income", "noise"]].assign(
        cost=lambda rows: 900 * rows["income"] + 3000 * rows["noise"]
    )
    market = loans.small_market(
        table.assign(my_guess=table["cost"] / 1000),
        {"label": "cost", "kind": "regression"},
        baseline="my_guess",
    )
    result = alphatune.run(market.replace({"members.b.ask": "5"}), tmp_path, workers=1)
    new = table.assign(noise=-table["noise"], my_guess=table["cost"] / 1000)
    assert WRONG_UNIT in result.evaluate(new, member="a").concerns
    assert WRONG_UNIT in Page(tmp_path / "statements/a.html").text
    assert "no licence" in result.evaluate(new, member="b").concerns[0]


def test_the_free_sample_of_a_member_that_has_not_returned_is_not_passed_off_as_its_final_model(tmp_path):
    market = loans.market(loans.loans(1, 200)).replace({"rounds": 2, "personal.trees": False})
    result = run_without(market, tmp_path, {"a": ("tune", 2)})
    assert result.evaluate(NEW[:60], member="a").concerns[0].endswith("here is the free sample.")


def test_copies_of_a_row_do_not_narrow_an_interval(lent):
    def width(rows):
        loss = alphatune.evaluate(lent[0].directory, rows, member="b").to_frame("scores").iloc[0]
        return loss["high"] - loss["low"]

    assert width(pd.concat([NEW[:200]] * 4)) > 0.95 * width(NEW[:200])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="default"), {}, "needs the true outcome of each row"),
        (lambda rows: rows.assign(default="maybe"), {}, "has 'maybe', and the model's classes are"),
        (lambda rows: rows.assign(income=rows["income"] * 1000), {}, "Convert it to the members' unit"),
        (lambda rows: rows, {"by": "regoin"}, "Did you mean 'region'"),
        (lambda rows: rows, {"baseline": "today"}, r"no column 'today' \(the baseline\)"),
        (
            lambda rows: rows,
            {"baseline": "default"},
            "is what the model predicts, so it cannot be the baseline",
        ),
        (lambda rows: rows, {"by": "default"}, "so it cannot be a subgroup"),
        (lambda rows: rows, {"period": "region"}, "holds neither dates nor numbers"),
        (lambda rows: rows, {"member": None}, "name one with --member"),
        (lambda rows: rows, {"out": "page.pdf"}, "ends in .html"),
    ],
)
def test_bad_input_is_refused_with_its_cause(lent, change, options, message):
    with pytest.raises(alphatune.InputError, match=message):
        alphatune.evaluate(lent[0].directory, change(NEW[:60]), **{"member": "a"} | options)


@pytest.mark.parametrize("is_chance", [True, False])
def test_a_calibrated_model_is_seldom_accused_and_one_that_is_half_out_always_is(is_chance):
    rng, accused = np.random.default_rng(0), []
    for factor in [1.0] * 30 + [1.5] * 3:
        means = rng.beta(1, 8, 2000)
        observed = (rng.random(2000) < means if is_chance else rng.poisson(means)).astype(float)
        outcome = Outcome("y", (factor * means).clip(max=1), observed, np.ones(2000), is_chance)
        accused.append(any(band.is_off for band in calibration.bands(outcome, 1, 1.0)))
    assert sum(accused[:30]) <= 3 and all(accused[30:])


def inputs(rows):
    rng = np.random.default_rng(0)
    return rng, pd.DataFrame(rng.normal(size=(rows, 3)).round(4), columns=["x", "z", "my_x"])


def evaluated(market, folder):
    """The evaluation on the first member's test rows, which must agree with its statement."""
    result = alphatune.run(market, folder / "run")
    evaluation = result.evaluate(member="a")
    for model, key in {"final model": "personal", "own model": "solo", "baseline": "baseline"}.items():
        stated = {name: score for name, score in result.scores["a"][key].items() if score is not None}
        assert scores_of(evaluation, model) == pytest.approx(stated, rel=1e-3, abs=1e-5)
    assert {"scores", "calibration-0", "thresholds-0", "importance", "drift"} <= Page(evaluation.html()).ids
    return result, evaluation


def test_several_classes_are_compared_with_a_baseline_of_decisions(tmp_path):
    _, table = inputs(500)
    table["y"] = pd.cut(table["x"] + table["my_x"], [-9, -0.6, 0.6, 9], labels=["low", "mid", "high"]).astype(
        str
    )
    table["my_guess"] = np.where(table["x"] > 0, "High", "Low")
    result, evaluation = evaluated(
        loans.small_market(table, {"label": "y"}, baseline="my_guess", private="my_x"), tmp_path
    )
    assert (
        result.scores["a"]["baseline"]["loss"] is None
        and "better than the model in use" in evaluation.verdict
    )
    assert evaluation.to_frame("calibration")["outcome"].nunique() == 3


def test_several_labels_each_have_a_baseline(tmp_path):
    rng, table = inputs(400)
    chances = 1 / (1 + np.exp(-2 * table[["x", "z"]].to_numpy()))
    table[["fire", "theft"]], table[["my_fire", "my_theft"]] = (
        (rng.random((400, 2)) < chances).astype(int),
        chances,
    )
    keys = {"baseline": {"theft": "my_theft", "fire": "my_fire"}, "private": "my_x"}
    result, evaluation = evaluated(
        loans.small_market(table, {"label": ["fire", "theft"], "kind": "multilabel"}, **keys), tmp_path
    )
    assert result.scores["a"]["baseline"]["auc"] > 0.75
    assert set(evaluation.to_frame("thresholds")["outcome"]) == {"fire", "theft"}


def test_counts_that_are_split_by_time_are_evaluated_by_the_model_that_had_not_seen_them(tmp_path):
    rng, table = inputs(700)
    table["years"], table["year"] = rng.uniform(0.2, 2, 700).round(2), np.repeat(np.arange(2010, 2020), 70)
    table["my_expected"] = table["years"] * np.exp(0.5 * table["x"] + 0.7 * table["my_x"])
    table["claims"] = rng.poisson(table["my_expected"])
    task = {"label": "claims", "exposure": "years", "time": "year"}
    result, evaluation = evaluated(
        loans.small_market(table, task, baseline="my_expected", private="my_x"), tmp_path
    )
    test = table.iloc[::2].query("year >= 2018")
    deviance = metrics.mean_poisson_deviance(
        test["claims"] / test["years"], test["my_expected"] / test["years"], sample_weight=test["years"]
    )
    assert result.scores["a"]["baseline"]["deviance"] == pytest.approx(deviance, rel=1e-4)
    assert (
        result.scores["a"]["personal"]["deviance"]
        < (deviance + result.scores["a"]["delivered"]["deviance"]) / 2
    )
    assert any("as it was before that" in concern for concern in evaluation.concerns)


def test_survival_is_calibrated_against_kaplan_and_meier(tmp_path):
    rng, table = inputs(600)
    times, ends = (
        rng.exponential(100 * np.exp(-table["x"] - table["my_x"])).round() + 1,
        rng.integers(30, 300, 600),
    )
    table["days"], table["died"], table["my_days"] = (
        np.minimum(times, ends),
        (times <= ends) * 1,
        np.exp(-table["x"]),
    )
    task = {"kind": "survival", "label": "days", "event": "died", "horizons": [60]}
    market = loans.small_market(table, task, baseline="my_days", private="my_x")
    result, evaluation = evaluated(market, tmp_path)
    test = table.iloc[::2].iloc[loans.opened(market).splits["test"]]
    by_then = stats.ecdf(stats.CensoredData.right_censored(test["days"], test["died"] == 0)).cdf.evaluate(60)
    assert evaluation.to_frame("calibration")["observed"][0] == pytest.approx(by_then, abs=0.005)
    assert result.scores["a"]["personal"]["c_index"] > result.scores["a"]["baseline"]["c_index"] > 0.6


def test_rows_of_a_few_common_values_count_as_trained_on_only_in_the_members_own_file(tmp_path):
    def drawn(seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"sex": rng.choice(["f", "m"], 400), "plan": rng.choice(["x", "y", "z"], 400)})
        return table.assign(cost=rng.poisson(1 + (table["sex"] == "f")) - 1)

    result = alphatune.run(
        loans.small_market(drawn(0), {"label": "cost", "kind": "regression"}), tmp_path / "run"
    )
    own, other = result.evaluate(member="a"), result.evaluate(drawn(1), member="a")
    assert scores_of(own, "final model") == pytest.approx(result.scores["a"]["personal"], rel=1e-4)
    assert other.rows == 400 and any("may be other records" in concern for concern in other.concerns)


def test_the_rows_of_an_earlier_quarter_count_as_trained_on_under_a_members_own_names(lent, tmp_path):
    def in_german(rows):
        return rows.rename(columns={"default": "Ausfall", "debt": "Schulden"})

    members = {
        "b": {"data": in_german(loans.loans(12, 100)), "rename": {"Ausfall": "default", "Schulden": "debt"}},
        "c": {"data": loans.loans(13, 100)},
    }
    task = {"start_from": lent[0], "ignore": ["opened"], "time": ""}
    result = alphatune.run(alphatune.Market(members=members, task=task, **loans.QUICK), tmp_path / "run")
    for earlier in (loans.loans(2, 300), in_german(loans.loans(2, 300))):
        assert result.evaluate(earlier, member="b").rows_learnt == 300


def test_a_market_of_tensors_without_personal_models_is_evaluated_on_its_delivered_model(tmp_path):
    result = alphatune.run(pair(LEAN), tmp_path / "run")
    evaluation = result.evaluate(member="b")
    assert scores_of(evaluation, "final model") == pytest.approx(result.scores["b"]["delivered"], rel=1e-4)
    assert "The model reads no table" in evaluation.html()


@pytest.mark.parametrize("run", [FORMAT_1 / "recommended", FORMAT_2 / "free"], ids=["format-1", "format-2"])
def test_a_released_run_knows_its_members_own_file_and_says_that_it_cannot_know_another(run):
    stored = alphatune.load(run)
    own = alphatune.evaluate(run, run.parent / "a.csv", member="a")
    final = stored.scores["a"].get("personal") or stored.scores["a"]["delivered"]
    assert own.rows == stored.rows["a"]["test"]
    assert scores_of(own, "final model")["loss"] == pytest.approx(final["loss"], rel=1e-4)
    other = alphatune.evaluate(run, run.parent / "b.csv", member="a")
    assert "it is not known whether the models were trained on some of these" in Page(other.html()).text


def test_a_members_own_directory_needs_no_name_and_the_operators_has_no_model_to_evaluate(tmp_path):
    signed = FORMAT_2 / "signed"
    assert alphatune.evaluate(signed / "members" / "a", FORMAT_2 / "b.csv").rows > 0
    shutil.copytree(signed, tmp_path / "run", ignore=shutil.ignore_patterns("members"))
    with pytest.raises(alphatune.InputError, match="never leaves it"):
        alphatune.evaluate(tmp_path / "run", FORMAT_2 / "b.csv", member="a")
