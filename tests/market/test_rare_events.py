"""Thresholds for a rare class, from the market file to `predict`, and what `init` proposes for each kind."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import alphatune
from alphatune.errors import InputError
from alphatune.records.store import read_state
from alphatune.tasks import headline
from tests.market.test_task_kinds import market, only, rows


def payments(seed, count=300):
    """About one in twelve is a fraud, and hardly any is more likely one than not."""
    rng = np.random.default_rng(seed)
    p, q = rng.normal(size=(2, count))
    return pd.DataFrame(
        {"p": p, "q": q, "label": np.where(p + rng.logistic(size=count) > 2.8, "fraud", "sound")}
    )


VALIDATION, TEST = payments(8), payments(9)


def fraud_market(aim=None, **keys):
    held_out = {"validation": VALIDATION, "test": TEST}
    members = [{"data": payments(0), **held_out}, {"data": payments(1), **held_out, **(aim or {})}]
    return market(members, {}, **keys)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return alphatune.run(fraud_market({"recall": 0.9}), tmp_path_factory.mktemp("fraud"))


def recall_and_precision(result, table, *model, **options):
    said, truly = result.predict(table, *model, **options).prediction == "fraud", table.label == "fraud"
    return metrics.recall_score(truly, said), metrics.precision_score(truly, said, zero_division=0)


@pytest.mark.parametrize("model", ["personal", "solo", "delivered", "fedavg"])
@pytest.mark.parametrize("member", ["a", "b"])
def test_every_model_is_scored_by_the_threshold_that_it_predicts_by(result, member, model):
    scores = result.scores[member][model]
    measured = recall_and_precision(result, TEST, model, member=member)
    assert (scores["positive_recall"], scores["positive_precision"]) == pytest.approx(measured)


def test_a_personal_model_flags_rare_positives_that_a_half_would_miss(result):
    assert recall_and_precision(result, TEST, member="a")[0] > 0.25
    assert recall_and_precision(result, TEST, member="a", threshold=0.5)[0] < 0.15


def test_a_member_sets_its_threshold_in_the_market_file_or_when_it_predicts(result):
    assert recall_and_precision(result, VALIDATION, member="b")[0] >= 0.9
    assert recall_and_precision(result, VALIDATION, member="a")[0] < 0.9
    assert recall_and_precision(result, VALIDATION, member="a", recall=0.9)[0] >= 0.9
    assert recall_and_precision(result, VALIDATION, member="b", precision=0.25)[1] >= 0.25


def test_neither_an_aim_nor_a_threshold_reaches_the_ledger(result):
    ledger = (result.directory / "ledger.jsonl").read_text()
    assert "threshold" not in ledger
    assert '"aim"' not in ledger


def test_a_rare_class_leads_with_average_precision_and_an_even_split_with_accuracy(result):
    even = alphatune.check(market([only(rows(seed), "fever") for seed in range(2)], {"label": "fever"}))
    assert headline(read_state(result.directory).agreed.data_schema) == "average_precision"
    assert headline(even.agreed.data_schema) == "accuracy"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recall": 0.5}, "only a member's personal or solo model"),
        ({"member": "a", "recall": 80}, "between 0 and 1"),
        ({"member": "a", "recall": 0.5, "threshold": 0.1}, "only one of"),
    ],
)
def test_a_threshold_that_cannot_be_had_is_refused(result, options, message):
    with pytest.raises(InputError, match=message):
        result.predict(TEST, **options)


def test_an_aim_that_no_model_could_keep_is_refused_before_training():
    with pytest.raises(InputError, match="not both"):
        fraud_market({"recall": 0.9, "precision": 0.9})
    with pytest.raises(InputError, match="personal"):
        alphatune.check(fraud_market({"recall": 0.9}, personal={"enabled": False}))


@pytest.mark.parametrize(
    ("table", "label", "proposed"),
    [
        (payments, "label", {"kind": "classification", "positive": "fraud"}),
        (lambda seed: only(rows(seed), "fever", "rash"), ["fever", "rash"], {"kind": "multilabel"}),
        (lambda seed: only(rows(seed), "cost", "stay"), ["cost", "stay"], {"kind": "regression"}),
        (lambda seed: only(rows(seed), "days", "died"), "days", {"kind": "survival", "event": "died"}),
        (lambda seed: only(rows(seed), "cost", "died"), "cost", {"kind": "regression"}),
    ],
)
def test_init_proposes_the_kind_that_the_labels_suggest(tmp_path, table, label, proposed):
    files = [tmp_path / f"{name}.csv" for name in "ab"]
    for seed, file in enumerate(files):
        table(seed).to_csv(file, index=False)
    path = alphatune.init(files, label, tmp_path / "market.toml")
    assert tomllib.loads(path.read_text())["task"].items() >= (proposed | {"label": label}).items()
    assert alphatune.Market.from_toml(path).terms.task.kind == proposed["kind"]
