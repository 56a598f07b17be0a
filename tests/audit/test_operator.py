"""Taking the coordinator's steps again from the answers that it kept."""

import pytest

import alphatune
from alphatune.records import recorder
from benchmarks import audit_cheats
from tests.audit.staging import market, probed
from tests.markets import pair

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


@pytest.mark.parametrize("keep", ["requests", "all"])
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
