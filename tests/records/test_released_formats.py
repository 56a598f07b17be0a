"""`format-1` was written by a released version. Never regenerate it: later versions must open it as it is."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

import alphatune
from tests.release import released_source, run_released

FORMAT_1 = Path(__file__).parent / "format-1"
UNFINISHED = json.loads((FORMAT_1 / "unfinished.json").read_text())
"""For each unfinished run: its keys, and the payments, cost and model that the release finished it with."""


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
    assert market.terms == alphatune.load(stored)._state.terms


@pytest.mark.parametrize("party", ["signed", "signed/members/a", "signed/members/b", "signed/members/c"])
def test_a_signed_run_and_each_members_directory_verify_and_predict(party):
    written = json.loads((FORMAT_1 / party / "result.json").read_text())
    verification = alphatune.verify(FORMAT_1 / party)
    assert verification.ledger_hash == written["ledger_hash"]
    assert any("signatures" in subject for subject in verification.checked)
    assert any("in the log" in subject for subject in verification.checked) == ("members" in party)
    result = alphatune.load(FORMAT_1 / party)
    assert result.model_dump(mode="json", include=set(written)) == written
    expected = pd.read_csv(FORMAT_1 / "predictions-recommended-delivered.csv")
    pd.testing.assert_frame_equal(result.predict(FORMAT_1 / "a.csv"), expected, check_dtype=False, atol=1e-5)


@pytest.fixture(scope="module")
def finished_by_the_release(tmp_path_factory):
    """The fixtures were made on one processor, so only the release itself can give this one's exact bits."""
    folder = shutil.copytree(FORMAT_1, tmp_path_factory.mktemp("released") / "runs")
    program = """
import json, sys, pathlib
folder = pathlib.Path(sys.argv[1])
for name, case in json.loads((folder / "unfinished.json").read_text()).items():
    alphatune.run(alphatune.Market.from_toml(folder / "market.toml", case["keys"]), folder / name, workers=1)
"""
    run_released(released_source(folder.parent), program, folder)
    return folder


def finish(name, folder):
    shutil.copytree(FORMAT_1, folder, dirs_exist_ok=True)
    market = alphatune.Market.from_toml(folder / "market.toml", UNFINISHED[name]["keys"])
    return alphatune.run(market, folder / name, workers=1)


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_ends_in_its_own_format_with_the_released_payments_and_model(name, tmp_path):
    result, expected = finish(name, tmp_path), UNFINISHED[name]
    ledger = (result.directory / "ledger.jsonl").read_bytes()
    assert ledger.startswith((FORMAT_1 / name / "ledger.jsonl").read_bytes())
    assert {json.loads(line)["version"] for line in ledger.splitlines()} == {result.format} == {1}
    # Only the pages that the release drew cannot be drawn again.
    old_pages = sorted(f"previews/{page.name}" for page in (FORMAT_1 / name).glob("previews/*"))
    assert [said.split(",")[0] for said in alphatune.verify(result.directory).unchecked] == old_pages
    for member, payment in expected["payments"].items():
        assert abs(result.payments[member] - Decimal(payment)) <= Decimal("0.01")
    for key, tensor in result.model().state_dict().items():
        assert tensor.flatten().tolist() == pytest.approx(expected["model"][key], abs=1e-4)
    assert result.cost["solo"] == expected["cost"]["solo"]


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_ends_bit_for_bit_as_the_release_ends_it(name, finished_by_the_release, tmp_path):
    ours, theirs = finish(name, tmp_path).directory, finished_by_the_release / name
    for file in ("model.safetensors", "fedavg.safetensors", "payments.csv"):
        assert (ours / file).read_bytes() == (theirs / file).read_bytes()
    results = [json.loads((run / "result.json").read_text()) | {"ledger_hash": ""} for run in (ours, theirs)]
    assert results[0] == results[1]


def test_a_stored_appraisal_serves_a_new_run(tmp_path):
    market = alphatune.Market.from_toml(FORMAT_1 / "market.toml")
    result = alphatune.run(market, tmp_path, appraisal=FORMAT_1 / "appraisal")
    assert {name: str(amount) for name, amount in result.payments.items()} == UNFINISHED["appraisal"][
        "payments"
    ]
    assert not alphatune.verify(tmp_path).unchecked


def give_it_all_to_the_last(offers):
    n = len(offers.members)
    payments = [*offers.bids[:-1], offers.bids[-1] - sum(offers.bids)]
    return alphatune.Settlement(payments, [1 / n] * n)


def test_a_stored_appraisal_serves_a_market_that_needs_format_2(tmp_path):
    market = alphatune.Market.from_toml(FORMAT_1 / "market.toml", {"rules.payment": give_it_all_to_the_last})
    result = alphatune.run(market, tmp_path, appraisal=FORMAT_1 / "appraisal")
    appraisal = (FORMAT_1 / "appraisal" / "ledger.jsonl").read_bytes()
    ledger = (tmp_path / "ledger.jsonl").read_bytes()
    later = [json.loads(line) for line in ledger.removeprefix(appraisal).splitlines()]
    assert later[0]["kind"] == "bidding" and "cleared" in {line["kind"] for line in later}
    assert {line["version"] for line in later} == {result.format} == {2}
    assert result.payments["c"] == -result.bids["a"] - result.bids["b"] < 0
    assert not alphatune.verify(tmp_path, give_it_all_to_the_last).unchecked
