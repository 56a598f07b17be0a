"""What a later release wrote is not called damaged: the message says to upgrade."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch

import alphatune
from alphatune.learners.network.model_file import open_model
from alphatune.protocol import codec
from alphatune.records.store import Checkpoint
from tests.markets import command, pair

LATER = 99


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "stored")


def says_to_upgrade(action, *args):
    with pytest.raises(alphatune.AlphatuneError) as refusal:
        action(*args)
    said = str(refusal.value)
    return "upgrade alphatune" in said and str(LATER) in said and "damaged" not in said and "\n" not in said


def from_the_future(text, key="format"):
    """A later format has a field that this release does not know, too."""
    return json.dumps({"novelty": True} | json.loads(text) | {key: LATER})


@pytest.mark.parametrize("name", ["ledger.jsonl", "openings.jsonl", "sent.jsonl"])
def test_a_later_line(name, stored):
    path = stored / "signed/members/a" / name
    *earlier, last = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*earlier, from_the_future(last, "version"), "\n"]))
    assert says_to_upgrade(alphatune.verify, path.parent)


def test_a_ledger_of_this_format_with_terms_of_a_later_one(copy_of):
    path = copy_of("finished") / "ledger.jsonl"
    line = json.loads(path.read_text().splitlines()[0])
    body = json.loads(line["body"])
    body["terms"]["format"] = LATER
    path.write_text(json.dumps(line | {"body": json.dumps(body)}) + "\n")
    assert says_to_upgrade(alphatune.load, path.parent)


@pytest.mark.parametrize("name", ["result.json", "pinned.json"])
def test_a_later_file_of_a_settled_run(name, stored):
    path = stored / "signed/members/a" / name
    path.write_text(from_the_future(path.read_text()))
    assert says_to_upgrade(alphatune.verify, path.parent)


def test_a_later_checkpoint_is_left_as_it_is(copy_of):
    path = copy_of("appraise") / "checkpoint.safetensors"
    path.write_bytes(content := codec.pack(Checkpoint().model_copy(update={"format": LATER})))
    assert says_to_upgrade(alphatune.run, pair(), path.parent) and path.read_bytes() == content


def test_a_later_record_of_the_bids(copy_of):
    ((run := copy_of("appraise")) / ".intent.json").write_text(from_the_future("{}"))
    assert says_to_upgrade(alphatune.run, pair(), run)


def test_a_later_model_file(stored):
    path = stored / "recommended/model.safetensors"
    with safetensors.safe_open(path, "pt") as file:
        card = from_the_future(file.metadata()["alphatune"])
    safetensors.torch.save_file(safetensors.torch.load(path.read_bytes()), path, {"alphatune": card})
    assert says_to_upgrade(open_model, path, None)


def test_a_later_market_file(stored, capsys):
    path = stored / "market.toml"
    path.write_text(f"format = {LATER}\nnovelty = true\n{path.read_text()}")
    assert says_to_upgrade(alphatune.Market.from_toml, path)
    assert command(capsys, "check", path)[0] == 2


def test_a_later_pinned_schema(stored):
    path = stored / "recommended/schema.json"
    path.write_text(from_the_future(path.read_text()))
    assert says_to_upgrade(alphatune.Market.from_toml, stored / "market.toml", {"task.schema": str(path)})
