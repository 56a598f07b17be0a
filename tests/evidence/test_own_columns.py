import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import alphatune
from alphatune.records import files
from alphatune.tasks.baseline import to_log_odds
from tests.evidence import loans
from tests.evidence.loans import opened
from tests.report.reading import Page


def test_nothing_that_is_sent_or_shared_names_a_baseline_or_a_private_column(lent):
    result, _, said = lent
    shared = [p for p in result.directory.rglob("*") if p.is_file() and files.MEMBERS not in p.parts]
    texts = [repr(each) for each in said] + [path.read_bytes().decode("latin-1") for path in shared]
    assert len(said) > 50 and {files.LEDGER, files.OPENINGS, files.MODEL} <= {path.name for path in shared}
    assert [word for word in loans.OWN_WORDS if word in " ".join(texts).lower()] == []
    assert "baseline" not in " ".join(map(repr, said)) + (result.directory / files.OPENINGS).read_text()


def test_own_columns_change_no_profile_identity_or_split():
    """The private columns would tell the copies apart, group the rows and date them."""
    plain = pd.concat([loans.loans(1, 150)] * 2, ignore_index=True)
    own = {"customer_id": np.arange(300) // 3, "year": 2000 + np.arange(300) % 20, "says": plain["default"]}
    with_own = opened(loans.market(plain.assign(**own), baseline="says", private=["customer_id", "year"]))
    without = opened(loans.market(plain))
    assert with_own.profile == without.profile
    assert np.array_equal(with_own.identity.digests, without.identity.digests)
    assert all(np.array_equal(with_own.splits[split], rows) for split, rows in without.splits.items())
    assert [feature.name for feature in with_own.own.private.features] == ["year"]
    assert any("'customer_id' is private, and no model can learn" in w for w in with_own.warnings)


def test_a_private_column_that_gives_the_label_away_is_not_refused_but_its_owner_is_told():
    table = loans.loans(1, 400)
    data = opened(
        loans.market(
            table.assign(status=table["default"].map({"yes": "lost", "no": "paid"})), private="status"
        )
    )
    assert any("known only once the label is" in warning for warning in data.warnings)


def test_a_private_column_of_a_few_numbers_and_words_holds_categories():
    table = loans.loans(1, 200).assign(visits=np.resize(["1", "1", "2", "3-10", "many"], 200))
    (feature,) = opened(loans.market(table, private="visits")).own.private.features
    assert set(feature.categories) == {"1", "2", "3-10", "many"}


def test_the_owner_is_told_if_the_terms_name_its_own_column():
    table = loans.loans(1, 100, has_own_columns=True)
    market = loans.market(table, **loans.OWN_KEYS)
    named = market.replace({"task.ignore": ["opened", "Scorecard"]})
    assert any("names its own column 'Scorecard'" in warning for warning in opened(named).warnings)
    assert not any("names its own column" in warning for warning in opened(market).warnings)


def test_a_baseline_may_give_each_class_a_percentage():
    table = loans.loans(1, 100).assign(yes=np.resize([15, 33], 100), no=np.resize([85, 66], 100))
    stated = opened(loans.market(table, baseline={"yes": "yes", "no": "no"})).own.baseline
    assert stated["yes"][:2].tolist() == [0.15, 0.33]


def test_a_members_other_keys_apply_to_its_own_columns():
    table = loans.loans(1, 100, has_own_columns=True).rename(columns={"overdrafts": "Dispo"})
    table.loc[:9, "Dispo"] = 77
    keys = loans.OWN_KEYS | {"rename": {"Dispo": "overdrafts"}, "missing": {"Dispo": [77]}}
    assert opened(loans.market(table, **keys)).own.private.columns.columns["overdrafts"].missing.sum() == 10


def test_the_baseline_is_scored_on_the_test_rows_as_scikit_learn_scores_it(lent):
    result, file, _ = lent
    test = pd.read_csv(file).iloc[opened(loans.market(file, **loans.OWN_KEYS)).splits["test"]]
    truly, scores = test["default"] == "yes", result.scores["a"]["baseline"]
    assert scores["loss"] == pytest.approx(metrics.log_loss(truly, test["Scorecard"]), rel=1e-5)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(truly, test["Scorecard"]))
    assert scores["positive_recall"] > 0 and "baseline" not in result.scores["b"]
    assert json.loads((result.directory / files.RESULT).read_text())["scores"]["a"]["baseline"] == scores


def test_the_statement_compares_the_final_model_with_the_baseline(lent):
    statements = lent[0].directory / files.STATEMENTS
    assert "Better than the model that you use today" in Page(statements / "a.html").text
    assert "use today" not in Page(statements / "b.html").text


def test_without_the_members_folder_there_is_no_score_of_a_baseline_and_the_run_still_verifies(
    lent, tmp_path
):
    shutil.copytree(lent[0].directory, tmp_path / "run", ignore=shutil.ignore_patterns(files.MEMBERS))
    assert "baseline" not in alphatune.load(tmp_path / "run").scores["a"]
    assert files.RESULT in alphatune.verify(tmp_path / "run").checked


def test_the_members_own_models_gain_by_private_columns_and_predict_as_they_were_scored(lent):
    result, file, _ = lent
    scores = result.scores["a"]
    test = pd.read_csv(file).iloc[opened(loans.market(file, **loans.OWN_KEYS)).splits["test"]]
    for model in ("personal", "solo"):
        chances = result.predict(test.drop(columns="Scorecard"), model, member="a")["probability_yes"]
        assert metrics.log_loss(test["default"] == "yes", chances) == pytest.approx(
            scores[model]["loss"], rel=1e-4
        )
        assert scores[model]["loss"] < 0.9 * scores["delivered"]["loss"]
    assert result.model(member="a")(result.prepare(test, member="a")).shape == (len(test), 2)


def test_only_the_members_own_models_need_its_private_columns(lent):
    result, new = lent[0], loans.loans(9, 5)
    assert len(result.predict(new)) == len(result.predict(new, member="b")) == 5
    with pytest.raises(alphatune.InputError, match="no column 'overdrafts'"):
        result.predict(new, member="a")


def test_a_model_with_private_columns_exports_to_onnx(lent, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    new = loans.loans(9, 40, has_own_columns=True)
    exported = lent[0].export(tmp_path / "a.onnx", member="a", like=new)
    feed = {
        name: new[name].to_numpy(object if "string" in type else float) for name, type, _ in exported.inputs
    }
    (found,) = runtime.InferenceSession(exported.path).run(["probability_yes"], feed)
    assert {"overdrafts", "Branch grade"} <= feed.keys()
    assert found == pytest.approx(lent[0].predict(new, member="a")["probability_yes"], abs=1e-5)


def test_no_market_starts_from_a_model_that_would_name_private_columns(lent, tmp_path):
    with pytest.raises(alphatune.InputError, match="reads the private columns of a"):
        lent[0].export(tmp_path / "start.json", member="a")


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"private": "overdraft"}, {}, r"no column 'overdraft' \(which the member's `private` names\)"),
        ({"baseline": "default"}, {}, "the market itself reads the column 'default'"),
        ({}, {"Scorecard": "high"}, "row 1: column 'Scorecard' has 'high', which is no prediction"),
        ({}, {"overdrafts": ["lots", *range(99)]}, "this private column holds numbers. Correct it"),
        ({}, {"Scorecard": None}, "the baseline is empty, and the models are compared on this row"),
        ({"baseline": {"yes": "Scorecard"}}, {}, "`baseline` names no column for 'no'"),
        ({"baseline": {"yes": "Scorecard", "no": "overdrafts"}}, {}, "is a probability from 0 to 1"),
    ],
)
def test_a_fault_in_a_members_own_columns_is_refused_before_any_training(keys, change, message):
    table = loans.loans(1, 100, has_own_columns=True).assign(**change)
    with pytest.raises(alphatune.InputError, match=message):
        opened(loans.market(table, **loans.OWN_KEYS | keys))


def test_private_columns_need_personal_models():
    with pytest.raises(alphatune.InputError, match="only a personal model uses private columns"):
        loans.market(loans.loans(1, 100, True), **loans.OWN_KEYS).replace({"personal.enabled": False})


@pytest.mark.parametrize(
    ("form", "write"),
    [
        ("probability", lambda p: p),
        ("probability", lambda p: 1 - p),
        ("percentage", lambda p: 100 * p),
        ("percentage", lambda p: 100 - 100 * p),
        ("ratio", lambda p: 6 * p / (1 - p)),
        ("score", lambda p: 600 - 29 * np.log(p / (1 - p))),
        ("score", lambda p: 60 + 4 * np.log(p / (1 - p))),
    ],
)
def test_a_probability_of_either_class_a_percentage_or_a_score_gives_the_same_chances(form, write):
    rng = np.random.default_rng(0)
    chances = rng.beta(1, 5, 5000)
    conversion = to_log_odds(write(chances), (rng.random(5000) < chances).astype(float))
    assert conversion.form == form and conversion.reads(write(chances))
    assert conversion.reads(chances) == (form == "probability")
    assert 1 / (1 + np.exp(-conversion.apply(write(chances)))) == pytest.approx(chances, abs=0.03)
