import contextlib
import csv
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from alphatune.data.cells import read_cells
from alphatune.data.readers import read_source
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.schema import MAX_COLUMNS
from alphatune.terms import MemberConfig
from tests.data.consortium import SHARED, agreed, hold, needs_shared, patients, refusal, whole

CLEAN = patients(seen=pd.date_range("2024-01-05", periods=60, freq="3D"))
CLEAN.loc[[3, 9], "income"] = np.nan


def text(frame=CLEAN, **options):
    return frame.to_csv(index=options.pop("index", False), lineterminator="\n", **options)


def saved(folder, content, name="member.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_reads_as_clean(source, **task):
    clean, other = agreed(CLEAN), agreed(source, **task)
    assert other.profiles["a"].fingerprint == clean.profiles["a"].fingerprint
    assert torch.equal(other.inputs(), clean.inputs())
    assert torch.equal(other.rows().targets, clean.rows().targets)


SAVINGS = {
    "plain": text(),
    "tabs": text(sep="\t"),
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "thousands and currency": text(CLEAN.assign(income=CLEAN.income.map("${:,.2f}".format, "ignore"))),
    "everything quoted": text(quoting=csv.QUOTE_ALL),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text(sep="\t").encode("utf-16"),
    "windows": text().replace("\n", "\r\n").encode("cp1252"),
    "title": "Patients of 2024\nExported by A, B\n\n" + text(),
    "title that names the label": "Target:,label\n" + text(),
    "units": text().replace("\n", "\nyears,USD,-,,[date]\n", 1),
    "separator line": "sep=;\n" + text(sep=";"),
    "blank rows": text().replace("\n", "\n\n,,,,\n", 3) + "\n\n",
    "trailing separators": text().replace("\n", ",\n"),
    "spaces": text(sep=";").replace(";", " ; "),
    "spaces before quotes": text(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "old line ends": text().replace("\n", "\r"),
    "capitals": text().upper(),
    "columns reversed": text(CLEAN.iloc[:, ::-1]),
    "row names": text(index=True),
    "header repeated": text(CLEAN[:30]) + text(CLEAN[30:]),
    "question marks": text(na_rep="?"),
    "n/a": text(na_rep="N/A"),
    "whole numbers with a point": text(CLEAN.astype({"age": float})),
    "day first": text(date_format="%d.%m.%Y"),
    "month first": text(date_format="%m/%d/%Y"),
    "month by name": text(date_format="%b %d, %Y"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saving, tmp_path):
    assert_reads_as_clean(saved(tmp_path, SAVINGS[saving]))


def test_every_format_reads_as_the_same_rows(tmp_path):
    CLEAN.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    CLEAN.to_parquet(tmp_path / "a.parquet")
    CLEAN.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    for source in (
        *tmp_path.iterdir(),
        pl.from_pandas(CLEAN),
        CLEAN.convert_dtypes(),
        CLEAN.astype({"city": "category"}),
    ):
        assert_reads_as_clean(source)
    assert_reads_as_clean((CLEAN.drop(columns="label"), CLEAN.label))


@pytest.mark.parametrize("content", [text(header=False), text(), "Patients\n\n" + text(header=False)])
def test_named_columns_serve_with_or_without_a_header(content, tmp_path):
    assert_reads_as_clean(saved(tmp_path, content), columns=list(CLEAN))


def test_a_path_is_never_a_pattern(tmp_path):
    saved(tmp_path, text(patients(seed=1)), "a1.csv")
    assert_reads_as_clean(saved(tmp_path, text(), "a[1].csv"))


def test_the_members_keys_override_what_is_detected(tmp_path):
    path = saved(tmp_path, text(patients(city="Москва"), sep="~").encode("cp1251"))
    profile = hold(MemberConfig(data=path, encoding="cp1251", delimiter="~")).profile
    assert profile.columns["city"].categories == ("москва",)
    assert "`delimiter`" in refusal(MemberConfig(data=path, encoding="cp1251"))


def mean_of(column, path, task=None, **keys):
    config = whole(path).model_copy(update=keys)
    return hold(config, **task or {}).profile.columns[column].moments.mean


def test_a_number_with_two_readings_is_refused_until_the_mark_is_given(tmp_path):
    path = saved(tmp_path, "dose;label\n" + "1.250;a\n2.750;b\n2.750;a\n1.250;b\n" * 5)
    assert "row 2: column 'dose' has '1.250'" in refusal(path)
    assert [mean_of("dose", path, decimal=mark) for mark in ".,"] == [2, 2000]


def test_decimal_commas_without_a_header_are_not_cut_in_silence(tmp_path):
    path, columns = saved(tmp_path, "1,5;2,5;0\n3,5;4,5;1\n1,5;2,5;1\n3,5;4,5;0\n" * 5), ["x", "y", "label"]
    assert "`delimiter`" in refusal(path, columns=columns)
    assert mean_of("x", path, {"columns": columns}, delimiter=";") == 2.5


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("40,1200.5,Bern", "row 6: the row that starts with '40' has fewer cells"),
        (
            "40,1,200.5,Bern,no,2024-01-01",
            "row 6: the row that starts with '40' has a cell in a column with no",
        ),
        ('40,1200.5,"Bern,no,2024-01-01', "row 6: a quote is never closed"),
        ("forty,1200.5,Bern,no,2024-01-01", "row 6: column 'age' has 'forty'"),
        ("40,1e999,Bern,no,2024-01-01", "row 6: column 'income' has '1e999'"),
        ("40,1200.5,Bern,,2024-01-01", "row 6: the label 'label' is missing"),
        ("40,1200.5,Bern,no,2024-02-31", "row 6: column 'seen' has '2024-02-31'"),
    ],
)
def test_a_bad_row_is_named_by_the_number_its_owner_sees(line, complaint, tmp_path):
    lines = text().splitlines()
    path = saved(tmp_path, "\n".join([*lines[:4], "", line, *lines[4:]]))
    assert f"member a, {path}, {complaint}" in refusal(path)


@pytest.mark.parametrize("rows", [60, 20_000])
def test_a_long_last_row_does_not_turn_the_others_into_a_title(rows, tmp_path):
    assert f"row {rows + 2}" in refusal(saved(tmp_path, text(patients(rows)) + "1,2,3,4,5,6,7\n"))


@pytest.mark.parametrize("first", ["NA,NA,", "old,lots,Bern", "<5,>200,", "old,,"])
def test_a_first_row_to_predict_is_not_taken_for_units(first, tmp_path):
    path = saved(tmp_path, f"age,income,city\n{first}\n" + "40,1200,Bern\n" * 3)
    assert len(read_source(path, Reading("label", features=("age", "city"), labelled=False))) == 4


@pytest.mark.parametrize("units", ["-,-,", "---,------,----", "years,-,"])
def test_units_or_dashes_below_the_header_get_no_prediction(units, tmp_path):
    path = saved(tmp_path, f"age,income,city\n{units}\n" + "40,1200,Bern\n" * 3)
    assert len(read_source(path, Reading("label", features=("age", "city"), labelled=False))) == 3


def test_a_total_is_not_taken_for_a_row(tmp_path):
    path = saved(tmp_path, text(patients()[["city", "age", "income"]]) + "Total,3000,300000\n")
    assert "looks like a summary" in refusal(path, label="income", kind="regression")


def test_all_problems_come_at_once_and_repeats_are_counted():
    frame = patients().astype(object)
    frame.loc[:9, "age"], frame.loc[20, "income"], frame.loc[30, "label"] = "old", "lots", None
    with pytest.raises(InputError) as refused:
        hold(frame)
    assert len(refused.value.problems) == 5
    assert "(7 more like this.)" in str(refused.value)


def test_a_misspelt_label_gets_a_suggestion(tmp_path):
    assert "Did you mean 'label'?" in refusal(saved(tmp_path, text()), label="lable")


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["see over"]}).to_excel(book, sheet_name="Notes", index=False)
        patients().to_excel(book, sheet_name="2023", index=False)
        CLEAN.to_excel(book, sheet_name="2024", index=False)
    assert "`sheet` to one of '2023', '2024'" in refusal(path)
    assert_reads_as_clean(MemberConfig(data=path, sheet="2024"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl", "npz", "pkl"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 4, b'label,x\n"a,1\nb,2\n'])
def test_a_damaged_file_is_refused_by_name(suffix, content, tmp_path):
    assert f"a.{suffix}" in refusal(saved(tmp_path, content, f"a.{suffix}"))


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}] * 20, object), y=np.arange(20) % 2)
    assert "without pickled objects" in refusal(tmp_path / "a.npz")


def test_too_many_columns_are_refused(tmp_path):
    assert "past the limit of 10,000" in refusal(saved(tmp_path, "x," * MAX_COLUMNS + "label\n"))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (".7", 0.7),
        ("1 234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("−3", -3),
        ("(5)", -5),
        ("12.3 %", 0.123),
        ("1E3", 1e3),
    ],
)
def test_a_number_is_read_as_it_is_meant(written, value):
    assert read_cells([Table.of("t", pd.DataFrame({"x": [written]}))], ["x"], None)["x"].numbers[0] == value


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e14, 1e14), min_size=1, max_size=5), st.sampled_from(".,"))
def test_any_float_survives_either_decimal_mark(values, mark):
    table = Table.of("t", pd.DataFrame({"x": [repr(value).replace(".", mark) for value in values]}))
    assert read_cells([table], ["x"], mark)["x"].numbers.tolist() == values


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text('0123456789,.;"-/%e( \t٣éx', max_size=8), min_size=1, max_size=4), st.integers(0, 24))
def test_no_cell_ends_in_a_traceback(tmp_path_factory, cells, repeats):
    lines = io.StringIO(text(patients(12))).readlines() + [",".join(cells) + "\n"] * repeats
    with contextlib.suppress(InputError):
        assert agreed(saved(tmp_path_factory.mktemp("cells"), "".join(lines))).inputs().isfinite().all()


@needs_shared
def test_the_four_hospitals_load_as_they_are():
    columns = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
    files = [whole(path) for path in sorted(SHARED.glob("heart_disease/processed.*"))]
    market = agreed(*files, label="num", columns=columns.split(), classes={"well": [0], "ill": [1, 2, 3, 4]})
    assert [profile.rows.train for profile in market.profiles.values()] == [303, 294, 123, 200]
    assert dict(zip(market.schema.classes, market.schema.class_counts, strict=True)) == {
        "ill": 509,
        "well": 411,
    }
    assert [feature.kind for feature in market.schema.features] == ["number"] * 13


def test_a_file_without_a_header_is_pointed_to_task_columns(tmp_path):
    assert "`task.columns`" in refusal(saved(tmp_path, "1.0,1.0,0\n" * 20))
