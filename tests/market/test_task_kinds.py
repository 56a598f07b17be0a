"""Markets on several labels, survival, targets of any shape and weighted rows."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from torch import nn

import alphatune
from alphatune.errors import InputError


def rows(seed, count=150):
    """Two inputs, and labels of every kind that depend on them."""
    rng = np.random.default_rng(seed)
    p, q, noise = rng.normal(size=(3, count))
    lifetime, watched = 100 * np.exp(-p + 0.3 * rng.logistic(size=count)), rng.uniform(50, 400, count)
    labels = {
        "fever": np.where(p + 0.3 * noise > 0, "yes", "no"),
        "rash": q > 0.8,
        "cost": 5000 + 1000 * p + 100 * noise,
        "stay": 3 - q + 0.1 * noise,
        "days": np.minimum(lifetime, watched),
        "died": (lifetime < watched).astype(int),
    }
    return pd.DataFrame({"p": p, "q": q, **labels})


def only(table, *labels):
    return table[["p", "q", *labels]]


def market(data, task, **keys):
    members = {name: each if isinstance(each, dict) else {"data": each} for name, each in zip("abc", data)}  # noqa: B905
    members["a"]["bid"] = "50"
    keys = {
        "rounds": 8,
        "appraisal": {"rounds": 3, "folds": 2},
        "personal": {"trees": False},
    } | keys
    return alphatune.Market(members=members, task=task, rules={"reserve": "5"}, **keys)


def settled(folder, labels, task, spoil=lambda table: table, **keys):
    """A buyer with its own test rows, a seller like it, and one whose labels are shuffled."""
    test, useless = only(rows(9), *labels), only(rows(2), *labels).copy()
    useless[["p", "q"]] = useless[["p", "q"]].to_numpy()[::-1]
    data = [{"data": spoil(only(rows(0), *labels)), "test": test}, spoil(only(rows(1), *labels)), useless]
    result = alphatune.run(market(data, task, **keys), folder)
    assert result.payments["b"] < 2 * result.payments["c"] <= 0
    alphatune.verify(folder)
    return result.scores["a"], result.predict(only(test), member="a"), test


def with_gaps(table):
    first = table.columns[2]
    return table.assign(**{first: table[first].mask(table.index % 3 == 0)})


def test_several_labels_are_learnt_from_rows_that_lack_some_and_scored_as_they_are_predicted(tmp_path):
    task = {"kind": "multilabel", "label": ["fever", "rash"], "missing_labels": "skip"}
    scores, said, test = settled(tmp_path, task["label"], task, with_gaps, personal={"trees": True})
    assert list(said) == ["prediction_fever", "prediction_rash", "probability_fever", "probability_rash"]
    truly = np.stack([test.fever == "yes", test.rash], axis=1)
    assert scores["personal"]["f1"] == pytest.approx(
        metrics.f1_score(truly, said.iloc[:, :2], average="macro")
    )
    ranked = metrics.average_precision_score(truly, said.iloc[:, 2:])
    assert scores["personal"]["average_precision"] == pytest.approx(ranked)
    assert min(ranked, scores["trees"]["average_precision"]) > 0.85


def test_several_numbers_are_predicted_each_in_its_own_unit(tmp_path):
    task = {"kind": "regression", "label": ["cost", "stay"], "missing_labels": "skip"}
    scores, said, test = settled(tmp_path, task["label"], task, with_gaps)
    assert list(said) == ["prediction_cost", "prediction_stay"]
    truly = test[task["label"]]
    assert scores["personal"]["r2"] == pytest.approx(metrics.r2_score(truly, said), rel=1e-5)
    assert scores["personal"]["mae"] == pytest.approx(metrics.mean_absolute_error(truly, said), rel=1e-4)
    assert scores["personal"]["r2"] > 0.8


def test_survival_ranks_risks_and_predicts_times_that_censoring_does_not_shorten(tmp_path):
    task = {"kind": "survival", "label": "days", "event": "died", "horizons": [30, 365]}
    scores, said, test = settled(tmp_path, ["days", "died"], task)
    assert list(said) == ["risk", "median_time", "survival_30", "survival_365"]
    assert scores["personal"]["c_index"] > 0.72
    assert (said.survival_30 > said.survival_365).all()
    assert np.median(said.median_time / (100 * np.exp(-test.p))) == pytest.approx(1, abs=0.25)


def test_survival_is_linear_by_default_and_takes_a_network_that_is_asked_for():
    members, task = [rows(0), rows(1)], {"kind": "survival", "label": "days", "event": "died"}
    assert market(members, task).terms.task.hidden == ()
    assert market(members, task | {"hidden": [8]}).terms.task.hidden == (8,)


def masks(seed):
    images = torch.randn(40, 1, 4, 4, generator=torch.Generator().manual_seed(seed))
    return images, (images[:, 0] > 0).to(torch.uint8)


def tokens(seed):
    words = torch.randint(5, (40, 6), generator=torch.Generator().manual_seed(seed))
    following = ((words + 1) % 5).index_fill(1, torch.tensor([5]), -100)
    return torch.utils.data.TensorDataset(words, following)


def segmenter():
    return nn.Sequential(nn.Conv2d(1, 1, 1), nn.Sigmoid())


def tagger():
    return nn.Embedding(5, 5)


def test_masks_reach_the_users_loss_and_come_back_as_the_model_gives_them(tmp_path):
    task = {"model": segmenter, "loss": nn.BCELoss()}
    result = alphatune.run(market([masks(0), masks(1)], task, training={"lr": 3}), tmp_path)
    images, truly = masks(2)
    said = np.stack(result.predict(images, factory=segmenter).prediction)
    assert said.shape == (40, 1, 4, 4)
    assert 0 <= said.min() < said.max() <= 1
    assert ((said[:, 0] > 0.5) == truly.numpy()).mean() > 0.9
    assert list(result.scores["a"]["personal"]) == ["loss"]
    assert json.loads((tmp_path / "schema.json").read_text())["target_array"]["shape"] == [4, 4]


def test_tokens_from_a_data_set_train_under_cross_entropy_with_the_classes_last(tmp_path):
    task = {"kind": "custom", "model": tagger, "loss": nn.CrossEntropyLoss()}
    result = alphatune.run(market([tokens(0), tokens(1)], task, training={"lr": 5}), tmp_path)
    said = np.stack(result.predict(torch.arange(6)[None] % 5, factory=tagger).prediction)
    assert said[0].argmax(axis=1).tolist() == [1, 2, 3, 4, 0, 1]


def weighted(seed, unit=1.0):
    """Half of the labels are wrong, and those rows weigh next to nothing."""
    table = only(rows(seed), "fever")
    wrong = table.index % 2 == 0
    return table.assign(fever=(table.fever == "yes") ^ wrong, w=np.where(wrong, 1 / 64, 1) * unit)


def test_row_weights_count_in_training_and_scores_but_their_unit_earns_nothing(tmp_path):
    task, test = {"label": "fever", "weight": "w", "model": "linear"}, weighted(9)
    plain, inflated = (
        alphatune.run(
            market([{"data": weighted(0), "test": test}, weighted(1), weighted(2, unit)], task),
            tmp_path / str(unit),
        )
        for unit in (1, 1024)
    )
    assert plain.payments == inflated.payments
    said = plain.predict(test.drop(columns="w"), member="a").prediction
    accuracy = metrics.accuracy_score(test.fever, said, sample_weight=test.w)
    assert plain.scores["a"]["personal"]["accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.8


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"label": ["fever", "rash"]}, 'for several, set task.kind = "multilabel"'),
        ({"kind": "multilabel", "label": ["fever", "Fever"]}, "named twice"),
        (
            {"kind": "multilabel", "label": ["fever", "stay"]},
            "row 1: column .stay. has .* neither a yes nor a no",
        ),
        ({"kind": "survival", "label": "days"}, r"no column .event. \(the event\)"),
        ({"kind": "survival", "label": "p", "event": "died"}, "not a length of time"),
        (
            {"kind": "survival", "label": "days", "event": "stay"},
            r"no event that is understood.*task\.event_values",
        ),
        ({"label": "days", "event": "died"}, 'set task.kind = "survival"'),
        ({"label": "fever", "weight": "p"}, "not a weight"),
        ({"label": "fever", "weight": "mass"}, "no column .mass."),
        ({"label": "fever", "positive": "maybe"}, "must name one of two classes"),
        ({"kind": "custom", "label": "cost"}, "has no loss of its own"),
    ],
)
def test_a_task_that_does_not_fit_the_data_is_refused_with_the_remedy(task, message):
    with pytest.raises(InputError, match=message):
        alphatune.check(market([rows(0), rows(1)], task))


def test_arrays_of_labels_need_a_kind_or_a_loss_and_one_shape():
    with pytest.raises(InputError, match=r"shape \(4, 4\).*your own `task.loss`"):
        alphatune.check(market([masks(0), masks(1)], {}))
    smaller = masks(1)[0], masks(1)[1][:, :2]
    with pytest.raises(InputError, match="same shape and type"):
        alphatune.check(market([masks(0), smaller], {"model": segmenter, "loss": nn.BCELoss()}))
