"""Predictions come back as the labels were written."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune import cli
from tests.markets import blobs, market


def table(seed, labels):
    inputs, classes = blobs(seed, 90, classes=(0, 1))
    return pd.DataFrame(inputs.numpy(), columns=list("pqrs")).assign(label=np.array(labels)[classes])


def run(labels, edition, folder):
    members = {name: {"data": table(seed, labels), "bid": "10"} for seed, name in enumerate("ab")}
    return alphatune.run(
        market({"edition": edition, "rounds": 3, "personal.enabled": False}, members), folder
    )


@pytest.mark.parametrize("labels", [(-1, 1), (0.5, 2.0), (False, True), ("3", "three")], ids=str)
def test_in_edition_2_predictions_have_the_labels_type(labels, tmp_path):
    rows = table(9, labels)
    predicted = run(labels, 2, tmp_path).predict(rows)["prediction"]
    assert predicted.dtype == rows["label"].dtype and (predicted == rows["label"]).mean() > 0.8


def test_in_edition_1_predictions_stay_text(tmp_path):
    assert set(run((0, 1), 1, tmp_path).predict(table(9, (0, 1)))["prediction"]) == {"0", "1"}


def test_predict_writes_utf_8_under_any_locale(tmp_path, monkeypatch):
    labels, redirected = ("悪性", "良性"), io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    run(labels, 1, tmp_path / "run")
    table(9, labels).to_csv(tmp_path / "new.csv", index=False)
    monkeypatch.setattr(sys, "stdout", redirected)
    with pytest.raises(SystemExit, match="0"):
        cli.main(["predict", str(tmp_path / "run"), str(tmp_path / "new.csv")])
    redirected.seek(0)
    assert set(pd.read_csv(redirected.buffer, encoding="utf-8")["prediction"]) == set(labels)
