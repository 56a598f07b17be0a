"""A model file predicts by itself, and a run directory's models are found without replaying its ledger."""

import io
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch

import alphatune
from alphatune import InputError, VerificationError, load_model
from alphatune.schema import Feature
from alphatune.serving import stored_models
from tests.markets import blobs, command, market, member_data
from tests.serving.graphs import table_schema, untrained

RELEASED = Path(__file__).parents[1] / "records" / "format-1"
ROWS = blobs(9, 20, classes=(0, 1))[0]
FILES = {
    "delivered": "model.safetensors",
    "fedavg": "fedavg.safetensors",
    "personal": "members/a/personal.safetensors",
    "solo": "members/a/solo-*.safetensors",
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    members = {name: member_data(seed, classes=(0, 1)) for seed, name in enumerate("abc")}
    members["a"] |= {"bid": "100", "recall": 0.99}
    keys = {"rounds": 2, "appraisal.folds": 2, "personal.trees": False, "members.c.ask": "5000"}
    return alphatune.run(market(keys, members), tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("which", FILES)
def test_a_model_file_predicts_alone_as_it_does_in_its_run(which, result, tmp_path):
    alone = shutil.copy(next(result.directory.glob(FILES[which])), tmp_path / "renamed.bin")
    assert load_model(alone).predict(ROWS).equals(result.predict(ROWS, which, member="a"))


@pytest.mark.parametrize("which", FILES)
def test_a_sound_model_is_found_without_replaying_the_ledger(which, result, monkeypatch):
    monkeypatch.delattr(stored_models, "read_state")
    assert load_model(result.directory, which, member="a").path.match(FILES[which])


def test_a_member_that_was_left_out_has_no_delivered_model(result):
    with pytest.raises(InputError, match="c has no licence"):
        load_model(result.directory, "delivered", member="c")


@pytest.mark.parametrize("which", ["delivered", "fedavg", "personal"])
def test_another_model_in_a_recorded_ones_place_is_refused(which, result, tmp_path):
    folder = shutil.copytree(result.directory, tmp_path / "run")
    shutil.copy(folder / "members/b/personal.safetensors", folder / FILES[which])
    with pytest.raises(VerificationError, match="the ledger records"):
        load_model(folder, which, member="a")


@pytest.mark.skipif(os.name != "posix", reason="only POSIX has a umask")
def test_only_the_export_of_a_members_own_model_is_closed_to_other_users(result, tmp_path):
    (tmp_path / "usual").touch()
    shared, own = (
        result.export(tmp_path / f"{name}.json", name, member="a").path for name in ("delivered", "solo")
    )
    assert shared.stat().st_mode == (tmp_path / "usual").stat().st_mode and not own.stat().st_mode & 0o077


def test_a_lone_file_shows_a_flipped_bit(result, tmp_path):
    content = bytearray((result.directory / "model.safetensors").read_bytes())
    content[-4] ^= 1
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match="does not match its checksum"):
        load_model(tmp_path / "model").predict(ROWS)


def test_the_prepared_inputs_give_the_predictions():
    model, rows = load_model(RELEASED / "recommended"), RELEASED / "a.csv"
    probabilities = model.module(model.prepare(rows)).softmax(dim=1).detach()
    assert model.predict(rows).iloc[:, 1:].to_numpy() == pytest.approx(probabilities.numpy(), abs=1e-6)
    assert torch.equal(model.prepare(rows), alphatune.load(RELEASED / "recommended").prepare(rows))


@pytest.mark.parametrize("which", ["delivered", "fedavg"])
def test_a_released_model_file_predicts_alone(which, capsys):
    status, out, _ = command(capsys, "predict", RELEASED / "recommended" / FILES[which], RELEASED / "a.csv")
    expected = pd.read_csv(RELEASED / f"predictions-recommended-{which}.csv")
    assert status == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommended/checkpoint.safetensors"], "no schema"),
        (["a.csv"], "is not a model file"),
        (["nowhere"], "there is no run directory or model file"),
        (["recommended/model.safetensors", "--member", "a"], "holds one model"),
    ],
)
def test_what_is_no_model_is_refused_in_words(arguments, message, capsys):
    status, _, err = command(capsys, "predict", RELEASED / arguments[0], RELEASED / "a.csv", *arguments[1:])
    assert status == 2 and message in err


def test_a_model_file_never_causes_an_import(tmp_path, monkeypatch):
    source = RELEASED / "recommended/model.safetensors"
    with safetensors.safe_open(source, "pt") as file:
        card = file.metadata()["alphatune"].replace('"model":"', '"model":"named_by_a_file:', 1)
    safetensors.torch.save_file(safetensors.torch.load_file(source), tmp_path / "m", {"alphatune": card})
    (tmp_path / "named_by_a_file.py").touch()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="--factory"):
        load_model("m").predict(RELEASED / "a.csv")
    assert "named_by_a_file" not in sys.modules


def test_a_category_with_other_punctuation_is_predicted_with_a_warning(tmp_path, caplog):
    town = Feature(name="town", kind="category", categories=("a+", "new york", "oslo"))
    (file := tmp_path / "new.csv").write_text("town\nOSLO\nOslo.\nbergen\nNew-York\nA-\n7\n")
    assert len(untrained(tmp_path, table_schema(town)).predict(file)) == 6
    oslo, new_york = caplog.messages
    assert "row 3" in oslo and "means 'oslo'" in oslo and "means 'new york'" in new_york


def test_a_row_without_any_value_is_predicted_with_a_warning(tmp_path, caplog):
    features = Feature(name="age", kind="number"), Feature(name="town", kind="category", categories=("oslo",))
    (file := tmp_path / "new.csv").write_text("age,town\n3,oslo\n--,----\n?,oslo\n")
    assert len(untrained(tmp_path, table_schema(*features)).predict(file)) == 3
    (warning,) = caplog.messages
    assert "row 3: it has no value in any column" in warning
