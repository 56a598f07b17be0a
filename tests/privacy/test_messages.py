"""All that leaves a private member in a whole market, and what the records say that it spent."""

import json
import shutil
import signal
import tempfile
from collections import Counter

import pytest
from prv_accountant import GaussianMechanism, PoissonSubsampledGaussianMechanism, PRVAccountant

import alphatune
from alphatune.errors import RunError
from alphatune.learners.network import dense
from alphatune.member import outgoing
from alphatune.privacy.account import Account
from alphatune.protocol import codec
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Task
from benchmarks import cheats
from tests.markets import command
from tests.privacy.private_markets import SAMPLED, ask, market, member, rows

PUBLIC = {
    "describe": {"profile"},
    "agree": set(),
    "train": {"trained"},
    "pilot-gradient": {"scored"},
    "evaluate": {"scored"},
    "train-alone": {"trained"},
    "personalise": {"trained"},
    "assess": {"spent"},
    "commit": {"digest"},
    "reveal": {"amount", "salt"},
}
KEYS = SAMPLED | {"members.b.epsilon": 4}
NOISY = {"train": "update", "pilot-gradient": "gradient", "evaluate": "gradient"}
OWN_DECISIONS = ("commit", "reveal")


def overheard(market, folder):
    """The result, and each task of `a` with its answer."""
    heard, own = [], member(market)
    for request in (
        m.Describe(),
        m.Agree(data_schema=own.learner.schema, network=own.learner.network.digest),
    ):
        heard.append((request, ask(own, request, folder)))

    def listen(task, answer):
        heard.append((task.request, answer))
        return answer

    return alphatune.load(cheats.run(market, folder, cheats.editing_answers("a", listen)).directory), heard


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return overheard(market(KEYS), tmp_path_factory.mktemp("private"))


def log_of(result, name):
    return [json.loads(line) for line in (result.directory / f"members/{name}/privacy/spent.jsonl").open()]


def test_every_field_that_leaves_is_declared_public_or_is_a_counted_noisy_sum(run):
    result, heard = run
    counted = {line["answer"] for line in log_of(result, "a") if not line["use"].startswith("base rates")}
    assert {request.kind for request, _ in heard} == PUBLIC.keys()
    for request, answer in heard:
        sent = {name for name, value in json.loads(codec.encode(answer)[0]).items() if value}
        assert sent - {NOISY.get(request.kind)} == PUBLIC[request.kind]
        assert (codec.digest(answer) in counted) == (request.kind in NOISY)
    assert len(counted) == sum(request.kind in NOISY for request, _ in heard)


def test_the_public_fields_are_the_same_for_any_other_rows_of_that_number(run, tmp_path):
    def public(heard):
        hidden = {"update": True, "gradient": True, "profile": {"fingerprint"}}
        kept = [(request.kind, answer) for request, answer in heard if request.kind not in OWN_DECISIONS]
        return Counter((kind, answer.model_dump_json(exclude=hidden)) for kind, answer in kept)

    odd = rows(5).assign(y="no", colour="red")
    odd.loc[:50, "x"], odd.loc[60, "x"], odd.loc[70:90, "colour"] = None, 1e9, "violet"
    other = market(KEYS, a={"data": odd, "bid": "100"})
    assert public(overheard(other, tmp_path)[1]) == public(run[1])


@pytest.mark.parametrize(("name", "budget"), [("a", 8), ("b", 4)])
def test_the_epsilon_reported_is_another_accountants_composition_of_the_log(run, name, budget):
    by_part = {}
    for sums in (sums for line in log_of(run[0], name) for sums in line["sums"]):
        for part in sums["parts"]:
            by_part.setdefault(part, Counter())[sums["rate"], sums["noise"]] += sums["count"]

    def composed(counts):
        mechanisms = [
            PoissonSubsampledGaussianMechanism(q, s) if q < 1 else GaussianMechanism(s) for q, s in counts
        ]
        accountant = PRVAccountant(mechanisms, 0.02, 1e-8, [*counts.values()])
        return accountant.compute_epsilon(1e-5, [*counts.values()])[1]

    distinct = {frozenset(counts.items()): counts for counts in by_part.values()}.values()
    stated = json.loads((run[0].directory / "result.json").read_text())["privacy"][name]
    assert stated == {"epsilon": pytest.approx(max(map(composed, distinct)), abs=0.02), "delta": 1e-5}
    assert 0.95 * budget < stated["epsilon"] <= budget


def test_each_statement_gives_the_budget_spent(run):
    for name, spent in run[0].privacy.items():
        assert f"ε = {spent['epsilon']:g}" in (run[0].directory / f"statements/{name}.html").read_text()


def test_scores_come_from_the_members_folders_and_the_records_hold_none(run, tmp_path):
    assert run[0].scores["a"]["personal"]["auc"] > 0.8
    assert len(run[0].predict(rows(9, 5), member="a")) == 5
    assert "result.json" in alphatune.verify(run[0].directory).checked
    copy = shutil.copytree(run[0].directory, tmp_path / "copy", ignore=shutil.ignore_patterns("members"))
    assert alphatune.load(copy).scores == {}
    assert alphatune.verify(copy).payments == run[0].payments
    records = (copy / "ledger.jsonl").read_text() + (copy / "openings.jsonl").read_text()
    assert "auc" not in records and "training loss" not in records


def test_an_audit_replays_a_private_member_spends_nothing_and_writes_no_count_of_its_rows(run):
    before = log_of(run[0], "b")
    found = alphatune.audit(run[0].directory, market(KEYS), "b", tasks=8).members["b"]
    assert found.replayed and not found.difference and not found.copies
    assert found.private_copies.rows == 400 and "repeats" not in found.model_dump_json()
    assert log_of(run[0], "b") == before


@pytest.mark.parametrize("told", [signal.SIGTERM, signal.SIGHUP])
def test_an_audit_that_is_told_to_stop_leaves_no_copy_of_the_secret(told, run, tmp_path, monkeypatch, capsys):
    def stop(*args):
        assert [*tmp_path.rglob("secret")]
        signal.raise_signal(told)

    audit, private = alphatune.audit, market(KEYS)
    monkeypatch.setattr(alphatune, "audit", lambda folder, *args, **keys: audit(folder, private, "b"))
    monkeypatch.setattr("alphatune.auditing.replay.ReplayMember.replies", stop)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = signal.signal(told, lambda *args: pytest.fail("the audit would have been killed"))
    try:
        assert command(capsys, "audit", run[0].directory, "market.toml")[0] == 130
    finally:
        signal.signal(told, before)
    assert not [*tmp_path.rglob("secret")]


def test_the_exit_refuses_a_field_that_is_not_listed_and_a_sum_that_is_not_logged(tmp_path):
    one = member(market())
    request = m.Train(model=one.learner.initial)
    sound, task = (
        ask(one, request, tmp_path),
        Task(key=Key(member="a", phase="tune", round=1, slot=0), request=request),
    )
    for change, reason in (
        ({"loss": 0.0}, '"loss" may not leave'),
        ({"update": None}, "before it is counted"),
    ):
        with pytest.raises(RunError, match=reason):
            outgoing.release(task, sound.model_copy(update=change), Account("a", tmp_path))


def test_a_request_with_no_private_form_is_refused(tmp_path):
    one = member(market())
    model = one.learner.initial
    for request in (
        m.ScoreForTuning(model=model),
        m.MeasureBenefit(models=(model,), contrasts={"b": {0: 1}}),
        m.Train(model=model, tangents=(model.parameters,)),
        m.Train(model=model, pilot=7),
    ):
        with pytest.raises(RunError, match="refuses"):
            ask(one, request, tmp_path)


def test_fine_tuning_does_as_much_work_from_a_model_that_diverges(tmp_path, monkeypatch):
    one, passes = member(market({"personal.rounds": 4})), []
    sound = one.learner.initial
    ask(one, m.TrainAlone(model=sound), tmp_path)
    forward = dense.Pass.forward
    monkeypatch.setattr(dense.Pass, "forward", lambda *given: passes.append(None) or forward(*given))

    def work(model):
        passes.clear()
        ask(one, m.Personalise(models={"fedavg": model}), tmp_path)
        return len(passes)

    assert work(sound.model_copy(update={"parameters": sound.parameters * 1e38})) == work(sound) > 4


def test_a_failure_at_home_changes_no_answer(tmp_path, monkeypatch, caplog):
    one = member(market())
    request = m.ScoreAllMetrics(split="test", models={"fedavg": one.learner.initial})
    sound = ask(one, request, tmp_path / "sound")
    monkeypatch.setattr("alphatune.member.assessment.assess", lambda *_: 1 / 0)
    assert ask(one, request, tmp_path / "failed") == sound
    assert "a lacks some of its own models or scores" in caplog.text
