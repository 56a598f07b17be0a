"""A member's directory holds the operator's ledger to what the member sent."""

import json
import shutil
from pathlib import Path

import pytest

import alphatune
from alphatune.records.files import sha256


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1/signed/members/a", tmp_path / "a")


def end_without(home, is_dropped):
    """The operator drops a line, closes that round, and voids the market before any signature can tell."""
    ledger = [json.loads(raw) for raw in (home / "ledger.jsonl").read_bytes().splitlines()]
    end = next(line["number"] for line in ledger if line["kind"] == "tuning-round")
    void = ledger[0] | {"kind": "voided", "round": 2, "body": '{"reason":"none"}'}
    previous, written = "0" * 64, []
    for number, line in enumerate([*(line for line in ledger[:end] if not is_dropped(line)), void], start=1):
        written.append(json.dumps(line | {"number": number, "previous": previous}, separators=(",", ":")))
        previous = sha256(written[-1].encode())
    (home / "ledger.jsonl").write_text("".join(f"{text}\n" for text in written))
    log = map(json.loads, (home / "sent.jsonl").read_text().splitlines())
    anchors = {sha256(text.encode()) for text in written} | {"0" * 64}
    (home / "sent.jsonl").write_text("".join(f"{json.dumps(s)}\n" for s in log if s["anchor"] in anchors))
    for name in ("openings.jsonl", "result.json", "payments.csv", "transfers.csv"):
        (home / name).unlink()


def test_an_operator_that_drops_a_signed_report_is_caught_by_the_members_log(home):
    end_without(home, lambda line: (line["kind"], line["author"]) == ("score", "a"))
    with pytest.raises(
        alphatune.VerificationError, match=r'lacks the answer to "train" that a signed in round 1'
    ):
        alphatune.verify(home)
    (home / "sent.jsonl").unlink()
    assert "that the market is void, so nobody pays" in alphatune.verify(home).checked


def test_the_same_ledger_with_nothing_dropped_passes(home):
    end_without(home, lambda line: False)
    assert any("in the log of a" in subject for subject in alphatune.verify(home).checked)


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_text("")], ids=["removed", "emptied"]
)
def test_a_log_that_is_lost_is_listed_as_not_checked(damage, home):
    damage(home / "sent.jsonl")
    verification = alphatune.verify(home)
    assert not any("in the log" in subject for subject in verification.checked)
    assert any("in the log" in gap and "sent.jsonl" in gap for gap in verification.unchecked)
