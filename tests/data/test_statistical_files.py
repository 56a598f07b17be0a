"""The files of SAS, SPSS and Stata, with their value labels, codes for missing and dates."""

import gzip
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest

from alphatune.data.readers import read_source
from alphatune.data.table import Reading
from alphatune.rows.member_data import open_data
from alphatune.rows.sources import known_categories
from alphatune.terms import MemberConfig, TaskTerms
from tests.data.consortium import hold, patients, refusal

pyreadstat = pytest.importorskip("pyreadstat", reason="the `stats` extra is not installed")

WRITERS = {
    "a.sav": pyreadstat.write_sav,
    "a.zsav": lambda frame, path, **options: pyreadstat.write_sav(frame, path, compress=True, **options),
    "a.por": pyreadstat.write_por,
    "a.dta": pyreadstat.write_dta,
    "a.xpt": pyreadstat.write_xport,
}
SEX = {1: "Male", 2: "Female"}


def read(path, **how):
    frame = read_source(path, Reading("label", **how)).frame
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def saved(path, columns, **options):
    frame = pd.DataFrame(columns)
    WRITERS[path.name](frame.assign(label=np.arange(len(frame)) % 2.0), path, **options)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_as_the_rows_that_were_saved(name, tmp_path):
    frame = patients(income=np.arange(60) / 4, seen=[date(2024, 1 + row % 11, 13) for row in range(60)])
    frame = frame.drop(columns="city") if name == "a.por" else frame  # That format has only ASCII.
    WRITERS[name](frame, tmp_path / name)
    assert hold(tmp_path / name).profile == hold(frame).profile


def test_a_compressed_one_is_read_too(tmp_path):
    path = saved(tmp_path / "a.dta", {"x": [1.5, 2.5]})
    (tmp_path / "a.dta.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert read(tmp_path / "a.dta.gz")["x"] == [1.5, 2.5]


@pytest.mark.parametrize("name", ["a.sav", "a.dta"])
def test_codes_become_their_labels_and_a_quantity_stays_a_number(name, tmp_path):
    columns = {"sex": [1, 2, 2, 1, 7], "pain": [0, 3, 4, 10, 99], "age": [31, 999, 40, 55, 62]}
    labels = {"sex": SEX, "pain": {0: "none", 10: "worst", 99: "Don't know"}, "age": {999: "Refused"}}
    found = read(saved(tmp_path / name, columns, variable_value_labels=labels))
    assert found["sex"] == ["Male", "Female", "Female", "Male", "code 7"]
    assert (found["pain"], found["age"]) == ([0, 3, 4, 10, None], [31, None, 40, 55, 62])


def test_the_codes_that_a_file_declares_missing_are_missing(tmp_path):
    ranges = {"x": [{"lo": 97, "hi": 99}, -1], "word": ["ZZ"]}
    spss = saved(tmp_path / "a.sav", {"x": [5.0, 98, -1], "word": ["a", "ZZ", "b"]}, missing_ranges=ranges)
    assert (read(spss)["x"], read(spss)["word"]) == ([5, None, None], ["a", None, "b"])
    stata = saved(tmp_path / "a.dta", {"x": [5.0, "a", "z"]}, missing_user_values={"x": ["a", "z"]})
    assert read(stata)["x"] == [5, None, None]


def test_the_model_and_not_the_other_rows_decides_whether_a_code_is_its_label(tmp_path):
    labels = {"pain": {0: "none", 10: "worst"}, "sex": SEX}
    path = saved(tmp_path / "a.sav", {"pain": [10], "sex": [2]}, variable_value_labels=labels)
    found = read(path, labelled=False, categories={"pain": (), "sex": ("female", "male")})
    assert (found["pain"], found["sex"]) == ([10], ["Female"])


@pytest.mark.parametrize("other", [0, 5])
def test_under_privacy_the_terms_decide_it(other, tmp_path):
    labels = {"pain": {0: "none", 10: "worst"}, "sex": SEX}
    path = saved(tmp_path / "a.sav", {"pain": [10, other], "sex": [2, other]}, variable_value_labels=labels)
    task = TaskTerms(categories={"Sex": ["male", "female"]})
    found = read(path, rows_apart=True, categories=known_categories(task))
    assert (found["pain"][0], found["sex"][0]) == (10, "Female")


def test_a_labelled_scale_is_a_number_when_it_is_the_label_of_a_regression(tmp_path):
    frame = patients(label=np.resize([1, 2, 3], 60))
    labels = {"label": {1: "poor", 2: "fair", 3: "good"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    task = TaskTerms(kind="regression")
    assert open_data(
        "a", MemberConfig(data=tmp_path / "a.sav"), task, 0
    ).profile.target.mean == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(
    ("name", "style", "count", "day"),
    [
        ("a.dta", "%tdDD/NN/CCYY", 366, "1961-01-01"),
        ("a.dta", "%tm", 13, "1961-02-01"),
        ("a.dta", "%tq", 5, "1961-04-01"),
        ("a.dta", "%tw", 53, "1961-01-08"),
        ("a.xpt", "DDMMYYP10.", 366, "1961-01-01"),
        ("a.xpt", "E8601DT19.", 86_400, "1960-01-02"),
        ("a.sav", "MOYR8", 86_400, "1582-10-15"),
    ],
)
def test_a_date_is_read_in_any_style_of_display(name, style, count, day, tmp_path):
    path = saved(tmp_path / name, {"seen": [float(count), np.nan]}, variable_format={"seen": style})
    first, second = read(path)["seen"]
    assert (str(first)[:10], second) == (day, None)


def test_a_32_bit_float_of_statas_meets_the_same_code_in_text(tmp_path):
    frame = patients(dose=np.repeat([0.1, 0.2], 30)).drop(columns="city")
    frame.astype({"dose": np.float32}).to_stata(tmp_path / "a.dta", write_index=False)
    assert hold(tmp_path / "a.dta", categorical="dose").profile.columns["dose"].categories == ("0.1", "0.2")


def test_a_transport_file_in_another_encoding_asks_for_it(tmp_path):
    path = saved(tmp_path / "a.xpt", {"city": ["Z#rich"]})
    path.write_bytes(path.read_bytes().replace(b"Z#rich", "Zürich".encode("latin-1")))
    assert "`encoding`" in refusal(path)
    assert read(path, encoding="latin1")["city"] == ["Zürich"]


def test_a_transport_file_of_two_data_sets_is_refused(tmp_path):
    content = saved(tmp_path / "a.xpt", {"x": [1.0]}, file_format_version=5).read_bytes()
    (tmp_path / "a.xpt").write_bytes(content + content[240:])
    assert "several data sets" in refusal(tmp_path / "a.xpt")


@pytest.mark.parametrize("name", [*WRITERS, "a.sas7bdat"])
def test_a_damaged_file_is_refused_by_name(name, tmp_path):
    (tmp_path / name).write_bytes(b"x,label\n1,0\n")
    assert f"{name}: " in refusal(tmp_path / name)


def test_without_the_extra_the_command_that_adds_it_is_named(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.sav", {"x": [1.0]})
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert 'needs the package pyreadstat; from a checkout, pip install ".[stats]"' in refusal(path)
