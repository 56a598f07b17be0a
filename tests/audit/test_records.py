"""What a run keeps for an audit, and what becomes of it after a stop, a reuse or damage."""

import shutil
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import alphatune
from alphatune.auditing.history import History
from tests.audit.staging import older_market
from tests.markets import command, outcome
from tests.records.stopping import stop_at

KEPT = {"audit.keep": "all"}
FORMAT_1 = Path(__file__).parents[1] / "records" / "format-1"


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return alphatune.run(older_market(KEPT), tmp_path_factory.mktemp("kept"), workers=1).directory


def transcripts(folder):
    history = History(folder)
    return [history.tasks(step, name) for step in history.steps for name in "abc"]


def test_keeping_changes_no_result_and_stores_everything_once(kept, tmp_path):
    alphatune.run(older_market({}), tmp_path, workers=1)
    (result, *models), (plain, *plain_models) = outcome(kept), outcome(tmp_path)
    assert (result["payments"], models) == (plain["payments"], plain_models)
    assert result["cost"]["bytes"] == plain["cost"]["bytes"]
    assert transcripts(kept) == transcripts(tmp_path)
    names = Counter(name for part in (kept / "audit").iterdir() for name in zipfile.ZipFile(part).namelist())
    assert set(names.values()) == {1} and alphatune.verify(kept).unchecked == ()


def test_a_step_that_was_kept_and_never_committed_leaves_the_same_transcripts(kept, tmp_path):
    stop_at(older_market(KEPT), tmp_path / "run", "appraise", 1)
    shutil.copytree(tmp_path / "run", tmp_path / "ahead")
    stop_at(older_market(KEPT), tmp_path / "ahead", "appraise", 2)
    shutil.copytree(tmp_path / "ahead" / "audit", tmp_path / "run" / "audit", dirs_exist_ok=True)
    alphatune.run(older_market(KEPT), tmp_path / "run", workers=1)
    assert transcripts(tmp_path / "run") == transcripts(kept)
    assert alphatune.audit(tmp_path / "run", older_market(KEPT), tasks=1).operator.steps == 8


def test_a_run_that_reuses_an_appraisal_is_audited_whole_once_that_is_gone(kept, tmp_path):
    source = shutil.copytree(kept, tmp_path / "source")
    alphatune.run(older_market(KEPT), tmp_path / "run", {"b": "30"}, source, workers=1)
    shutil.rmtree(source)
    finding = alphatune.audit(tmp_path / "run", older_market(KEPT), tasks=8)
    assert finding and finding.operator.steps == 8


def alter_a_transcript(path):
    """The entries of a file are in shuffled order, so a fixed place might hit one that is not drawn."""
    path.write_bytes(path.read_bytes().replace(b'"member":"a"', b'"member":"e"', 1))


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b""), alter_a_transcript])
def test_a_lost_file_or_an_altered_transcript_never_passes(damage, kept, tmp_path):
    run = shutil.copytree(kept, tmp_path / "run")
    damage(min((run / "audit").iterdir()))
    with pytest.raises(alphatune.VerificationError, match=r"Restore .* from a backup"):
        alphatune.audit(run, older_market(KEPT), tasks=1)


def test_a_run_of_format_1_is_refused_with_the_reason(capsys):
    status, _, errors = command(capsys, "audit", FORMAT_1 / "recommended", FORMAT_1 / "market.toml")
    assert status == 2 and "has format 1, which does not record what members were asked" in errors
