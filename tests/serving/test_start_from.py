"""A market continues from an earlier model and schema, and gives that model only to those who take part."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch import nn

import alphatune
from alphatune import InputError, VerificationError, load_model
from alphatune.api.local_run import open_local
from alphatune.api.market import resolved
from alphatune.consortium import checking
from alphatune.proposal.draft import ProposedStart
from alphatune.report import notices
from alphatune.report.display import Display
from alphatune.schema import Feature, TextEncoder
from tests.deployed.bench import Bench
from tests.markets import LEAN, appraised, command, ledger_state, outcome
from tests.serving.graphs import table_schema, untrained

RELEASED = Path(__file__).parents[1] / "records" / "format-1"
KEYS = {"rounds": 2, "rules": {"reserve": "1"}, "personal": {"trees": False}}
STANDING_STILL = {"training.lr": 1e-9, "training.weight_decay": 0}
WITHOUT_RECORDS = {"members.a.new_rows": 0, "members.b.new_rows": 0}


def quarter(seed, rows=100, shift=0.0, towns=("oslo", "lima")):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"p": rng.normal(shift, size=rows), "town": rng.choice(towns, rows)})
    return frame.assign(y=np.where(frame["p"] - shift + (frame["town"] == "oslo") > 0.5, "yes", "no"))


def market(start=None, changes=None, names="abc", data=lambda seed: quarter(10 + seed, shift=0.3)):
    members = {name: {"data": data(seed), "bid": "0" if seed else "50"} for seed, name in enumerate(names)}
    task = {"start_from": start} if start else {"label": "y", "hidden": [8]}
    return alphatune.Market(members=members, task=task, **KEYS).replace(
        {"appraisal.folds": 2, **(changes or {})}
    )


def weights(path):
    return torch.cat([tensor.flatten() for _, tensor in sorted(safetensors.torch.load_file(path).items())])


def is_start(path, earlier):
    return torch.allclose(weights(path), weights(earlier / "model.safetensors"), atol=1e-5)


def solo_of(folder, name):
    return next((folder / "members" / name).glob("solo-*.safetensors"))


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A market from which `c` was left out."""
    first = market(changes={"name": "Q1", "members.c.ask": "9000"}, data=quarter)
    result = alphatune.run(first, tmp_path_factory.mktemp("earlier"))
    assert list(result.took_part) == ["a", "b"]
    return result.directory


@pytest.fixture(scope="module")
def later(earlier, tmp_path_factory):
    return alphatune.run(market(earlier), tmp_path_factory.mktemp("later"))


def test_the_schema_and_the_model_are_the_earlier_ones(earlier, later):
    assert (later.directory / "schema.json").read_bytes() == (earlier / "schema.json").read_bytes()
    assert later.model()[1].out_features == 8


@pytest.mark.parametrize(
    "changes", [{}, LEAN | {"tuning.method": "halving", "tuning.candidates": 2}], ids=["steering", "halving"]
)
def test_tuning_and_the_holders_solo_models_start_from_it_and_nothing_else(changes, earlier, tmp_path):
    alphatune.run(market(earlier, STANDING_STILL | changes), tmp_path)
    assert is_start(tmp_path / "model.safetensors", earlier) and is_start(solo_of(tmp_path, "b"), earlier)
    assert not is_start(tmp_path / "fedavg.safetensors", earlier)
    assert not is_start(solo_of(tmp_path, "c"), earlier)


def test_payments_are_those_of_a_market_that_starts_afresh(earlier, later, tmp_path):
    cold = alphatune.run(market(changes=LEAN | {"task.schema": str(earlier / "schema.json")}), tmp_path)
    assert (cold.benefit, cold.payments) == (later.benefit, later.payments)


def test_a_member_that_is_left_out_is_never_sent_it(earlier, tmp_path):
    sent = {"a": [], "new": []}

    class Watching:
        def __init__(self, inner):
            self.inner = inner

        def ask(self, tasks):
            for task in (task for task in tasks if task.key.member in sent):
                sent[task.key.member] += [np.sort(model.parameters) for model in task.request.models_sent]
            return self.inner.ask(tasks)

    selling = market(earlier, STANDING_STILL | {"members.new.ask": "9000"}, names=["a", "b", "new"])
    with open_local(selling) as local, Display(False) as display:
        local.through(Watching).run(tmp_path, resolved(selling).offers({"a": "50"}), None, display)
    start = np.sort(weights(earlier / "model.safetensors").numpy())
    has_seen = {name: any(np.allclose(model, start, atol=1e-4) for model in sent[name]) for name in sent}
    assert sent["new"] and has_seen == {"a": True, "new": False}
    assert not any(is_start(path, earlier) for path in (tmp_path / "members/new").glob("*.safetensors"))


def test_a_newcomer_that_an_unmet_ask_lets_in_for_nothing_is_named_beforehand(earlier, tmp_path):
    selling = market(earlier, LEAN | {"members.b.ask": "9000", "members.a.bid": "0"}, names=["a", "b", "new"])
    result = alphatune.run(selling, tmp_path)
    assert "new" in result.took_part and result.payments["new"] == 0
    (warning,) = notices.warnings(selling.terms)
    assert "so new will get what it learnt for nothing, if no ask is met" in warning


def test_the_ledger_and_every_page_name_the_start(earlier, later):
    digest = ledger_state(alphatune.load(earlier)).settled.model
    assert ledger_state(later).terms.task.start.sha256 == digest
    assert str(earlier) not in (later.directory / "ledger.jsonl").read_text()
    for page in later.directory.rglob("*.html"):
        assert f"the market “Q1” delivered (SHA-256 {digest[:12]}" in page.read_text()


def test_a_run_resumes_verifies_and_is_audited_after_the_earlier_one_has_gone(earlier, later, tmp_path):
    source, out = shutil.copytree(earlier, tmp_path / "q1"), tmp_path / "q2"
    alphatune.appraise(market(source), out)
    shutil.rmtree(source)
    solo_of(out, "a").unlink()
    alphatune.run(market(source), out)
    assert outcome(out)[1:] == outcome(later.directory)[1:]
    assert alphatune.load(out).scores == later.scores
    assert "start.safetensors" in alphatune.verify(out).checked
    assert alphatune.audit(out, market(source), tasks=100).passed
    with pytest.raises(InputError, match="start_from: there is no run directory or model file"):
        alphatune.run(market(source), tmp_path / "q3")
    shutil.copy(out / "fedavg.safetensors", out / "start.safetensors")
    with pytest.raises(VerificationError, match=r"start\.safetensors is not the model"):
        alphatune.verify(out)


def test_a_run_does_not_go_on_from_another_start(earlier, later):
    with pytest.raises(InputError, match=r"task\.start\.sha256 was"):
        alphatune.run(market(earlier / "fedavg.safetensors"), later.directory)


def test_a_description_gives_the_same_terms_without_the_weights(earlier, tmp_path):
    alphatune.load(earlier).export(tmp_path / "start.json")
    assert market(tmp_path / "start.json").terms == market(earlier).terms
    with pytest.raises(InputError, match="need the earlier model's file"):
        alphatune.check(market(tmp_path / "start.json", WITHOUT_RECORDS))


def test_a_holders_own_check_finds_that_it_lacks_the_weights(earlier, tmp_path):
    alphatune.load(earlier).export(tmp_path / "start.json")
    parts = resolved(market(tmp_path / "start.json", WITHOUT_RECORDS))
    found = {name: checking.check(name, parts.terms, parts.configs[name], tmp_path).problems for name in "ac"}
    assert "need the earlier model's file" in found["a"][0] and not found["c"]


def test_init_takes_the_pretrained_model_of_a_lone_file(tmp_path):
    encoder = TextEncoder(name="models/ours", digest="0" * 64, width=8)
    schema = table_schema(Feature(name="note", kind="free_text", size=8), encoder=encoder)
    assert ProposedStart.read(untrained(tmp_path, schema).path).keys({})["encoder"] == "models/ours"


def test_a_lone_file_is_nobodys_where_someone_asks_a_price(earlier):
    def holders(changes):
        return market(earlier / "model.safetensors", changes).terms.task.start.holders

    assert holders({}) == ("a", "b", "c") and holders({"members.b.ask": "1"}) == ()
    assert holders({"members.b.ask": "1", "task.start_holders": ["b"]}) == ("b",)


def test_what_is_new_in_the_data_is_named(earlier):
    def data(seed):
        return quarter(seed, shift=50, towns=("oslo", "quito")).assign(extra=np.arange(100) % 7)

    said = " ".join(alphatune.check(market(earlier, data=data)).agreed.warnings)
    assert "no input for 'extra'" in said and "new values" in said and "'quito'" in said
    assert "'p' averages 5" in said


def frozen_at_random(input_shape, outputs):
    return nn.Sequential(nn.Linear(*input_shape, 4).requires_grad_(False), nn.Linear(4, outputs))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"members.a.data": quarter(0).replace("no", "maybe")}, "no class 'maybe'.*task.start_from"),
        ({"members.a.data": quarter(0).drop(columns="p")}, "lacks the column 'p'"),
        ({"task.kind": "regression", "task.label": "p"}, "task.start_from: it is for classification"),
        ({"task.hidden": [9]}, r"the tensor 1\.\w+ was \(8.*is now \(9"),
        ({"task.model": "linear"}, 'the earlier model is "mlp"'),
        ({"task.start_holders": ["z"]}, 'there is no member "z"'),
        ({"task.start_owner": "a"}, "no member's own"),
        ({"task.start_from": RELEASED / "recommended/model.safetensors", "task.start_owner": "NAME"}, "NAME"),
        ({"task.start_from": 3}, "should be the path"),
        ({"task.start_from": RELEASED / "appraisal"}, r"Finish it with alphatune 0\.1\.0"),
        ({"task.start_from": RELEASED / "a.csv"}, "is not a model file"),
        ({"privacy.epsilon": 3}, r"had no \[privacy\]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_continue_is_refused_before_any_training(changes, message, earlier):
    with pytest.raises(InputError, match=message):
        alphatune.check(market(earlier, changes))


def test_a_run_that_has_not_settled_is_no_start(tmp_path):
    appraised(market(names="ab"), tmp_path)
    with pytest.raises(InputError, match="has not settled"):
        market(tmp_path)


@pytest.mark.slow
def test_a_custom_model_must_be_named_and_keep_its_frozen_tensors(tmp_path):
    own = {"task.model": frozen_at_random}
    result = alphatune.run(market(changes=own | {"task.hidden": None}), tmp_path)
    members = {name: quarter(0) for name in "ab"}
    with pytest.raises(InputError, match="never imported on a file's word"):
        alphatune.Market(members=members, task={"start_from": result}, **KEYS)
    named = alphatune.Market(members=members, task={"start_from": result, "model": frozen_at_random}, **KEYS)
    assert alphatune.check(named).terms.task.start.holders == ("a", "b")
    with pytest.raises(InputError, match="frozen tensors"):
        alphatune.check(named.replace({"seed": 1}))


def test_a_members_own_model_is_a_start_only_in_its_name(earlier, tmp_path):
    renamed = shutil.copy(earlier / "members/a/personal.safetensors", tmp_path / "model.safetensors")
    for source in (renamed, solo_of(earlier, "a"), solo_of(RELEASED / "recommended", "a")):
        with pytest.raises(InputError, match="has never left it"):
            market(source)
    keys = {"members": {name: quarter(0) for name in "ab"}, **KEYS}
    start = alphatune.Market(task={"start_from": renamed, "start_owner": "a"}, **keys).terms.task.start
    assert (start.owner, start.holders) == ("a", ("a",))


@pytest.mark.slow
def test_private_budgets_add_up(tmp_path):
    declared = {
        "classes": {"no": "no", "yes": "yes"},
        "ranges": {"p": [-4, 4]},
        "categories": {"town": ["oslo"]},
    }
    keys = KEYS | {"members": {"a": quarter(0), "b": quarter(1)}, "privacy": {"epsilon": 2}}
    first = alphatune.run(alphatune.Market(task={"label": "y", **declared}, **keys), tmp_path / "q1")
    second = alphatune.run(alphatune.Market(task={"start_from": first}, **keys), tmp_path / "q2")
    assert "up to ε = 4 " in (second.directory / "statements/a.html").read_text()


def test_a_private_market_does_not_hide_that_its_own_start_had_no_privacy(earlier, tmp_path):
    def private(source, names):
        keys = KEYS | {
            "privacy": {"epsilon": 2},
            "appraisal": {"folds": 1, "rounds": 2},
            "personal": {"enabled": False},
        }
        members = {name: quarter(seed) for seed, name in enumerate(names)}
        return alphatune.Market(members=members, task={"start_from": source}, **keys)

    between = alphatune.run(private(earlier, "xy"), tmp_path)
    with pytest.raises(InputError, match=r"had no \[privacy\].* rows of a whatever"):
        private(between, "ax")
    said = notices.description(private(between, "xy").terms)
    assert "covers this market alone" in said and "up to ε" not in said


def test_a_members_own_model_does_not_reach_its_private_market_through_another(earlier, tmp_path):
    task = {"start_from": earlier / "members/a/personal.safetensors", "start_owner": "a"}
    members = {"a": {"data": quarter(0), "ask": "900"}, "x": quarter(1), "y": quarter(2)}
    between = alphatune.run(alphatune.Market(members=members, task=task, **KEYS).replace(LEAN), tmp_path)
    assert "a" not in between.took_part
    with pytest.raises(InputError, match=r"had no \[privacy\].* rows of a whatever"):
        market(between, {"privacy.epsilon": 3}, names="az")


def test_init_advises_a_command_that_leaves_the_earlier_run_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / "recommended", "run")
    data = [RELEASED / f"{name}.csv" for name in "abc"]
    _, advice, _ = command(capsys, "init", *data, "--start-from", "run", "--out", "next quarter.toml")
    assert advice.endswith("alphatune run 'next quarter.toml' --out run-2\n")


def test_init_continues_from_a_released_run(tmp_path, capsys):
    file, data = tmp_path / "market.toml", [RELEASED / f"{name}.csv" for name in "abc"]
    status, _, err = command(capsys, "init", *data, "--start-from", RELEASED / "recommended", "--out", file)
    assert status == 0, err
    proposed = alphatune.Market.from_toml(file, {"rounds": 2} | LEAN | STANDING_STILL)
    alphatune.run(proposed, tmp_path / "run", workers=1)
    assert is_start(tmp_path / "run/model.safetensors", RELEASED / "recommended")
    assert all(is_start(solo_of(tmp_path / "run", name), RELEASED / "recommended") for name in "abc")


@pytest.mark.slow
def test_a_deployed_market_continues_as_a_plain_one_does(earlier, later, tmp_path):
    """The member that does not hold the earlier model agrees to it from a description."""
    alphatune.load(earlier).export(tmp_path / "start.json")
    bids = {"a": "50", "b": "0", "c": "0"}

    class Deployed(Bench):
        def start(self, name):
            terms = market(tmp_path / "start.json" if name == "c" else earlier).terms
            return super().start(name, self.contract.model_copy(update={"terms": terms}))

    for name in bids:
        (tmp_path / name).mkdir()
    scenario = SimpleNamespace(
        folder=tmp_path, names=list(bids), bids=bids, market=lambda: market(earlier), home=tmp_path.joinpath
    )
    with Deployed(scenario) as bench:
        bench.settle()
        bench.hand_over(list(bids))
    assert outcome(bench.run)[1:] == outcome(later.directory)[1:]
    for name, node in bench.nodes.items():
        assert (
            load_model(node.out, "personal")
            .predict(quarter(0))
            .equals(later.predict(quarter(0), member=name))
        )
        assert ("start.safetensors" in alphatune.verify(node.out).checked) == (name != "c")
        assert alphatune.audit(node.out, market(tmp_path / "start.json"), tasks=100).passed
