"""`format-1` was written by a released version. Never regenerate it: later versions must open it as it is."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

import alphatune

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture(params=["recommended", "paper"])
def stored(request, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    return tmp_path / request.param


def test_a_stored_run_verifies_whole_and_loads_with_every_field(stored):
    written = json.loads((stored / "result.json").read_text())
    verification = alphatune.verify(stored)
    assert (verification.ledger_hash, verification.unchecked) == (written["ledger_hash"], ())
    result = alphatune.load(stored)
    assert result.model_dump(mode="json", include=set(written)) == written
    assert result.payments["a"] > Decimal(0) == sum(result.payments.values())


@pytest.mark.parametrize("model", ["delivered", "fedavg"])
def test_a_stored_model_predicts_what_it_did(stored, model):
    predicted = alphatune.load(stored).predict(stored.parent / "a.csv", model)
    expected = pd.read_csv(stored.parent / f"predictions-{stored.name}-{model}.csv")
    pd.testing.assert_frame_equal(predicted, expected, check_dtype=False, atol=1e-5)


def test_a_stored_market_file_means_the_terms_that_its_run_recorded(stored):
    market = alphatune.Market.from_toml(stored.parent / "market.toml", {"preset": stored.name})
    assert market.terms == alphatune.load(stored)._books.terms
