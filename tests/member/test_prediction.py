"""Predictions come back as the labels and the identifiers were written, and nothing in them can run."""

import csv
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import alphatune
from alphatune import cli
from alphatune.schema import Feature
from alphatune.schema.formulas import could_run, disarmed
from tests.markets import LEAN, blobs, command, market
from tests.serving.graphs import table_schema, untrained

X = Feature(name="x", kind="number")
SPREAD = pd.DataFrame({"x": [-19.0, 19.0]})
ORDINARY = [
    "+ve",
    "-ve",
    "-",
    "+/-",
    "=",
    ">=50",
    "-0012",
    "+44 (20) 7946-0000",
    "-Nx_9-a",
    "@ann",
    "'t Hart",
]
FORMULAS = [
    "=1+1",
    "-2+3",
    " =A1",
    '=HYPERLINK("http://example.invalid")',
    "@SUM(1,1)",
    "+cmd|' /C calc'!A0",
    "-1+\nSUM (1)",
    "a;=1+1",
]


def classifier(folder, classes=("no", "yes"), **fields):
    schema = table_schema(X, kind="classification", classes=classes, **fields)
    return untrained(folder, schema, name="linear")


def printed(capsys, model, rows, *options):
    rows.to_csv(file := model.path.with_name("new.csv"), index=False)
    status, out, err = command(capsys, "predict", model.path, file, *options)
    assert status == 0, err
    return list(csv.reader(io.StringIO(out)))


def test_a_markets_predictions_equal_its_labels(tmp_path, capsys):
    def table(seed):
        inputs, classes = blobs(seed, 90, classes=(0, 1))
        return pd.DataFrame(inputs.numpy(), columns=list("pqrs")).assign(
            label=np.array(["+ve", "-ve"])[classes]
        )

    members = {name: {"data": table(seed), "bid": "10"} for seed, name in enumerate("ab")}
    alphatune.run(market(LEAN | {"rounds": 3}, members), tmp_path / "run")
    table(9).to_csv(tmp_path / "new.csv", index=False)
    found = pd.read_csv(io.StringIO(command(capsys, "predict", tmp_path / "run", tmp_path / "new.csv")[1]))
    assert set(found) == {"prediction", "probability_+ve", "probability_-ve"}
    assert (found["prediction"] == table(9)["label"]).mean() > 0.8


@pytest.mark.parametrize(
    "labels", [(-1, 1), (0.5, 2.0), (False, True), ("3", "three"), ("01", "02")], ids=str
)
def test_predictions_have_the_labels_type(labels, tmp_path):
    predicted = classifier(tmp_path, tuple(map(str, labels))).predict(SPREAD)["prediction"]
    assert predicted.dtype == pd.Series(labels).dtype and set(predicted) == set(labels)


def test_a_model_that_gave_its_classes_as_text_still_does(tmp_path):
    schema = table_schema(X, kind="classification", classes=("0", "1"))
    model = untrained(tmp_path, schema, name="linear", types_classes=False)
    assert set(model.predict(SPREAD)["prediction"]) == {"0", "1"}


@pytest.mark.parametrize("classes", [("FALSE", "TRUE"), ("0.5", "2"), ("-", "+"), ("01", "02")], ids=str)
def test_the_command_prints_each_class_as_it_was_spelt(classes, tmp_path, capsys):
    _, *rows = printed(capsys, classifier(tmp_path, classes), SPREAD)
    assert {row[0] for row in rows} == set(classes)


@pytest.mark.parametrize(
    ("labels", "typed"), [(("01", "02"), ("01", "02")), (("-1", "+1"), (-1, 1))], ids=str
)
def test_a_number_keeps_the_spelling_of_the_member_with_most_of_it(labels, typed, tmp_path, capsys):
    tables = {
        name: pd.DataFrame({"x": blobs(rows, rows)[0][:, 0], "label": np.resize(written, rows)})
        for name, rows, written in [("a", 40, list(map(int, labels))), ("b", 120, labels)]
    }
    model = untrained(tmp_path, alphatune.check(market({}, tables)).agreed.data_schema, name="linear")
    heading, *rows = printed(capsys, model, SPREAD)
    assert heading[1:] == [f"probability_{label}" for label in labels]
    assert {row[0] for row in rows} <= set(labels) and tuple(model.classes.values()) == typed


def test_predict_writes_utf_8_under_any_locale(tmp_path, monkeypatch):
    labels, redirected = ("悪性", "良性"), io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    SPREAD.to_csv(tmp_path / "new.csv", index=False)
    monkeypatch.setattr(sys, "stdout", redirected)
    with pytest.raises(SystemExit, match="0"):
        cli.main(["predict", str(classifier(tmp_path, labels).path), str(tmp_path / "new.csv")])
    redirected.seek(0)
    assert set(pd.read_csv(redirected.buffer, encoding="utf-8")["prediction"]) == set(labels)


def test_identifiers_come_first_as_the_file_wrote_them(tmp_path, capsys):
    model = classifier(tmp_path, id="claim no")
    ids = ["0007", "0007", "1e5", "1.50", "NA", "", "12345678901234567890", " a,b", *ORDINARY]
    heading, *rows = printed(capsys, model, pd.DataFrame({"x": 1, "Claim No": ids}))
    assert heading[:2] == ["Claim No", "prediction"] and [row[0] for row in rows] == ids
    assert model.predict(tmp_path / "new.csv")["Claim No"].tolist() == ids


def test_a_frames_identifiers_keep_their_type_and_its_index(tmp_path):
    model, rows = classifier(tmp_path, id="id"), SPREAD.assign(id=[2**60 + 1, 7]).set_axis([9, 4])
    assert model.predict(rows)["id"].equals(rows["id"])
    assert model.predict(rows.set_index("id")).reset_index()["id"].tolist() == [2**60 + 1, 7]


def test_a_whole_identifier_that_a_file_keeps_as_a_float_has_no_decimals(tmp_path, capsys):
    SPREAD.assign(id=[1001.0, np.nan]).to_parquet(tmp_path / "new.parquet")
    out = command(capsys, "predict", classifier(tmp_path, id="id").path, tmp_path / "new.parquet")[1]
    assert [line.split(",")[0] for line in out.splitlines()] == ["id", "1001", ""]


def test_the_identifier_is_found_with_a_space_for_its_underscore(tmp_path):
    found = classifier(tmp_path, id="claim_id").predict(SPREAD.assign(**{"Claim ID": ["p", "q"]}))
    assert found["Claim ID"].tolist() == ["p", "q"]


def test_a_file_without_the_identifier_is_predicted(tmp_path, capsys):
    heading, *rows = printed(capsys, classifier(tmp_path, id="id"), SPREAD)
    assert heading[0] == "prediction" and len(rows) == 2


def test_an_identifier_does_not_replace_a_column_of_the_same_name(tmp_path):
    found = classifier(tmp_path, id="prediction").predict(SPREAD.assign(prediction=["p", "q"]))
    assert found["prediction_id"].tolist() == ["p", "q"] and set(found["prediction"]) == {"no", "yes"}


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_is_disarmed(text):
    assert could_run(text) and not could_run(disarmed(text))


def test_a_class_that_could_run_is_refused_before_training_until_it_has_another_name():
    def checked(keys):
        tables = [
            pd.DataFrame(blobs(seed)[0].numpy()).assign(label=["=SUM(1)", "ok"] * 30) for seed in (0, 1)
        ]
        return alphatune.check(market(keys, dict(zip("ab", tables, strict=True))))

    for keys in ({}, {"task.classes": {"=SUM(1)": "=SUM(1)", "ok": "ok"}}):
        with pytest.raises(alphatune.InputError, match=r"a spreadsheet would run .*'=SUM\(1\)'"):
            checked(keys)
    assert checked({"task.classes": {"sum": "=SUM(1)", "ok": "ok"}}).agreed.data_schema.classes == (
        "ok",
        "sum",
    )


def test_csv_holds_no_formula_and_says_where_the_exact_text_is(tmp_path, capsys, caplog):
    model = classifier(tmp_path, ("=A1", "=A2"), id="=id")
    cells = printed(capsys, model, pd.DataFrame({"=id": FORMULAS, "x": 1}))
    assert not any(could_run(cell) for row in cells for cell in row)
    assert cells[0][0] == "'=id" and cells[1][0] == "'=1+1" and ".xlsx" in caplog.text


def test_a_workbook_and_parquet_hold_every_text_exactly(tmp_path, capsys):
    model, ids = classifier(tmp_path, ("+ve", "=A1"), id="id"), ["0007", *ORDINARY, *FORMULAS]
    rows = pd.DataFrame({"id": ids, "x": np.resize(SPREAD["x"], len(ids))})
    for name in ("out.xlsx", "out.parquet"):
        assert not printed(capsys, model, rows, "--out", tmp_path / name)
    _, *cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active.rows
    assert [row[0].value for row in cells] == ids and {row[1].value for row in cells} == {"+ve", "=A1"}
    assert {tuple(cell.data_type for cell in row) for row in cells} == {("s", "s", "n", "n")}
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), model.predict(rows), check_dtype=False
    )


@pytest.mark.parametrize(("name", "message"), [("new.csv", "rows to be predicted"), ("out.pdf", ".xlsx or")])
def test_predictions_replace_neither_their_rows_nor_another_kind_of_file(name, message, tmp_path, capsys):
    SPREAD.to_csv(file := tmp_path / "new.csv", index=False)
    status, _, err = command(capsys, "predict", classifier(tmp_path).path, file, "--out", tmp_path / name)
    assert status == 2 and message in err and pd.read_csv(file).equals(SPREAD)
