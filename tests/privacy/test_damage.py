"""Damage to a private run never leads to more being spent than is reported."""

import os
import shutil

import pytest

import alphatune
from alphatune.records import files
from tests.markets import outcome
from tests.privacy.private_markets import market
from tests.records.stopping import flip_a_bit, stop_at

TOTAL = "spends the privacy budget again, for a total of up to ε = 16 at δ = 2e-05"
FOR_NOTHING = "To spend no more privacy in a new directory, first copy the folder `members` into it"


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """One run, as it stood after the appraisal, a round before the end of tuning, and once it had settled."""
    folder = tmp_path_factory.mktemp("stages")
    alphatune.appraise(market(), folder / "appraised")
    stop_at(market(), shutil.copytree(folder / "appraised", folder / "tuning"), "tune", 2)
    alphatune.run(market(), shutil.copytree(folder / "tuning", folder / "settled"))
    return folder


def logs(run):
    return [path.read_bytes() for path in sorted(run.glob("members/*/privacy/spent.jsonl"))]


def refusal(run, *, action=alphatune.run, keys=None):
    with pytest.raises(alphatune.AlphatuneError) as refused:
        action(market(keys), run)
    return str(refused.value)


@pytest.mark.parametrize(
    ("stage", "name", "damage"),
    [
        ("settled", files.MODEL, os.unlink),
        ("appraised", files.FEDAVG, flip_a_bit),
        ("tuning", files.CHECKPOINT, flip_a_bit),
        ("settled", files.LEDGER, lambda path: path.write_bytes(b"")),
        ("settled", files.LEDGER, lambda path: flip_a_bit(path, 0)),
        ("tuning", files.LEDGER, lambda path: flip_a_bit(path, path.stat().st_size // 2)),
    ],
)
def test_advice_after_damage_names_the_way_that_spends_nothing_and_what_any_other_spends(
    stage, name, damage, stages, tmp_path
):
    damage((run := shutil.copytree(stages / stage, tmp_path / "run")) / name)
    said = refusal(run)
    assert said.count(FOR_NOTHING) == said.count(TOTAL) == 1
    assert "--appraisal" not in said and logs(run) == logs(stages / stage)


@pytest.mark.parametrize("stage", ["tuning", "settled"])
def test_that_way_makes_the_same_models_and_payments_and_spends_nothing_more(stage, stages, tmp_path):
    shutil.copytree(stages / stage / "members", tmp_path / "members")
    alphatune.run(market(), tmp_path)
    assert outcome(tmp_path)[1:] == outcome(stages / "settled")[1:] and logs(tmp_path) == logs(
        stages / "settled"
    )
    again, first = alphatune.load(tmp_path), alphatune.load(stages / "settled")
    assert (again.payments, again.privacy, again.scores) == (first.payments, first.privacy, first.scores)


def test_other_bids_cannot_be_tried_that_way(stages, tmp_path):
    shutil.copytree(stages / "settled" / "members", tmp_path / "members")
    assert "has spent its privacy budget" in refusal(
        tmp_path, keys={"members.a.bid": "0", "members.b.bid": "100"}
    )
    assert logs(tmp_path) == logs(stages / "settled")


def test_a_prediction_from_a_lost_model_gets_the_same_advice(stages, tmp_path):
    ((run := shutil.copytree(stages / "settled", tmp_path / "run")) / files.MODEL).unlink()
    with pytest.raises(alphatune.InputError, match=f"{FOR_NOTHING}.*{TOTAL}"):
        alphatune.load_model(run)


def test_advice_to_start_afresh_under_other_terms_gives_the_total_and_a_first_run_gets_none(stages, tmp_path):
    assert TOTAL in refusal(shutil.copytree(stages / "appraised", tmp_path / "run"), keys={"seed": 1})
    assert "budget again" not in refusal(tmp_path / "first", keys={"task.ranges.z": [0, 1]})


@pytest.mark.parametrize(
    ("stage", "action"),
    [("appraised", alphatune.appraise), ("appraised", alphatune.run), ("settled", alphatune.run)],
)
def test_an_emptied_log_is_refused_and_nothing_is_recorded(stage, action, stages, tmp_path):
    run = shutil.copytree(stages / stage, tmp_path / "run")
    (run / "members/a/privacy/spent.jsonl").write_bytes(b"")
    assert "a cannot tell what it has spent" in refusal(run, action=action)
    assert (run / files.LEDGER).read_bytes() == (stages / stage / files.LEDGER).read_bytes()


@pytest.mark.parametrize(("stage", "older"), [("tuning", "appraised"), ("settled", "tuning")])
def test_an_older_copy_of_a_whole_account_is_refused_by_the_ledgers_count(stage, older, stages, tmp_path):
    run = shutil.copytree(stages / stage, tmp_path / "run")
    shutil.copytree(stages / older / "members/b/privacy", run / "members/b/privacy", dirs_exist_ok=True)
    held, given = (logs(stages / name)[1].count(b"\n") for name in (older, stage))
    assert f"holds {held} of the {given} answers given" in refusal(run)


@pytest.mark.skipif(os.name != "posix", reason="only POSIX has these permissions")
def test_only_its_owner_can_read_any_file_of_an_account(stages):
    found = [*(stages / "settled").glob("members/a/privacy/*")]
    assert len(found) > 4 and not [path for path in found if path.stat().st_mode & 0o077]
