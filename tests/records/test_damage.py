"""Money never rests on a damaged file: it is made again, or the run stops and gives a way out that works."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.coordinator import loop
from alphatune.protocol import codec
from alphatune.records import files
from alphatune.records.store import Checkpoint, open_store
from benchmarks import cheats
from tests.markets import command, outcome, pair
from tests.records.stopping import flip_a_bit

MARKET = pair()
DAMAGE = {
    "flipped": flip_a_bit,
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:40]),
    "emptied": lambda path: path.write_bytes(b""),
    "removed": Path.unlink,
}
any_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


@given(data=st.data())
def test_no_flipped_bit_of_a_checkpoint_changes_what_is_read_from_it(runs, data):
    original, path = runs / "tune" / files.CHECKPOINT, runs / "flipped.safetensors"
    shutil.copy(original, path)
    flip_a_bit(path, data.draw(st.integers(0, path.stat().st_size - 1)), data.draw(st.integers(0, 7)))
    try:
        found = Checkpoint.read(path)
    except alphatune.VerificationError as error:  # The bit was in the number of its format.
        assert "upgrade" in str(error)
    else:
        assert found is None or codec.digest(found) == codec.digest(Checkpoint.read(original))


@any_damage
@pytest.mark.parametrize("phase", ["appraise", "tune"])
def test_a_damaged_checkpoint_is_refused_and_nothing_is_written(damage, phase, copy_of):
    run = copy_of(phase)
    damage(run / files.CHECKPOINT)
    before = (run / files.LEDGER).read_bytes()
    with pytest.raises(
        alphatune.VerificationError, match=r"checkpoint.* is (damaged|missing).*new dir"
    ) as stop:
        alphatune.run(MARKET, run)
    assert ("--appraisal" in str(stop.value)) == (phase == "tune")
    assert (run / files.LEDGER).read_bytes() == before


def test_the_way_out_of_a_damaged_checkpoint_ends_as_the_unbroken_run(runs, copy_of, tmp_path):
    flip_a_bit((run := copy_of("tune")) / files.CHECKPOINT)
    alphatune.run(MARKET, tmp_path / "new", appraisal=run)
    assert outcome(tmp_path / "new") == outcome(runs / "finished")


def test_a_finished_run_does_not_need_its_checkpoint(runs, copy_of):
    flip_a_bit((run := copy_of("finished")) / files.CHECKPOINT)
    assert alphatune.run(MARKET, run) == alphatune.load(runs / "finished")


def test_a_market_can_be_voided_with_a_damaged_checkpoint_and_then_predicts_nothing(copy_of, capsys):
    flip_a_bit((run := copy_of("tune")) / files.CHECKPOINT)
    with open_store(run) as store:
        loop.void(store, "the disk failed")
    verification = alphatune.verify(run)
    assert not any(verification.payments.values()) and not verification.unchecked
    status, _, said = command(capsys, "predict", run, run / "rows.csv")
    assert status == 2 and "is void" in said and "the disk failed" in said and "continues" not in said


def test_a_checkpoint_from_an_earlier_round_is_refused(runs, copy_of):
    shutil.copy(runs / "appraise" / files.CHECKPOINT, run := copy_of("tune"))
    with pytest.raises(alphatune.VerificationError, match=r"older copy.*new directory"):
        alphatune.run(MARKET, run)


@any_damage
def test_a_damaged_solo_model_is_made_again(damage, runs, copy_of):
    (solo,) = (run := copy_of("tune")).glob("members/b/solo-*")
    whole = solo.read_bytes()
    damage(solo)
    assert alphatune.run(MARKET, run).scores == alphatune.load(runs / "finished").scores
    assert solo.read_bytes() == whole


@pytest.mark.parametrize("damage", ["truncated", "emptied"])
def test_so_is_one_whose_checksum_a_power_cut_took(damage, runs, copy_of):
    (solo,) = (run := copy_of("tune")).glob("members/b/solo-*")
    solo.with_name(f".{solo.name}.sha256").unlink()
    DAMAGE[damage](solo)
    assert alphatune.run(MARKET, run).scores == alphatune.load(runs / "finished").scores


def test_a_damaged_solo_model_is_not_carried_into_a_run_that_reuses_the_appraisal(runs, copy_of, tmp_path):
    flip_a_bit(*(source := copy_of("finished")).glob("members/b/solo-*"))
    assert alphatune.run(MARKET, tmp_path / "new", appraisal=source).scores == alphatune.load(source).scores


def altering_the_sealed_bid(folder, kind):
    """Changes a's 100.00 to 900.00 on its disk and stops the run, once a has answered a kind of request."""

    def ask(inner, tasks):
        yield from inner.ask(tasks[: -1 if tasks[0].request.kind == kind else None])
        if tasks[0].request.kind == kind:
            (path,) = folder.glob("members/a/bid-*")
            path.write_text(path.read_text().replace("100.00", "900.00"))
            raise KeyboardInterrupt

    return cheats.wrapping(ask)


def test_a_sealed_bid_that_is_damaged_before_the_commitments_is_sealed_again(runs, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        cheats.run(MARKET, tmp_path, altering_the_sealed_bid(tmp_path, "commit"), appraisal=runs / "tune")
    assert alphatune.run(MARKET, tmp_path).bids["a"] == 100


def test_a_sealed_bid_that_is_damaged_after_them_is_named(runs, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        cheats.run(MARKET, tmp_path, altering_the_sealed_bid(tmp_path, "reveal"), appraisal=runs / "tune")
    with pytest.raises(alphatune.RunError, match=r"a cannot open its bid, since .*bid-.*new directory"):
        alphatune.run(MARKET, tmp_path)


@pytest.mark.parametrize(
    ("stage", "name", "remake"),
    [("tune", files.FEDAVG, alphatune.appraise), ("finished", files.MODEL, alphatune.run)],
)
def test_a_lost_shared_model_is_reported_at_once_and_can_be_made_again_as_advised(
    stage, name, remake, runs, copy_of, tmp_path
):
    before = ((run := copy_of(stage)) / files.LEDGER).read_bytes()
    for damage in (flip_a_bit, Path.unlink):
        damage(run / name)
        with pytest.raises(alphatune.VerificationError, match=rf"{name} is .*`alphatune {remake.__name__}`"):
            alphatune.run(MARKET, run)
    assert (run / files.LEDGER).read_bytes() == before
    shutil.copy(remake(MARKET, tmp_path / "again").directory / name, run)
    alphatune.run(MARKET, run)
    assert outcome(run) == outcome(runs / "finished")


def test_every_file_that_is_drawn_from_the_ledger_is_made_again(runs, copy_of):
    run, names = copy_of("finished"), (files.SCHEMA, files.RESULT, files.PAYMENTS, "statements/a.html")
    for name in names:
        (run / name).unlink()
    alphatune.run(MARKET, run)
    assert all((run / name).read_bytes() == (runs / "finished" / name).read_bytes() for name in names)


def test_a_damaged_record_of_the_bids_is_one_clear_line_whose_advice_works(runs, copy_of):
    run = copy_of("appraise")
    for content in ("", "[]", '{"format": 1'):
        (run / ".intent.json").write_text(content)
        with pytest.raises(
            alphatune.VerificationError, match=r"^[^\n]*intent\.json is damaged.*delete that file"
        ):
            alphatune.run(MARKET, run)
    (run / ".intent.json").unlink()
    assert alphatune.run(MARKET, run).payments == alphatune.load(runs / "finished").payments


@pytest.mark.parametrize("writes", [4, 9, 18])
def test_a_full_disk_is_blamed_on_the_file_being_written_and_not_on_the_appraisal(
    writes, runs, monkeypatch, tmp_path
):
    left = iter(range(writes, -1, -1))

    def fsync(_):
        if not next(left, 0):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(alphatune.RunError, match="No space") as stop:
        patch.setattr(os, "fsync", fsync)
        alphatune.run(MARKET, tmp_path, appraisal=runs / "finished")
    assert f"{tmp_path}{os.sep}" in str(stop.value) and str(runs) not in str(stop.value)
    alphatune.run(MARKET, tmp_path, appraisal=runs / "finished")
    assert outcome(tmp_path) == outcome(runs / "finished")
