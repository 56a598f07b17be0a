"""What a run keeps for an audit, and what becomes of it after a stop, a reuse or damage."""

import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import alphatune
from alphatune.auditing.history import History
from tests.markets import outcome, pair
from tests.records.stopping import stop_at

KEPT = {"audit.keep": "all"}


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return alphatune.run(pair(KEPT), tmp_path_factory.mktemp("kept"), workers=1).directory


def transcripts(folder):
    history = History(folder)
    return [history.tasks(step, name) for step in history.steps for name in "ab"]


def test_keeping_changes_no_result_and_stores_everything_once(kept, tmp_path):
    alphatune.run(pair({"audit.keep": "none"}), tmp_path, workers=1)
    (result, *models), (plain, *plain_models) = outcome(kept), outcome(tmp_path)
    assert (result["payments"], models) == (plain["payments"], plain_models)
    assert result["cost"]["bytes"] == plain["cost"]["bytes"]
    assert transcripts(kept) == transcripts(tmp_path)
    names = Counter(name for part in (kept / "audit").iterdir() for name in zipfile.ZipFile(part).namelist())
    assert set(names.values()) == {1} and alphatune.verify(kept).unchecked == ()


def test_a_step_that_was_kept_and_never_committed_leaves_the_same_transcripts(kept, tmp_path):
    stop_at(pair(KEPT), tmp_path / "run", "appraise", 1)
    shutil.copytree(tmp_path / "run", tmp_path / "ahead")
    stop_at(pair(KEPT), tmp_path / "ahead", "appraise", 2)
    shutil.copytree(tmp_path / "ahead" / "audit", tmp_path / "run" / "audit", dirs_exist_ok=True)
    alphatune.run(pair(KEPT), tmp_path / "run", workers=1)
    assert transcripts(tmp_path / "run") == transcripts(kept)
    assert alphatune.audit(tmp_path / "run", pair(KEPT), tasks=1).operator.steps == 7


def test_a_run_that_reuses_an_appraisal_is_audited_whole_once_that_is_gone(kept, tmp_path):
    source = shutil.copytree(kept, tmp_path / "source")
    alphatune.run(pair(KEPT), tmp_path / "run", {"b": "30"}, source, workers=1)
    shutil.rmtree(source)
    finding = alphatune.audit(tmp_path / "run", pair(KEPT), tasks=8)
    assert finding and finding.operator.steps == 7


def alter_a_transcript(path):
    """The entries of a file are in shuffled order, so a fixed offset might hit one that is not drawn."""
    path.write_bytes(path.read_bytes().replace(b'"member":"a"', b'"member":"e"', 1))


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b""), alter_a_transcript])
def test_a_lost_file_or_an_altered_transcript_never_passes(damage, kept, tmp_path):
    run = shutil.copytree(kept, tmp_path / "run")
    damage(min((run / "audit").iterdir()))
    with pytest.raises(alphatune.VerificationError, match=r"Restore .* from a backup"):
        alphatune.audit(run, pair(KEPT), tasks=1)
