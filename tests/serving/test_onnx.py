"""ONNX Runtime gives the predictions of `predict` on raw rows."""

import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from torch import nn

import alphatune
from alphatune import InputError
from alphatune.learners.network.model_file import open_model
from alphatune.schema import Feature, Schema, Target, TensorProfile
from alphatune.serving.onnx import Predictor
from benchmarks.cases import ADULT_COLUMNS
from tests.markets import SHARED, command, needs_shared_data
from tests.serving.graphs import assert_same, run, session_of, table_schema, untrained

slow = pytest.mark.slow
COLUMNS = (Feature(name="age", kind="number", mean=50, scale=9, flag_missing=True),)
ROWS = pd.DataFrame({"age": [20, np.nan, 45, 58, 99]})
TWO = (Target(name="p", mean=3, scale=100), Target(name="q"))


def visits(seed, rows=150):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "Age": rng.normal(50, 10, rows).round(1),
            "Home Town": rng.choice(["New York", "Zürich", "Oslo"], rows),
            "Ward": rng.choice([1, 2, 10], rows),
            "Seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
        }
    )
    is_ill = (frame["Age"] - 50) / 10 + (frame["Home Town"] == "Oslo") + rng.normal(0, 0.5, rows) > 1.6
    return frame.mask(rng.random(frame.shape) < 0.1).assign(outcome=np.where(is_ill, "ill", "well"))


def exported(model, folder):
    model.export(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return session_of(folder / "model.onnx")


def test_a_personal_model_gives_the_same_on_its_members_names_codes_and_unseen_categories(tmp_path, capsys):
    own = {"rename": {"Alter": "Age"}, "missing": [77.7, "K.A."], "bid": "10", "recall": 0.95}
    members = {"a": {"data": visits(0).rename(columns={"Age": "Alter"}), **own}, "b": {"data": visits(1)}}
    task = {"label": "outcome", "categorical": ["ward"]}
    keys = {"rounds": 4, "rules": {"reserve": "1"}, "personal": {"trees": False}, "appraisal": {"folds": 2}}
    result = alphatune.run(alphatune.Market(members=members, task=task, **keys), tmp_path / "run")
    new, file, out = visits(2), tmp_path / "new.csv", tmp_path / "a.onnx"
    new.loc[:3, "Home Town"], new.loc[4:5, "Ward"] = ["Lima", " NEW  york", "n/a", "zürich"], 7
    new.loc[6, ["Age", "Home Town"]] = 77.7, "k.a."
    new.rename(columns={"Age": "Alter"}).to_csv(file, index=False)
    status, said, _ = command(
        capsys, "export", tmp_path / "run", "--member", "a", "--out", out, "--like", file
    )
    assert status == 0 and "missing): 'Home Town', 'Ward'\n" in said and "the rows of a," in said
    session, rows, predicted = session_of(out), pd.read_csv(file), result.predict(file, member="a")
    assert_same(run(session, rows), predicted)
    assert_same(run(session, rows[:1]), predicted[:1])
    assert ((predicted["prediction"] == "ill") != (predicted["probability_ill"] > 0.5)).any()
    assert b"network.py" not in out.read_bytes()


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"kind": "classification", "classes": ("-1", "2", "10")}, marks=slow),
        pytest.param({"kind": "multilabel", "labels": TWO}, marks=slow),
        {"kind": "survival", "event": "died", "target_scale": 1_700_000_060.5, "horizons": (3e8, 4e9)},
        pytest.param({"kind": "classification", "classes": ("False", "True")}, marks=slow),
    ],
    ids=lambda fields: fields["kind"],
)
def test_every_kind_gives_its_columns(fields, tmp_path):
    model = untrained(tmp_path, table_schema(*COLUMNS, **fields), name="linear")
    assert_same(run(exported(model, tmp_path), ROWS), model.predict(ROWS))


TIMESTAMP = Feature(name="age", kind="number", mean=1_700_000_060, scale=34, knots=(-1, 0, 1))
FAR_FROM_ZERO = (Target(name="p", mean=1_700_000_060.5, scale=34), Target(name="q", mean=5e-9, scale=1e-10))


@pytest.mark.parametrize(
    ("fields", "deviations"),
    [
        ({"target_mean": 1_700_000_060.5, "target_scale": 34}, [34]),
        pytest.param({"target_mean": 5e-9, "target_scale": 1e-10}, [1e-10], marks=slow),
        ({"labels": FAR_FROM_ZERO}, [34, 1e-10]),
    ],
    ids=["large label", "tiny label", "several labels"],
)
def test_large_inputs_and_labels_lose_no_precision(fields, deviations, tmp_path):
    model = untrained(tmp_path, table_schema(TIMESTAMP, **fields), name="linear")
    rows = pd.DataFrame({"age": TIMESTAMP.mean + np.arange(-40.0, 40.0, 7)})
    found, expected = run(exported(model, tmp_path), rows), model.predict(rows)
    for name, deviation in zip(expected, deviations, strict=True):
        assert np.abs(found[name] - expected[name]).max() < 1e-5 * deviation


@pytest.mark.parametrize(("gap", "agrees"), [(0.01, True), (0.1, False), (58, False)])
def test_the_exports_check_measures_a_gap_against_the_labels_deviation(gap, agrees, tmp_path):
    schema = table_schema(*COLUMNS, target_mean=1_700_000_060, target_scale=34)
    model, rows = untrained(tmp_path, schema), ROWS[1:4]
    tolerances = Predictor(open_model(model.path, None)[0], schema, None).tolerances(model.prepare(rows))
    assert (gap <= tolerances["prediction"]).tolist() == [agrees] * len(rows)


@pytest.mark.parametrize(
    "shape", [pytest.param((3, 40, 36), marks=slow), (1, 40, 36)], ids=["colour", "grey"]
)
def test_the_built_in_cnn_takes_images_of_another_size(tmp_path, shape):
    schema = Schema(kind="classification", classes=("cat", "dog"), is_image=True, input_shape=shape)
    model = untrained(tmp_path, schema, name="cnn")
    pixels = np.random.default_rng(1).integers(256, size=(3, 50, 31, 3), dtype=np.uint8)
    assert_same(run(exported(model, tmp_path), pixels), model.predict(pd.DataFrame({"image": list(pixels)})))


class OneLogit(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(9, 4), nn.Flatten(), nn.BatchNorm1d(20), nn.Linear(20, 1))

    def forward(self, tokens):
        return {"logits": self.layers(tokens).sigmoid().squeeze()}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.head = (
            nn.Embedding(9, 4),
            nn.LSTM(4, 6, batch_first=True),
            nn.Linear(6, 2),
        )

    def forward(self, tokens):
        return self.head(self.lstm(self.embed(tokens))[0][:, -1])


def attention():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    return nn.Sequential(nn.Embedding(9, 4), layer, nn.Flatten(), nn.Linear(20, 2), nn.Softmax(dim=1))


@pytest.mark.parametrize(
    "factory", [OneLogit, *(pytest.param(f, marks=slow) for f in (Recurrent, attention))]
)
def test_a_users_own_model_takes_any_number_of_rows(factory, tmp_path):
    schema = Schema(kind="classification", classes=("0", "1"), input_shape=(5,), input_dtype="int64")
    model, tokens = untrained(tmp_path, schema, factory), torch.arange(100).reshape(20, 5) % 9
    session = exported(model, tmp_path)
    for rows in (1, 20):
        assert_same(run(session, tokens[:rows]), model.predict(tokens[:rows]))


@slow
def test_arrays_keep_their_shape(tmp_path):
    masks = TensorProfile(shape=(2, 4, 4), dtype="float32")
    schema = Schema(kind="custom", input_shape=(1, 4, 4), target_array=masks)
    model = untrained(tmp_path, schema, lambda: nn.Sequential(nn.Conv2d(1, 2, 1), nn.Sigmoid()))
    session, inputs = exported(model, tmp_path), torch.linspace(-2, 2, 48).reshape(3, 1, 4, 4)
    assert_same(run(session, inputs), model.predict(inputs))
    with pytest.raises(Exception, match="no finite output"):
        run(session, inputs * np.nan)


class Branching(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs if inputs.sum() > 0 else -inputs)


class Centring(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs - inputs.mean(dim=0))


@pytest.mark.parametrize(
    ("layer", "reason"),
    [(Branching, "must not branch"), pytest.param(Centring, "gives another 'prediction'", marks=slow)],
)
def test_a_model_that_onnx_cannot_follow_is_refused(layer, reason, tmp_path, capfd):
    with pytest.raises(InputError, match=reason):
        untrained(tmp_path, table_schema(*COLUMNS), lambda: layer(2, 1)).export(tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists() and capfd.readouterr() == ("", "")


def test_text_is_refused_by_its_column(tmp_path):
    model = untrained(tmp_path, table_schema(*COLUMNS, Feature(name="note", kind="free_text", size=8)))
    with pytest.raises(InputError, match="reads text from 'note'"):
        model.export(tmp_path / "model.onnx")


def test_a_missing_library_gets_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r'needs the package onnxscript.*pip install "\.\[onnx\]"'):
        untrained(tmp_path, table_schema(*COLUMNS)).export(tmp_path / "model.onnx")


def test_an_export_cannot_replace_the_model_file(tmp_path):
    model = untrained(tmp_path, table_schema(*COLUMNS))
    with pytest.raises(InputError, match=r"ends in .*\.onnx"):
        model.export(model.path)


@slow
@needs_shared_data
@pytest.mark.parametrize("name", ["bird strikes", "adult"])
def test_real_tables_give_the_same_as_pandas_reads_them(name, tmp_path):
    if name == "adult":
        file, task = SHARED / "adult/adult.data", {"label": "income", "columns": ADULT_COLUMNS}
        rows = pd.read_csv(file, names=ADULT_COLUMNS)
        members = {"a": {"data": rows[:1500]}, "b": {"data": rows[1500:3000]}}
    else:
        file, task = (
            SHARED / "bird_strikes/united.csv",
            {"label": "disrupted", "categorical": ["ac_mass", "birds_struck"]},
        )
        rows = pd.read_csv(file)
        members = {"a": {"data": file.with_stem("northwest")}, "b": {"data": file.with_stem("usair")}}
    keys = {"rounds": 3, "rules": {"reserve": "1"}, "personal": {"trees": False}}
    result = alphatune.run(alphatune.Market(members=members, task=task, **keys), tmp_path / "run", workers=1)
    session = exported(alphatune.load_model(result.directory, member="a"), tmp_path)
    assert_same(run(session, rows), result.predict(file, member="a"))
