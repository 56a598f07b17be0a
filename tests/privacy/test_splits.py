"""A private member's splits keep copies together and hold out the latest rows, and no row moves another."""

import numpy as np
import pandas as pd
import pytest
import torch

import alphatune
from tests.privacy.private_markets import TASK, market, member, rows

DAYS = pd.date_range("2020-01-01", periods=200)
BY_TIME = {"task.time": "day", "task.ignore": ["day"], "task.held_out_from": ["2020-04-30", "2020-06-09"]}
"""The periods begin with the rows 120 and 160."""


def split_of(data, keys, name="a", **more):
    """The name of each row's split."""
    splits = member(market(keys, **{name: {"data": data, **more}}), name).learner.data.splits
    found = pd.Series({row: split for split, indices in splits.items() for row in indices})
    return found.sort_index().tolist()


def dated(days=DAYS):
    return rows(0).assign(day=days)


@pytest.mark.parametrize(
    ("days", "starts"),
    [
        (DAYS, BY_TIME["task.held_out_from"]),
        (DAYS.strftime("%Y/%m/%d 23:59"), BY_TIME["task.held_out_from"]),
        (2000 + np.arange(200) // 10, [2012, 2016]),
    ],
    ids=["dates", "text", "years"],
)
def test_the_declared_periods_are_held_out(days, starts):
    found = split_of(dated(days), BY_TIME | {"task.held_out_from": starts})
    assert found == ["train"] * 120 + ["validation"] * 40 + ["test"] * 40


def test_a_row_without_a_date_trains_and_a_group_is_as_late_as_its_last_row():
    days = [*DAYS.strftime("%Y-%m-%d")[:198], None, "9999-12-31"]
    frame = dated(days).assign(patient=[f"p{170 if row == 3 else row}" for row in range(200)])
    found = split_of(frame, BY_TIME | {"task.group": "patient"})
    assert [found[row] for row in (2, 3, 170, 198, 199)] == ["train", "test", "test", "train", "train"]


def test_a_member_that_names_its_validation_rows_holds_out_only_the_last_period():
    found = split_of(dated(), BY_TIME, validation=rows(3, 20).assign(day=DAYS[0]))
    assert found == ["train"] * 160 + ["test"] * 40 + ["validation"] * 20


@pytest.mark.parametrize(
    ("keys", "days", "message"),
    [
        ({"task.held_out_from": []}, DAYS, "task.held_out_from: a private market declares"),
        ({"task.held_out_from": ["2020-06-09", "2020-04-30"]}, DAYS, "the earlier first"),
        ({"task.held_out_from": ["2020-04-30", 2021]}, DAYS, "the earlier first"),
        ({"task.time": ""}, DAYS, "task.held_out_from: needs task.time"),
        ({"privacy": None}, DAYS, "task.held_out_from: needs a private market"),
        ({}, DAYS.strftime("%d/%m/%Y"), "a date that begins with its year"),
        ({}, DAYS - pd.Timedelta(days=45), "test rows .* `task.held_out_from`"),
    ],
)
def test_periods_that_the_rows_would_have_to_decide_are_refused(keys, days, message):
    with pytest.raises(alphatune.InputError, match=message):
        split_of(dated(days), BY_TIME | keys)


def test_the_private_market_that_init_writes_for_dated_rows_holds_out_the_latest(tmp_path):
    for seed, name in enumerate("ab"):
        rows(seed).assign(day=DAYS).to_csv(tmp_path / f"{name}.csv", index=False)
    file = alphatune.init([tmp_path / "a.csv", tmp_path / "b.csv"], "y", tmp_path / "market.toml", epsilon=3)
    splits = member(alphatune.Market.from_toml(file)).learner.data.splits
    assert [splits[split].min() for split in ("train", "validation", "test")] == [0, 120, 160]


def measured(kind):
    """Two hundred distinct records, and the keys that declare them."""
    rng, labels = np.random.default_rng(0), rows(0)["y"]
    if kind == "tensors":
        data = torch.tensor(rng.normal(size=(200, 3)), dtype=torch.float32), torch.arange(200) % 2
        return data, {"task": {"model": "linear", "classes": {"no": 0, "yes": 1}}}
    cells = (
        rng.uniform(0, 9, (200, 2)).round(2) + 0.005
        if kind == "fractions"
        else rng.integers(20, 99, (200, 4))
    )
    frame = pd.DataFrame(cells).add_prefix("x")
    task = {"label": "y", "model": "linear", "classes": TASK["classes"]}
    return frame.assign(y=labels), {"task": task | {"ranges": {name: [0, 101] for name in frame}}}


@pytest.mark.parametrize("kind", ["fractions", "whole numbers", "tensors"])
def test_the_copies_of_a_record_lie_in_one_split_at_every_member(kind):
    data, keys = measured(kind)
    twice = tuple(torch.cat([each, each]) for each in data) if kind == "tensors" else pd.concat([data, data])
    once = split_of(data, keys, "b")
    assert split_of(twice, keys) == once * 2 and len(set(once)) == 3


def test_rows_that_are_equal_by_chance_are_still_spread_over_the_splits():
    frame = rows(0).assign(x=np.arange(200) % 3 - 1.0)
    splits = pd.Series(split_of(frame, {})).groupby([frame["x"], frame["y"]]).nunique()
    assert splits.tolist() == [3] * 6
