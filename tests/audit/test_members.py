"""Replaying members' tasks on one machine."""

import json
import shutil

import pytest

import alphatune
from alphatune.records import files
from benchmarks import audit_cheats, cheats
from tests.audit.staging import contents, market, members, probed
from tests.markets import blobs, command, market_file, pair


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    return alphatune.run(market(), tmp_path_factory.mktemp("honest"), workers=1).directory


def test_every_task_of_every_honest_member_replays_to_the_same_bytes_and_nothing_is_written(honest):
    before = contents(honest)
    finding = alphatune.audit(honest, market(), tasks=1000)
    assert finding.passed and contents(honest) == before
    for found in finding.members.values():
        assert len(found.replayed) == found.tasks > 20 and found.escape == 0
        assert {task.gap for task in found.replayed} == {None}
    kinds = {task.kind for task in finding.members["a"].replayed}
    assert kinds == {"train", "pilot-gradient", "evaluate", "train-alone", "personalise", "assess"}


CHEATS = {
    "an extra epoch": (lambda agreed: audit_cheats.extra_epoch("b"), "train"),
    "scaled updates": (lambda agreed: cheats.scaling_updates("b", 1.01), "train"),
    "a replayed step": (lambda agreed: cheats.replaying_merged_steps("b"), "train"),
    "other training data": (
        lambda agreed: audit_cheats.training_on_other_data(
            "b", pair({"members.b.data": blobs(9, 48)}), agreed
        ),
        "train",
    ),
    "a false gradient": (lambda agreed: audit_cheats.false_validation_gradient("b"), "pilot-gradient"),
}


@pytest.fixture(scope="module")
def agreed():
    return alphatune.check(pair()).agreed


@pytest.mark.parametrize("name", CHEATS)
def test_twenty_tasks_catch_the_cheat_and_blame_nobody_else(name, agreed, tmp_path):
    cheat, kind = CHEATS[name]
    cheats.run(pair(), tmp_path, cheat(agreed))
    alphatune.verify(tmp_path)
    finding = alphatune.audit(tmp_path, pair())
    assert [(d.member, d.phase, d.kind) for d in finding.differences] == [("b", "appraise", kind)]
    assert not finding and finding.members["b"].escape is None


def test_an_extra_epoch_on_shadows_alone_is_caught(tmp_path):
    cheats.appraise(probed({}), tmp_path, cheats.extra_epoch_on_shadows("c"))
    assert [d.member for d in alphatune.audit(tmp_path, probed({})).differences] == ["c"]


def test_other_data_than_was_fingerprinted_is_a_difference(honest):
    finding = alphatune.audit(honest, market(data=members() | {"c": {"data": blobs(9, 80)}}), "c")
    assert "not the data whose fingerprint" in str(finding.differences[0])


def test_a_members_own_models_are_trained_again_and_not_taken_from_its_folder(honest, tmp_path):
    run = shutil.copytree(honest, tmp_path / "run")
    (solo,) = files.home_of(run, "a").glob("solo-*.safetensors")
    shutil.copyfile(next(files.home_of(run, "b").glob("solo-*.safetensors")), solo)
    assert alphatune.audit(run, market(), "a", tasks=1000)


@pytest.mark.parametrize(("factor", "passes"), [(1.0001, True), (1.01, False)])
def test_kept_answers_let_rounding_pass_and_nothing_larger(factor, passes, tmp_path):
    kept = pair({"audit.keep": "all"})
    cheats.appraise(kept, tmp_path, cheats.scaling_updates("b", factor))
    found = alphatune.audit(tmp_path, kept, "b").members["b"]
    if passes:
        assert max(task.gap or 0 for task in found.replayed) == pytest.approx(1e-4, rel=0.01)
        assert not alphatune.audit(tmp_path, kept, "b", tolerance=0)
    else:
        assert "off by 0.01 times" in str(found.difference)


def test_a_market_that_kept_nothing_is_run_again_whole(tmp_path):
    plain = pair({"audit.keep": "none"})
    alphatune.run(plain, tmp_path / "honest", workers=1)
    finding = alphatune.audit(tmp_path / "honest", plain)
    assert finding and finding.operator.steps == 7 and {m.escape for m in finding.members.values()} == {0}
    once = audit_cheats.only_in({("appraise", 2)}, cheats.scaling_updates("b", 1.01))
    cheats.appraise(plain, tmp_path / "cheated", once)
    (difference,) = alphatune.audit(tmp_path / "cheated", plain).differences
    assert (difference.member, difference.phase, difference.round) == ("b", "appraise", 2)


def test_other_terms_are_bad_input_and_never_an_accusation(honest):
    with pytest.raises(alphatune.InputError, match="seed was 0 and is now 1"):
        alphatune.audit(honest, market({"seed": 1}))
    with pytest.raises(alphatune.InputError, match='no member "z"'):
        alphatune.audit(honest, market(), "z")
    with pytest.raises(alphatune.InputError) as refused:
        alphatune.audit(honest, market(), tasks=0, share=2, tolerance=-1, challenge="")
    assert len(refused.value.problems) == 4


def test_the_command_exits_with_1_at_the_first_difference_and_others_can_check_its_finding(tmp_path, capsys):
    file, run = market_file(tmp_path, members="ab"), tmp_path / "run"
    file.write_text(file.read_text().replace("rounds = 4", "rounds = 2\npersonal.trees = false"))
    cheats.run(alphatune.Market.from_toml(file), run, cheats.scaling_updates("b", 1.5))
    status, printed, _ = command(capsys, "audit", run, file, "--tasks", 1000)
    assert status == 1 and 'DIFFERS: b (appraise, round 1, "train" request' in printed

    (tmp_path / "b.csv").unlink()
    stored = tmp_path / "finding.json"
    status, printed, _ = command(
        capsys, "audit", run, file, "--member", "a", "--challenge", "x", "--out", stored
    )
    assert status == 0 and "pilot-gradient" in printed and "x, as given" in printed
    assert command(capsys, "finding", run, stored)[0] == 0
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"challenge": "y"}))
    status, _, errors = command(capsys, "finding", run, stored)
    assert status == 1 and "does not follow from its challenge" in errors
