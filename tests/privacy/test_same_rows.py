"""Knowing a member's rows again in a later private market."""

import numpy as np
import pandas as pd
import pytest

from alphatune.privacy.row_cells import EMPTY, cells_of
from alphatune.privacy.same_rows import match
from alphatune.rows.member_data import open_data
from alphatune.terms import MemberConfig, TaskTerms
from tests.markets import SHARED, blobs, needs_shared_data, pictures


def ward(seed, count=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, count),
            "weight": rng.normal(75, 12, count).round(1),
            "sugar": rng.normal(5, 1, count).round(2),
            "sex": rng.choice(["F", "M"], count),
            "smokes": rng.choice(["no", "yes"], count),
            "y": rng.choice(["no", "yes"], count),
        }
    )


def numbered(table, first, name="patient_id"):
    return table.assign(**{name: np.arange(first, first + len(table))})


def cells(data, **keys):
    task = TaskTerms(**{"label": "y"} | keys)
    return cells_of(open_data("a", MemberConfig(data=data), task, 0, rows_apart=True), task)


def known(earlier, present, **keys):
    return match(cells(earlier), cells(present, **keys)).rows


OLD, NEW = ward(0), ward(1)
SAME = {
    "another order": OLD.sample(frac=1, random_state=0)[OLD.columns[::-1]],
    "other spellings": OLD.assign(sex=OLD.sex.str.lower(), age=OLD.age.astype(float)),
    "other labels": OLD.assign(y=NEW.y),
    "fewer and more columns": OLD.drop(columns=["age", "sex"]).assign(pulse=NEW.age),
    "a revised column": OLD.assign(age=OLD.age + 1),
    "two recoded columns": OLD.assign(weight=OLD.weight * 1000, sex=OLD.sex.map({"F": "w", "M": "h"})),
    "other names": OLD.rename(columns=lambda name: name if name == "y" else f"{name}_2"),
    "new numbers": numbered(OLD, 5000),
}


@pytest.mark.parametrize("change", SAME)
def test_rows_are_known_again(change):
    assert known(numbered(OLD, 1000), SAME[change]).all()


def test_rows_are_known_in_another_format_and_under_other_terms(tmp_path):
    OLD.to_csv(tmp_path / "old.csv", index=False)
    OLD.astype({"sugar": "float32"}).to_parquet(tmp_path / "old.parquet")
    keys = {"label": "smokes", "ignore": ("weight", "sugar"), "categorical": ("age",)}
    assert known(tmp_path / "old.csv", tmp_path / "old.parquet", **keys).all()


def test_one_old_row_among_new_ones_is_picked_out():
    assert np.flatnonzero(known(OLD, pd.concat([NEW, OLD[7:8]]))).tolist() == [300]


@pytest.mark.parametrize("name", ["patient_id", "mrn"])
def test_a_patient_is_known_by_its_identifier_whatever_its_cells(name):
    assert known(numbered(OLD, 1000), numbered(NEW, 1290, name)).tolist() == [True] * 10 + [False] * 290


def test_line_numbers_and_empty_identifiers_join_no_rows():
    assert not known(numbered(OLD, 0, "row_id"), numbered(NEW, 0, "row_id")).any()
    old, new = (
        numbered(t, n).assign(patient_id=lambda t: t.patient_id[1:]) for t, n in ((OLD, 0), (NEW, 900))
    )
    assert not known(old, new).any()


def test_coarse_rows_count_as_the_same_unless_an_identifier_tells_them_apart():
    old, new = (table[["sex", "smokes", "y"]] for table in (OLD, NEW))
    assert known(old, new).all()
    assert not known(numbered(old, 1000), numbered(new, 2000)).any()


@pytest.mark.parametrize("make", [blobs, lambda seed: pictures(seed, 60, 8)])
def test_tensors_are_known_in_any_order(make):
    old = make(0)
    earlier, again, new = (cells(t, label="label") for t in (old, tuple(t.flip(0) for t in old), make(1)))
    assert match(earlier, again).rows.all() and not match(earlier, new).rows.any()


@needs_shared_data
def test_strangers_in_a_census_are_not_joined_by_chance():
    table = pd.read_csv(SHARED / "adult/adult.data", header=None, nrows=6000).drop(columns=2)
    table = table.add_prefix("c").rename(columns={"c14": "y"})
    assert not known(table[:3000], table[3000:]).any()
    assert known(table[:3000], table[2700:5700])[:300].all()


def test_the_digests_that_kits_hold_do_not_change():
    found = cells(OLD.assign(age=40, weight=72.5, sex="F")).columns
    assert [int(found[name].digests[0]) for name in ("age", "weight", "sex")] + [int(EMPTY)] == [
        7925130346557261870,
        16459683513804179469,
        12400419604334100766,
        2370695936262802450,
    ]
