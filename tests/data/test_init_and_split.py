import tomllib
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from alphatune.data import readers as formats
from alphatune.errors import InputError
from alphatune.proposal.init import init
from alphatune.proposal.split import split
from alphatune.terms import MemberConfig
from tests.data.consortium import SHARED, agreed, hold, needs_shared, patients, proposed


@pytest.fixture
def source(tmp_path):
    patients(600, label=np.arange(600) % 10, row=range(600)).to_csv(tmp_path / "all.csv", index=False)
    return tmp_path / "all.csv"


def frames(division):
    return [pd.read_csv(path) for path in division.files.values()]


@pytest.mark.parametrize("label", ["label", "outcome"])
def test_init_reads_each_table_once(label, tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in "abc"]
    for path in paths:
        patients().rename(columns={"label": label}).to_csv(path, index=False)
    with mock.patch.object(formats, "open_file", wraps=formats.open_file) as opened:
        init(paths, label, tmp_path / "market.toml")
    assert [call.args[1] for call in opened.call_args_list] == paths


def test_split_by_class_gives_each_member_a_run_of_classes(source, tmp_path):
    held = [set(frame.label) for frame in frames(split(source, tmp_path / "out", by="class"))]
    assert held == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8, 9}]
    chosen = split(source, tmp_path / "chosen", by="class", classes=[[9], ["0", 1.0]])
    assert chosen.rows == {"member-1": 60, "member-2": 120}


def test_a_dirichlet_split_is_seeded_and_gives_each_row_to_one_member(source, tmp_path):
    first, again = (frames(split(source, tmp_path / out, members=4, rows=500, alpha=0.2)) for out in "xy")
    assert all(ours.equals(theirs) for ours, theirs in zip(first, again, strict=True))
    assert pd.concat(first).row.nunique() == sum(map(len, first)) == 500
    assert min(map(len, first)) >= 50


def test_owners_become_safe_file_names_and_the_small_are_reported(tmp_path):
    owners = ["../x"] * 60 + ["/x"] * 60 + ["CON"] * 60 + ["tiny"] * 3 + ["?"] * 7
    patients(190, owner=owners).to_csv(tmp_path / "all.csv", index=False)
    division = split(tmp_path / "all.csv", tmp_path / "out", by="column", column="owner")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"x.csv", "x-2.csv", "con-member.csv"}
    assert division.left_out == {"tiny": 3, "(missing)": 7}
    assert "owner" not in frames(division)[0]


def test_split_never_overwrites(source, tmp_path):
    (tmp_path / "member-3.csv").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        split(source, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.csv", "member-3.csv"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_a_members_file_reads_back_as_its_rows(name, tmp_path):
    frame = patients(120, seen=pd.date_range("2024-01-01", periods=120))
    frame.loc[0, "income"] = None
    writers = {
        "a.csv": lambda path, **how: frame.to_csv(path, sep=";", decimal=",", **how),
        "a.xlsx": frame.to_excel,
    }
    writers.get(name, frame.to_parquet)(tmp_path / name, index=False)
    files = split(tmp_path / name, tmp_path / "out", by="class", members=2).files
    assert hold(files["member-1"]).profile.fingerprint == hold(frame[::2]).profile.fingerprint


def test_images_and_arrays_are_split_too(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (24, 4, 4), np.uint8)
    labels = np.arange(24) // 12
    np.savez(tmp_path / "all.npz", x=pixels, y=labels)
    for row in range(24):
        (tmp_path / "all" / str(labels[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[row]).save(tmp_path / "all" / str(labels[row]) / f"{row:02}.png")
    for name in ("all", "all.npz"):
        files = split(tmp_path / name, tmp_path / "out", by="class", members=2, min_rows=10).files
        assert hold(files["member-2"]).profile == hold((pixels[12:], labels[12:])).profile


@needs_shared
def test_adult_has_six_usable_owners(tmp_path):
    columns = ["age", "workclass", *"abcdefghijkl", "label"]
    division = split(SHARED / "adult/adult.data", tmp_path, by="column", column="workclass", columns=columns)
    assert (len(division.files), division.rows["private"]) == (6, 22_696)
    assert division.left_out == {"never-worked": 7, "without-pay": 14, "(missing)": 1836}


@needs_shared
def test_cifar_split_by_class_agrees_on_ten_classes(tmp_path):
    files = split(SHARED / "cifar10/test.parquet", tmp_path, by="class", rows=300).files
    schema = agreed(*files.values()).schema
    assert (schema.input_shape, schema.classes) == ((3, 32, 32), tuple("0123456789"))


def test_init_writes_a_market_whose_members_agree_with_no_column_in_doubt(tmp_path):
    notes = 'Notes "a"\\\nb'
    frame = patients(
        300, PatientId=range(300), rooms=["1", "2", "many"] * 100, **{notes: [f"n{n}" for n in range(300)]}
    )
    keys = proposed(tmp_path, {"St. Mary's 東.csv": frame, "b.csv": frame.assign(extra=1)})
    assert keys["members"]["St. Mary's 東"]["data"] == "../St. Mary's 東.csv"
    assert set(keys["task"]["ignore"]) == {notes, "extra"}
    assert keys["task"]["id"] == "PatientId"
    assert (keys["task"]["kind"], keys["task"]["categorical"]) == ("classification", ["rooms"])
    configs = [MemberConfig(data=tmp_path / "deal" / config["data"]) for config in keys["members"].values()]
    assert agreed(*configs, **keys["task"]).warnings == ""


def test_init_sees_a_quantity_and_tells_like_files_apart_by_folder(tmp_path):
    keys = proposed(tmp_path, {"north/data.csv": patients(), "south/data.csv": patients(seed=1)}, "income")
    assert (keys["task"]["kind"], list(keys["members"])) == ("regression", ["north", "south"])
    with pytest.raises(InputError, match="exists already"):
        proposed(tmp_path, {"a.csv": patients(), "b.csv": patients()})


def test_init_leaves_a_draft_in_which_its_advice_can_be_followed(tmp_path):
    tables = {"a.csv": patients(), "b.csv": patients(label=[0, 1] * 30)}
    with pytest.raises(InputError, match=r"(?s)labels differently.*`task.classes`.*written as a draft"):
        proposed(tmp_path, tables)
    draft = tmp_path / "deal" / "market.toml"
    draft.write_text(draft.read_text().replace("[task]", "[task]\nclasses = { no = [0], yes = [1] }"))
    task = tomllib.loads(draft.read_text())["task"]
    assert agreed(*tables.values(), **task).schema.classes == ("no", "yes")
    with pytest.raises(InputError, match="exists already"):
        proposed(tmp_path, tables)


def test_init_replaces_a_draft_that_nobody_has_edited(tmp_path):
    tables = {"a.csv": patients(), "b.csv": patients(seed=1)}
    with pytest.raises(InputError, match="Did you mean 'label'"):
        proposed(tmp_path, tables, "lable")
    assert proposed(tmp_path, tables)["task"]["label"] == "label"


def test_init_takes_digits_with_some_lettered_codes_for_categories_and_shows_a_mistake(tmp_path):
    codes = np.where(np.arange(400) % 40, (700 + np.arange(400) % 30).astype(str), "V12")
    tables = dict.fromkeys(["a.csv", "b.csv"], patients(400, Diagnosis=codes))
    assert proposed(tmp_path, tables)["task"]["categorical"] == ["Diagnosis"]
    (tmp_path / "deal" / "market.toml").unlink()
    with pytest.raises(InputError, match="row 2: column 'weight' has '12kg'"):
        proposed(tmp_path, dict.fromkeys(tables, patients(400, weight=np.char.replace(codes, "V12", "12kg"))))


def test_init_keeps_a_code_and_takes_the_patients_number_as_the_group(tmp_path):
    numbers = np.random.default_rng(0).integers(10**5, 10**8, 100)
    frame = patients(200, patient_nbr=np.tile(numbers, 2), ward_type_id=np.arange(200) % 4 + 1)
    task = proposed(tmp_path, {"a.csv": frame, "b.csv": frame})["task"]
    assert (task["group"], task["id"], task["ignore"]) == ("patient_nbr", "patient_nbr", [])
    columns = hold(frame).profile.columns
    assert columns["ward_type_id"].categories == ("1", "2", "3", "4")
    assert (columns["patient_nbr"].kind, columns["patient_nbr"].moments) == ("identifier", None)


@pytest.mark.parametrize("title", ["patient_id", "CustomerID", "id"])
def test_a_few_people_with_many_rows_each_are_not_taken_for_a_code(title):
    frame = patients(200, **{title: np.arange(200) % 4 + 101})
    assert hold(frame).profile.columns[title.lower()].kind == "identifier"


def test_init_leaves_out_rows_without_a_label_and_says_how_many(tmp_path, caplog):
    frame = patients()
    frame.loc[[4, 9, 11], "income"] = None
    keys = proposed(tmp_path, {"a.csv.gz": frame, "b.csv.gz": frame}, "income")
    assert (keys["task"]["missing_labels"], list(keys["members"])) == ("skip", ["a", "b"])
    assert "rows with no label: 6" in caplog.text


@pytest.mark.parametrize(("by", "differ"), [("dirichlet", True), ("random", False)])
def test_a_file_whose_label_is_a_quantity_is_split(by, differ, source, tmp_path):
    parts = frames(split(source, tmp_path / "out", label="income", by=by, alpha=0.1))
    assert sorted(pd.concat(parts).row) == list(range(600))
    assert (np.ptp([part.income.mean() for part in parts]) > 1000) == differ
