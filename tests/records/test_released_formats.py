"""`format-1` and `format-2` were written by released versions. Never regenerate them."""

import json
import shutil
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune.records.files import sha256
from alphatune.records.released import rules, settlement
from tests.markets import command
from tests.records.stopping import flip_a_bit

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format-{version}" for version in (1, 2))
SIGNED = [FORMAT_1 / "signed", FORMAT_2 / "signed"]
FINISHED = [path.parent for folder in (FORMAT_1, FORMAT_2) for path in sorted(folder.rglob("result.json"))]
UNFINISHED = [
    path.parent
    for folder in (FORMAT_1, FORMAT_2)
    for path in sorted(folder.rglob("ledger.jsonl"))
    if path.parent not in FINISHED
]
PREDICTIONS = json.loads((FORMAT_2 / "predictions.json").read_text())
RELEASES = {FORMAT_1: "0.1.0", FORMAT_2: "0.2.0"}


def named(folder):
    return folder.relative_to(FORMAT_1.parent).as_posix()


def release_of(folder):
    return next(release for home, release in RELEASES.items() if folder.is_relative_to(home))


def ends_in_softmax(input_shape, outputs):
    from torch import nn

    return nn.Sequential(nn.Linear(input_shape[0], outputs), nn.Softmax(dim=1))


def stored_model(name):
    if name.startswith("models/"):
        factory = ends_in_softmax if "softmax" in name else None
        return alphatune.load_model(FORMAT_2 / f"{name}.safetensors", factory=factory)
    run, _, which = name.rpartition("-")
    return alphatune.load_model(FORMAT_2 / run.replace("signed", "signed/members/a"), which, member="a")


def test_the_fixtures_cover_both_formats():
    assert (len(FINISHED), len(UNFINISHED), len(PREDICTIONS)) == (19, 10, 43)


@pytest.mark.parametrize("folder", FINISHED, ids=named)
def test_a_stored_run_verifies_and_loads_with_every_field(folder):
    written = json.loads((folder / "result.json").read_text())
    verification = alphatune.verify(folder)
    assert verification.ledger_hash == written["ledger_hash"]
    assert "result.json" in verification.checked
    assert ("payments.csv" in verification.checked) == (folder.name != "trial")
    result = alphatune.load(folder)
    assert result.model_dump(mode="json", include=set(written)) == written
    assert sum(result.payments.values()) == Decimal(0) < max(result.payments.values())
    assert list(result.to_frame()["payment"]) == list(result.payments.values())
    assert all(name in result._repr_html_() for name in result.members)


@pytest.mark.parametrize("name", ["recommended", "paper"])
def test_nothing_in_a_whole_run_of_format_1_is_left_unchecked(name):
    assert alphatune.verify(FORMAT_1 / name).unchecked == ()


def test_only_the_pages_of_a_whole_run_of_format_2_are_left_unchecked():
    (page,) = alphatune.verify(FORMAT_2 / "free").unchecked
    assert page.startswith("statements/a.html, a page of an earlier release")


@pytest.mark.parametrize("run", SIGNED, ids=named)
def test_signatures_and_a_members_log_are_checked(run):
    for folder in (run, run / "members" / "a"):
        checked = alphatune.verify(folder).checked
        assert any("signatures" in subject for subject in checked)
        assert any("in the log" in subject for subject in checked) == (folder != run)


def test_stored_runs_call_no_live_rule_flag_or_phase():
    source, called = Path(alphatune.__file__).parent, set()
    names = ("bodies", "clearing", "flags", "payments", "phases", "summary")
    live = [source / "mechanism/rules", source / "mechanism/cheating.py", source / "methods"]
    live += [source / f"records/{name}.py" for name in names]
    sys.setprofile(lambda frame, event, _: event == "call" and called.add(frame.f_code))
    try:
        for folder in (
            FORMAT_1 / "recommended",
            *(FORMAT_2 / name for name in ("asks", "paper", "private", "signed")),
        ):
            alphatune.verify(folder)
            alphatune.load(folder)
        alphatune.load(FORMAT_2 / "appraisal")
    finally:
        sys.setprofile(None)
    used = {
        (Path(code.co_filename).stem, code.co_name)
        for code in called
        if any(map(Path(code.co_filename).is_relative_to, live))
    }
    # The latest format's reader is made before the first line gives another, `require` only raises, and the
    # lambda writes an amount as text.
    assert used == {("bodies", "__init__"), ("bodies", "require"), ("summary", "<lambda>")}


def test_a_custom_rule_of_a_stored_run_is_asked_only_about_those_who_stayed():
    def to_the_last(offers):
        return alphatune.Settlement([offers.bids[0], -offers.bids[0]], [0.5, 0.5])

    benefit = [[0.1] * 3] * 3
    offers = settlement.Offers("abc", [7, 0, 0], [0] * 3, 1, benefit, benefit, {}, withdrawn=frozenset({1}))
    assert rules.settle("mine:rule", offers, to_the_last).payments == [7, 0, -7]
    with pytest.raises(alphatune.RunError, match="one payment, influence and row"):
        rules.settle("mine:rule", replace(offers, withdrawn=frozenset()), to_the_last)


def rewrite(folder, kind, change):
    """Change the body of the first line of a kind, and mend the chain, as a forger would."""
    lines = [json.loads(line) for line in (folder / "ledger.jsonl").read_text().splitlines()]
    line = next(line for line in lines if line["kind"] == kind)
    line["body"] = change(line["body"])
    text, previous = "", lines[0]["previous"]
    for line in lines:
        raw = json.dumps(line | {"previous": previous}, separators=(",", ":"))
        text, previous = f"{text}{raw}\n", sha256(raw.encode())
    (folder / "ledger.jsonl").write_text(text)


@pytest.mark.parametrize(
    ("run", "kind", "old", "new", "complaint"),
    [
        (FORMAT_2 / "asks", "cleared", "40.00", "41.00", "the rule gives"),
        (FORMAT_2 / "asks", "settled", "37.58", "37.59", "the rule gives"),
        (FORMAT_2 / "asks", "bid", "100.00", "90.00", "differs from its commitment"),
        (FORMAT_2 / "asks", "bidding", '"seed":0', '"seed":1', "the appraisal has"),
        (FORMAT_1 / "recommended", "settled", '"a":"', '"a":"1', "the rule gives"),
        (FORMAT_1 / "recommended", "opened", '"impartial"', '"earned"', "format 1 cannot hold"),
    ],
)
def test_a_forged_stored_ledger_is_refused(tmp_path, run, kind, old, new, complaint):
    folder = shutil.copytree(run, tmp_path / "run")
    rewrite(folder, kind, lambda body: body.replace(old, new, 1))
    with pytest.raises(alphatune.VerificationError, match=complaint):
        alphatune.verify(folder)


@pytest.mark.parametrize("name", ["result.json", "payments.csv", "netted.csv", "transfers.csv"])
def test_an_edited_file_of_a_stored_run_is_refused(tmp_path, name):
    folder = shutil.copytree(FORMAT_2 / "asks", tmp_path / "run")
    (folder / name).write_text((folder / name).read_text().replace("37.58", "1.00").replace("2.42", "1.00"))
    with pytest.raises(alphatune.VerificationError, match=name):
        alphatune.verify(folder)


def test_a_stored_run_whose_last_lines_were_dropped_is_not_taken_for_an_unfinished_one(tmp_path):
    folder = shutil.copytree(FORMAT_2 / "asks", tmp_path / "run")
    lines = (folder / "ledger.jsonl").read_text().splitlines(True)
    (folder / "ledger.jsonl").write_text("".join(lines[:-1]))
    with pytest.raises(alphatune.VerificationError, match="no settlement"):
        alphatune.verify(folder)


@pytest.mark.parametrize("model", ["delivered", "fedavg"])
@pytest.mark.parametrize("run", ["recommended", "paper"])
def test_a_model_of_format_1_predicts_what_it_did(run, model):
    predicted = alphatune.load(FORMAT_1 / run).predict(FORMAT_1 / "a.csv", model)
    expected = pd.read_csv(FORMAT_1 / f"predictions-{run}-{model}.csv")
    pd.testing.assert_frame_equal(predicted, expected, check_dtype=False, atol=1e-5)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_model_of_format_2_predicts_the_same_values_of_the_same_types(name):
    predicted = stored_model(name).predict(FORMAT_2 / ("pictures.npz" if "images" in name else "new.csv"))
    pd.testing.assert_frame_equal(predicted, pd.DataFrame(PREDICTIONS[name]), atol=1e-5)


@pytest.mark.parametrize("name", ["free-personal", "models/softmax-edition-1"])
def test_a_stored_model_exports_the_same_values(name, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    stored_model(name).export(tmp_path / "model.onnx")
    session, rows = onnxruntime.InferenceSession(tmp_path / "model.onnx"), pd.read_csv(FORMAT_2 / "new.csv")
    feed = {
        i.name: rows[i.name].to_numpy(float if "double" in i.type else object) for i in session.get_inputs()
    }
    prediction, probability = session.run(["prediction", "probability_1"], feed)
    assert prediction.tolist() == PREDICTIONS[name]["prediction"]
    np.testing.assert_allclose(probability, PREDICTIONS[name]["probability_1"], atol=1e-5)


def test_damage_to_a_stored_model_file_is_seen_by_its_checksum(tmp_path):
    flip_a_bit(copy := Path(shutil.copy(FORMAT_2 / "free" / "model.safetensors", tmp_path)))
    with pytest.raises(alphatune.InputError, match="does not match its checksum"):
        alphatune.load_model(copy).predict(FORMAT_2 / "new.csv")


@pytest.mark.parametrize(
    ("market", "start"),
    [
        (FORMAT_1 / "market.toml", "recommended"),
        (FORMAT_2 / "continued.toml", "free"),
        (FORMAT_2 / "continued.toml", "free/model.safetensors"),
    ],
)
def test_a_stored_model_serves_as_the_start_of_a_new_market(market, start, tmp_path):
    result = alphatune.run(
        alphatune.Market.from_toml(market, {"task.start_from": start, "rounds": 2, "personal.trees": False}),
        tmp_path,
    )
    assert (result.format, alphatune.verify(tmp_path).unchecked) == (3, ())
    earlier = market.parent / start
    earlier = earlier / "model.safetensors" if earlier.is_dir() else earlier
    assert (tmp_path / "start.safetensors").read_bytes() == earlier.read_bytes()


def as_released(task):
    """A start now also names the earlier seed, fingerprints and row counts, by which old rows are known."""
    start = task.start and task.start.model_copy(update={"seed": None, "fingerprints": {}, "rows": {}})
    return task.model_copy(update={"start": start})


def test_a_stored_description_of_a_start_means_the_same_as_its_run():
    starts = [
        alphatune.Market.from_toml(FORMAT_2 / "continued.toml", {"task.start_from": source}).terms.task
        for source in ("start.json", "free")
    ]
    assert starts[0] == as_released(starts[1])


@pytest.mark.parametrize("file", [FORMAT_1 / "market.toml", FORMAT_2 / "edition-1.toml"], ids=named)
def test_a_market_file_of_edition_1_runs_on_the_defaults_of_today(file, tmp_path):
    market = alphatune.Market.from_toml(file, {"rounds": 2, "personal.trees": False})
    assert (market.terms.rules.payment, market.terms.appraisal.method) == ("earned", "in-run")
    result = alphatune.run(market, tmp_path)
    assert 0 < result.payments["a"] < result.bids["a"] and "personal" in result.scores["a"]


@pytest.mark.parametrize("name", ["free", "asks", "private", "survival", "text", "paper", "continued"])
def test_a_market_file_of_edition_2_means_the_terms_that_its_run_recorded(name):
    recorded = alphatune.load(FORMAT_2 / name)._state.terms
    # The defaults now keep the pilots' answers, and suit the ramps and the batches to the table.
    as_then = {"audit.keep": recorded.audit.keep, "task.ramps": recorded.task.ramps}
    as_then["training.batch_size"] = list(recorded.training.batch_size)
    terms = alphatune.Market.from_toml(FORMAT_2 / f"{name}.toml", as_then).terms
    assert terms.model_copy(update={"task": as_released(terms.task)}) == recorded


@pytest.mark.parametrize("folder", UNFINISHED, ids=named)
def test_an_unfinished_run_verifies_as_far_as_it_goes_and_names_the_release_that_finishes_it(folder):
    verification = alphatune.verify(folder)
    assert set(verification.payments.values()) == {0}
    assert any(f"alphatune {release_of(folder)} can finish it" in said for said in verification.unchecked)
    if (folder / "ledger.jsonl").read_text().count('"kind":"appraised"'):
        preview = alphatune.load(folder)
        assert np.shape(preview.benefit) == (3, 3) and preview.cost["appraisal"] > 0
    else:
        with pytest.raises(alphatune.InputError, match=f"Finish it with alphatune {release_of(folder)}"):
            alphatune.load(folder)


@pytest.mark.parametrize(
    ("home", "market", "run"),
    [
        (FORMAT_1, "market.toml", "killed-in-steering"),
        (FORMAT_2, "free.toml", "killed-in-tuning"),
        (FORMAT_2, "asks.toml", "appraisal"),
    ],
)
def test_an_unfinished_run_is_neither_continued_nor_reused_nor_changed(home, market, run, tmp_path, capsys):
    folder = shutil.copytree(home / run, tmp_path / "old")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for options in (("--out", folder), ("--out", tmp_path / "new", "--appraisal", folder)):
        status, _, said = command(capsys, "run", home / market, *options)
        assert status == 2 and f"Finish it with alphatune {RELEASES[home]}" in said
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_audit_of_a_stored_run_names_the_release_that_can_replay_it(capsys):
    with pytest.raises(alphatune.InputError, match=r"Audit it with alphatune 0\.2\.0"):
        alphatune.audit(FORMAT_2 / "asks", FORMAT_2 / "asks.toml")
    with pytest.raises(alphatune.InputError, match="No release can audit it"):
        alphatune.audit(FORMAT_1 / "recommended", FORMAT_1 / "market.toml")
    status, _, said = command(capsys, "finding", FORMAT_2 / "asks", FORMAT_2 / "finding.json")
    assert status == 2 and "alphatune 0.2.0" in said
