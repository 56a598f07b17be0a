"""Auditing a deployed market, at each member and at the operator."""

import shutil
from dataclasses import replace
from zipfile import ZipFile

import pytest

import alphatune
from alphatune.auditing.handover import check_finding
from alphatune.auditing.history import History
from alphatune.coordinator import loop
from alphatune.records import files
from benchmarks import cheats
from tests.audit.staging import contents
from tests.deployed.bench import Bench
from tests.deployed.scenario import Scenario
from tests.markets import command, pair

NAMES = ("buyer", "cheat", "dear")
KEYS = 'audit.keep = "all"\npersonal.trees = false\n'


def scenario(folder):
    made = Scenario(folder, rounds=2, names=NAMES, model='model = "linear"', training="lr = 0.2")
    made.file.write_text(KEYS + made.file.read_text() + 'ask = "5000"\n')
    return made


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    """One node scales its updates and signs them, and one member's ask leaves it out."""
    with Bench(scenario(tmp_path_factory.mktemp("deployed"))) as bench:
        member = bench.nodes["cheat"].member._member
        honest = member.replies

        def replies(tasks, home):
            own = cheats.wrapping(lambda *_: honest(tasks, home))(None)
            return cheats.scaling_updates("cheat", 1.1)(own).ask(tasks)

        member.replies = replies
        bench.settle()
        bench.hand_over(NAMES)
    return bench.scenario, bench.run


def test_a_member_is_audited_from_its_own_directory_without_the_others_data(settled, tmp_path):
    made, run = settled
    own = tmp_path / "market.toml"
    own.write_text(made.file.read_text().replace(str(made.folder), "/nowhere"))
    before = contents(made.home("buyer"))
    finding = alphatune.audit(made.home("buyer") / "out", own, data=made.data("buyer"), tasks=100)
    assert finding and list(finding.members) == ["buyer"] and finding.operator is None
    assert contents(made.home("buyer")) == before
    assert "drawn ones of its transcripts" in check_finding(run, finding)[-1]
    assert "follow from the challenge" in check_finding(made.home("dear") / "out", finding)[-1]


def test_a_node_that_signed_false_updates_is_caught_at_home_and_the_operator_is_cleared(settled):
    made, run = settled
    (difference,) = alphatune.audit(made.home("cheat") / "out", made.file).differences
    assert (difference.member, difference.kind) == ("cheat", "train")
    finding = alphatune.audit(run, made.file)
    assert finding and not finding.members and finding.operator.signatures > 30 and finding.operator.steps > 4


def test_a_member_that_was_left_out_holds_no_model_of_the_tuning(settled):
    made, run = settled
    operator, node = History(run), History(made.home("dear") / "out")
    assert "dear" not in operator.state.cleared.took_part
    tuned = [t for s in operator.steps if s.phase.name == "tune" for t in operator.tasks(s, "buyer")]
    scoring = [task for task in tuned if task.kind == "evaluate"]
    assert scoring and not any(task.asked in node.archive for task in scoring)


def test_a_node_that_lost_part_of_its_record_passes_only_with_the_operators_export(settled, tmp_path, capsys):
    made, run = settled
    out = shutil.copytree(made.home("dear") / "out", tmp_path / "out")
    min((out / files.AUDIT).iterdir()).unlink()
    (difference,) = alphatune.audit(out, made.file).differences
    assert "not the one in the ledger" in difference.reason
    assert command(capsys, "audit", run, made.file, "--member", "dear", "--export", tmp_path / "sent")[0] == 0
    (bundle,) = (tmp_path / "sent" / files.AUDIT).iterdir()
    sent, own = set(ZipFile(bundle).namelist()), History(made.home("dear") / "out")
    assert {name for name in sent if name not in own.archive} == {
        step.lines[-1].transcripts["dear"] for step in own.steps if "dear" in step.lines[-1].transcripts
    }
    shutil.copy(bundle, out / files.AUDIT)
    assert alphatune.audit(out, made.file, tasks=100)


def test_the_operator_refuses_an_answer_that_its_member_did_not_sign(tmp_path):
    with Bench.of(pair(), {"a": "100", "b": "0"}, tmp_path) as bench:
        context = bench.agree_schema()
        altered = replace(context, federation=cheats.scaling_updates("b", 2)(context.federation))
        with pytest.raises(alphatune.RunError, match="not signed for this request and answer"):
            loop.run(altered, bench.store, lambda *_: None)
