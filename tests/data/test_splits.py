import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from alphatune.data.splits import SHARES, divide
from alphatune.terms import MemberConfig
from tests.data.consortium import agreed, hold, patients, refusal

STRATA = st.lists(st.integers(0, 2), min_size=10, max_size=200).map(np.array)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(STRATA, st.integers(0, 99))
def test_splits_partition_the_rows_and_every_class_is_trained_on(strata, seed):
    splits = divide("t", list(SHARES), strata, None, np.random.default_rng(seed))
    assert sorted(np.concatenate(list(splits.values()))) == list(range(len(strata)))
    assert abs(len(splits["train"]) - 0.6 * len(strata)) <= 0.5
    assert min(map(len, splits.values())) >= 2
    for stratum in set(strata):
        trained = (strata[splits["train"]] == stratum).sum()
        assert trained >= 1
        assert abs(trained - 0.6 * (strata == stratum).sum()) <= 2


@settings(max_examples=50, deadline=None, derandomize=True)
@given(STRATA, st.integers(3, 10), st.integers(0, 99))
def test_a_group_never_straddles_a_split(strata, count, seed):
    random = np.random.default_rng(seed)
    groups = np.concatenate([np.arange(count), random.integers(0, count, len(strata) - count)])
    held = [set(groups[rows]) for rows in divide("t", list(SHARES), strata, groups, random).values()]
    assert all(held)
    assert sum(map(len, held)) == count


def test_the_group_column_keeps_patients_apart_and_is_no_feature():
    who = np.arange(60) // 4
    market = agreed(patients(who=who, age=who), group="who", ignore=["city", "income"])
    ages = [set(market.inputs(split=split)[:, 0].tolist()) for split in SHARES]
    assert [len(held) for held in ages] == [9, 3, 3]
    assert market.schema.input_shape == (1,)


def test_a_group_in_two_given_files_is_refused():
    config = MemberConfig(data=patients(who=np.arange(60)), test=patients(4, who=[59, 60, 61, 62]))
    assert "test, row 1: column 'who' has '59', a group that is also in" in refusal(config, group="who")


def test_a_member_too_small_to_split_is_told_how_many_rows_it_needs():
    assert "9 rows are too few to set some aside for validation and test. At least 10" in refusal(patients(9))


@pytest.mark.parametrize(
    ("rows", "given", "counts"),
    [(7, ["validation", "test"], [7, 5, 5]), (40, ["validation"], [30, 5, 10]), (40, ["test"], [30, 10, 5])],
)
def test_given_sets_are_kept_and_the_rest_is_carved_from_the_data(rows, given, counts):
    market = agreed(
        MemberConfig(data=patients(rows), **dict.fromkeys(given, patients(5, seed=1))), patients()
    )
    assert [len(market.rows(split=split)) for split in SHARES] == counts


def test_the_split_depends_on_the_seed_and_the_name_alone():
    prints = [
        hold(patients(), name, seed).profile.fingerprint
        for name, seed in [("a", 0), ("a", 0), ("b", 0), ("a", 1)]
    ]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3


@pytest.mark.parametrize(
    ("column", "value"), [("age", 19), ("city", "Bern"), ("income", None), ("label", "no")]
)
def test_any_changed_cell_changes_the_fingerprint(column, value):
    changed = patients()
    changed.loc[59, column] = value
    before, after = (hold(MemberConfig(data=patients(), test=test)).profile for test in (patients(), changed))
    assert before.fingerprint != after.fingerprint


def test_a_batch_is_a_copy():
    rows = agreed(patients()).rows()
    before = rows.take(np.arange(4))
    rows.take(slice(0, 4)).zero_()
    assert torch.equal(rows.take(slice(0, 4)), before)
