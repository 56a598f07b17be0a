"""A budget is spent once: across repeats, restarts, engines and reused appraisals."""

import shutil

import numpy as np
import pytest

import alphatune
from alphatune.errors import InputError, RunError
from alphatune.protocol.messages import ScoreForTuning
from benchmarks import cheats
from tests.privacy.private_markets import SAMPLED, ask, market, member, rows

LOG = "privacy/spent.jsonl"


def gradient(one, home, t=1, nudge=0.0):
    model = one.learner.initial
    model = model.model_copy(update={"parameters": model.parameters + np.float32(nudge)})
    return ask(one, ScoreForTuning(model=model, gradient=True), home, t).gradient


def test_a_repeat_or_a_restart_gives_the_same_answer_and_spends_nothing(tmp_path):
    first, log = gradient(member(market()), tmp_path), (tmp_path / LOG).read_bytes()
    assert np.array_equal(gradient(member(market()), tmp_path), first)
    assert (tmp_path / LOG).read_bytes() == log


def test_no_two_requests_rounds_secrets_or_data_sets_share_noise(tmp_path):
    one, changed = member(market()), rows(0)
    changed.loc[0, "x"] += 1e-3
    first = gradient(one, tmp_path)
    others = [
        gradient(one, tmp_path, t=2),
        gradient(one, tmp_path, nudge=1e-6),
        gradient(member(market(), secret=bytes(32)), tmp_path / "secret"),
        gradient(member(market(a={"data": changed})), tmp_path / "data"),
    ]
    assert all(np.std(other - first) > 0.1 for other in others)


def test_a_member_refuses_to_pass_its_budget_even_after_a_restart_but_still_repeats(tmp_path):
    one = member(market())
    answers = [gradient(one, tmp_path, t) for t in (1, 2, 3)]
    with pytest.raises(RunError, match="has spent its privacy budget for steering"):
        gradient(member(market()), tmp_path, 4)
    assert np.array_equal(gradient(one, tmp_path, 1), answers[0])


def test_a_second_answer_to_one_request_does_not_leave(tmp_path):
    gradient(member(market()), tmp_path)
    with pytest.raises(RunError, match="another answer to a request that it has answered"):
        gradient(member(market(a={"data": rows(7)})), tmp_path)


def test_a_torn_line_is_mended_and_a_lost_log_stops_the_member(tmp_path):
    one = member(market())
    gradient(one, tmp_path)
    with (tmp_path / LOG).open("a") as log:
        log.write('{"use": "stee')
    gradient(one, tmp_path, 2)
    assert [line.round for line in one.private.account(tmp_path).lines()] == [1, 2]
    (tmp_path / LOG).unlink()
    with pytest.raises(RunError, match="cannot tell what it has spent"):
        gradient(one, tmp_path, 3)


@pytest.mark.parametrize(
    "lose", [lambda log: shutil.rmtree(log.parent), lambda log: log.write_bytes(b"")], ids=["folder", "lines"]
)
def test_a_running_member_whose_spending_is_lost_stops_and_does_not_count_from_zero(tmp_path, lose):
    one = member(market())
    gradient(one, tmp_path)
    lose(tmp_path / LOG)
    with pytest.raises(RunError, match="cannot tell what it has spent"):
        gradient(one, tmp_path, 2)


@pytest.mark.parametrize(
    "shorten",
    [
        lambda lines: [],
        lambda lines: lines[:-1],
        lambda lines: lines[1:],
        lambda lines: [*lines[:-1], lines[-1][:-9]],
        lambda lines: [lines[0], lines[0]],
        lambda lines: [line.replace(b'"noise":', b'"noise":9') for line in lines],
    ],
    ids=["emptied", "last line", "first line", "cut within a line", "a line twice", "more noise"],
)
def test_a_log_that_says_less_than_was_spent_is_refused_after_a_restart(shorten, tmp_path):
    one, log = member(market()), tmp_path / LOG
    for t in (1, 2):
        gradient(one, tmp_path, t)
    log.write_bytes(b"".join(shorten(log.read_bytes().splitlines(keepends=True))))
    with pytest.raises(RunError, match=r"spent\.jsonl .* cannot tell what it has spent"):
        member(market()).open_account(tmp_path)


def test_a_crash_between_a_line_and_its_note_loses_nothing(tmp_path):
    gradient(member(market()), tmp_path)
    noted = (extent := tmp_path / "privacy/extent.json").read_bytes()
    second, whole = gradient(member(market()), tmp_path, 2), extent.read_bytes()
    extent.write_bytes(noted)
    assert np.array_equal(gradient(member(market()), tmp_path, 2), second) and extent.read_bytes() == whole


def test_a_log_whose_secret_is_lost_is_not_taken_over_under_another_budget(tmp_path):
    gradient(member(market({"members.a.epsilon": 4})), tmp_path)
    (tmp_path / "privacy/secret").unlink()
    with pytest.raises(InputError, match="has lost the secret"):
        gradient(member(market(), secret=bytes(32)), tmp_path, 2)


def test_a_budget_cannot_change_once_spending_has_begun(tmp_path):
    gradient(member(market({"members.a.epsilon": 4})), tmp_path)
    with pytest.raises(InputError, match="began with the budget and noise in"):
        gradient(member(market()), tmp_path, 2)


def test_check_spends_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("alphatune.privacy.sums.NoisySums.mean", lambda *_: 1 / 0)
    assert alphatune.check(market()).noise["a"].budget.epsilon == 8
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_run_that_is_stopped_and_continued_equals_an_unbroken_one(tmp_path, monkeypatch, workers):
    monkeypatch.setattr("alphatune.member.member.new_secret", lambda: bytes(32))
    for seed, name in enumerate("ab"):
        rows(seed).to_csv(tmp_path / f"{name}.csv", index=False)
    on_disk = market(SAMPLED | {f"members.{name}.data": tmp_path / f"{name}.csv" for name in "ab"})
    unbroken = alphatune.run(on_disk, tmp_path / "unbroken", workers=1)

    def stop(task, answer):
        if task.key.round == 2:
            raise RunError("stopped")
        return answer

    with pytest.raises(RunError, match="stopped"):
        cheats.run(on_disk, tmp_path / "broken", cheats.editing_answers("b", stop))
    monkeypatch.setattr("alphatune.member.member.new_secret", lambda: 1 / 0)
    continued = alphatune.run(on_disk, tmp_path / "broken", workers=workers)
    assert continued.model_dump(exclude={"ledger_hash"}) == unbroken.model_dump(exclude={"ledger_hash"})
    logs = [
        sorted((each.directory / "members/b" / LOG).read_text().splitlines())
        for each in (unbroken, continued)
    ]
    assert logs[0] == logs[1]


def test_an_appraisal_serves_one_market_and_a_sweep_is_refused(tmp_path):
    alphatune.appraise(market(), tmp_path / "appraisal")
    result = alphatune.run(market(), tmp_path / "first", appraisal=tmp_path / "appraisal")
    assert 7.5 < result.privacy["a"]["epsilon"] <= 8
    for out, source in (("second", "appraisal"), ("appraisal", None), ("second", "first")):
        with pytest.raises(InputError, match="spends the privacy budget again, for a total of up to ε = 16"):
            alphatune.run(market(), tmp_path / out, appraisal=source and tmp_path / source)
    with pytest.raises(InputError, match="a sweep tunes once for each bid"):
        alphatune.sweep(market(), tmp_path / "sweep", "a", [1, 2])
