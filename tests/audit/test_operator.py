"""Taking the coordinator's steps again from the answers that it kept."""

from unittest import mock

import pandas as pd
import pytest

import alphatune
from alphatune.auditing.history import History
from alphatune.coordinator import context
from alphatune.records import recorder
from benchmarks import audit_cheats
from tests.audit.staging import market, probed
from tests.market.test_shared_rows import table
from tests.markets import appraised, pair

ALL = {"audit.keep": "all"}
METHODS = {
    "in-run with asks": lambda: market(ALL | {"members.b.ask": "5000", "members.c.ask": "1"}),
    "probe and FedEx": lambda: probed(ALL | {"appraisal.probes": 1, "training.lr": [0.05, 0.2]}),
    "first-order": lambda: probed(ALL | {"appraisal.method": "first-order"}),
    "shapley": lambda: probed(ALL | {"appraisal.method": "shapley", "training.server": "fedadam"}),
    "the paper's": lambda: probed(
        ALL
        | {"preset": "paper", "appraisal.method": "exact", "tuning.candidates": 5, "training.lr": [0.05, 0.2]}
    ),
}


@pytest.mark.parametrize("name", METHODS)
def test_an_honest_market_passes_under_every_method(name, tmp_path):
    kept = METHODS[name]()
    alphatune.run(kept, tmp_path, workers=1)
    finding = alphatune.audit(tmp_path, kept, tasks=8, tolerance=0)
    assert finding.differences == [] and finding.unchecked == ()
    assert finding.operator.steps >= 6 and all(found.replayed for found in finding.members.values())


def test_replies_that_were_hashed_in_another_thread_are_all_recorded_in_order(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recorder, "_SMALL_BYTES", 1)
        alphatune.run(pair(ALL), tmp_path, workers=1)
    finding = alphatune.audit(tmp_path, pair(ALL), tasks=1, tolerance=0)
    assert finding.differences == [] and finding.unchecked == () and finding.operator.steps == 7


@pytest.mark.parametrize("keep", ["requests", "pilots", "all"])
def test_the_plan_states_the_disk_that_is_taken(keep, tmp_path):
    kept = pair({"audit.keep": keep, "task.model": "mlp"})
    alphatune.run(kept, tmp_path, workers=1)
    taken = sum(part.stat().st_size for part in (tmp_path / "audit").iterdir())
    assert alphatune.check(kept).disk == pytest.approx(taken, rel=0.2)


@pytest.mark.parametrize("t", [1, 2])
def test_one_altered_merge_is_found_in_its_round(t, tmp_path):
    with audit_cheats.tilting_a_merge(t):
        alphatune.run(pair(ALL), tmp_path, workers=1)
    alphatune.verify(tmp_path)
    (difference,) = alphatune.audit(tmp_path, pair(ALL), tasks=1).differences
    assert (difference.member, difference.phase, difference.round) == (None, "tune", t)


def test_an_altered_benefit_is_found_and_its_cell_is_named(tmp_path):
    with audit_cheats.favouring_in_benefit(2):
        alphatune.run(market(ALL), tmp_path, workers=1)
    alphatune.verify(tmp_path)
    (difference,) = alphatune.audit(tmp_path, market(ALL), tasks=1).differences
    assert difference.member is None and "benefit.0.2.0 is" in difference.reason


@pytest.mark.parametrize("pilot", [None, 3])
def test_the_default_audit_finds_a_shift_of_benefit_even_in_one_pilot(pilot, tmp_path):
    with audit_cheats.shifting_benefit(0, 2, pilot):
        appraised(market(), tmp_path)
    (difference,) = alphatune.audit(tmp_path, market()).differences
    assert difference.member is None and f"benefit.{pilot or 0}.1.0 is" in difference.reason


def test_by_default_only_the_pilots_answers_are_kept_and_an_operator_that_drops_them_fails(tmp_path):
    appraised(market(), tmp_path)
    history, finding = History(tmp_path), alphatune.audit(tmp_path, market(), tasks=1)
    kept = {(s.round, t.answered in history.archive) for s in history.steps for t in history.tasks(s, "a")}
    assert kept == {(1, True), (2, True), (3, False)}
    assert finding and finding.operator.steps == 2 and "after the pilots" in finding.unchecked[-1]
    with mock.patch("alphatune.records.transcripts.operator_keeps_answers", return_value=False):
        appraised(market(), tmp_path.with_name("dropped"))
    with pytest.raises(alphatune.VerificationError, match="lacks"):
        alphatune.audit(tmp_path.with_name("dropped"), market(), tasks=1)


@pytest.mark.parametrize("recorded", [{}, {"b": {"a": 0.55}, "a": {"b": 0.5}}])
def test_a_misstated_share_of_rows_in_common_is_found_where_all_the_data_is(recorded, tmp_path):
    tables = {"a": table(0, 100), "b": pd.concat([table(0, 100)[:50], table(1, 50)])}
    shared = market({"rounds": 1, "appraisal.rounds": 1}, {n: {"data": t} for n, t in tables.items()})
    with mock.patch.object(context, "overlap_of", return_value=recorded):
        appraised(shared, tmp_path)
    (difference,) = alphatune.audit(tmp_path, shared, tasks=1).differences
    assert difference.member is None and "their data gives 50.00%" in difference.reason
    assert "in common" in " ".join(alphatune.audit(tmp_path, shared, "a", tasks=1).unchecked)
