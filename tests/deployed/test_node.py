"""What a node refuses, whatever the operator sends and however it is restarted."""

import json

import numpy as np
import pytest

from alphatune.coordinator import loop
from alphatune.errors import InputError, RunError
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Task
from alphatune.records import files, phases
from alphatune.records.member_log import Contract
from tests.deployed.bench import Bench
from tests.deployed.processes import wait_until
from tests.deployed.scenario import NAMES, Scenario


def open_market(bench):
    """The first round is due. Returns the initial model."""
    context = bench.agree_schema()
    loop.run(context, bench.store, lambda *_: None, before=phases.APPRAISE)
    return context.spec.initial


def ask(bench, *requests, t=1):
    keys = (Key(member="clinic", phase="appraise", round=t, slot=slot) for slot in range(len(requests)))
    return list(bench.federation.ask([Task(key=k, request=r) for k, r in zip(keys, requests, strict=True)]))


def scaled(model, factor):
    return model.model_copy(update={"parameters": model.parameters * np.float32(factor)})


def raw_score(model):
    return m.MeasureBenefit(models=(model,), contrasts={"clinic": {0: 1.0}})


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with Bench(Scenario(tmp_path_factory.mktemp("opened"), rounds=1)) as bench:
        yield bench, open_market(bench)


@pytest.mark.parametrize(
    ("asking", "reason"),
    [
        (
            lambda model: m.ScoreAllMetrics(split="test", models={"fedavg": model}),
            "has not reached that step",
        ),
        (lambda model: m.ScoreForTuning(model=model, gradient=True), "has not reached that step"),
        (lambda model: m.Reveal(market="0" * 64, commitments={}), "has not reached that step"),
        (
            lambda model: m.Train(model=model.model_copy(update={"parameters": np.zeros(3)}), pilot=0),
            "shapes",
        ),
        (lambda model: m.Train(model=model, pilot=0, choice={"lr": 1}), "does not fit the terms"),
        (lambda model: m.Train(model=model), "does not fit the terms"),
        (lambda model: m.PilotGradient(model=model, pilot=4), "does not fit the terms"),
        (raw_score, "has not reached that step"),
    ],
    ids=[
        "test rows",
        "gradient",
        "early bid",
        "other network",
        "other settings",
        "no pilot",
        "a fifth pilot",
        "raw score",
    ],
)
def test_a_request_that_the_terms_do_not_provide_for_gets_no_answer(opened, asking, reason):
    bench, model = opened
    node, request = bench.nodes["clinic"], asking(model)
    before = (node.out / files.SENT).read_text()
    with pytest.raises(RunError, match=r"clinic refused to|no answer came from clinic"):
        ask(bench, request)
    assert f'refused to answer "{request.kind}"' in node.said[-1] and reason in node.said[-1]
    assert (node.out / files.SENT).read_text() == before


def test_a_node_that_measures_benefit_by_probes_gives_no_raw_score(tmp_path):
    with Bench(Scenario(tmp_path, rounds=1, more='appraisal = { method = "probe" }')) as bench:
        with pytest.raises(RunError, match="clinic refused to"):
            ask(bench, raw_score(open_market(bench)))
        assert "does not fit the terms" in bench.nodes["clinic"].said[-1]


def test_a_node_trains_no_more_models_than_a_round_needs_even_after_a_restart(bench):
    model = open_market(bench)
    requests = [m.Train(model=scaled(model, factor), pilot=0) for factor in range(5)]
    assert len(ask(bench, *requests[:4])) == 4
    bench.stop("clinic")
    node = bench.start("clinic")
    with pytest.raises(RunError, match="clinic refused to train in round 1"):
        ask(bench, requests[4])
    assert "the terms provide for 4 of these in a step" in node.said[-1]
    assert len(ask(bench, *requests[:4])) == 4


def test_a_restart_with_other_terms_or_other_data_is_refused(bench):
    bench.appraise()
    bench.stop("clinic")
    other = Contract(terms=bench.market.replace({"seed": 1}).terms, keys=bench.contract.keys)
    with pytest.raises(InputError, match="was made for another market: seed was 0 and is now 1"):
        bench.start("clinic", other)
    data = bench.scenario.data("clinic")
    data.write_text("".join(data.read_text().splitlines(True)[:-1]))
    with pytest.raises(InputError, match=r"the data of clinic has changed since the market in .* began"):
        bench.start("clinic")


def test_a_member_that_holds_another_contract_is_refused_by_name(bench, tmp_path):
    (tmp_path / "draft.pdf").write_bytes(b"%PDF")
    terms = bench.market.replace({"contract": tmp_path / "draft.pdf"}).terms
    bench.stop("clinic")
    bench.start("clinic", Contract(terms=terms, keys=bench.contract.keys), out="other")
    with pytest.raises(InputError) as refusal:
        bench.appraise()
    assert list(refusal.value.problems) == [
        "clinic agreed to other terms",
        f'contract is null here and "{terms.contract}" at clinic',
    ]


def test_a_node_stops_when_the_operator_sends_it_a_rewritten_report(bench):
    bench.appraise()
    ledger = bench.run / files.LEDGER
    lines = [json.loads(line) for line in ledger.read_text().splitlines()]
    index = next(
        i for i, line in enumerate(lines) if line["author"] == NAMES[0] and line["kind"] == "preview"
    )
    ledger.write_text(ledger.read_text().replace(lines[index]["body"], "0" * 64))
    with pytest.raises(RunError, match="clinic refused to take the records"):
        bench.hand_over(["clinic"])
    wait_until(lambda: bench.nodes["clinic"].error)
    assert f"{NAMES[0]} did not sign this" in str(bench.nodes["clinic"].error)


def test_a_node_that_lost_its_directory_before_bids_is_brought_up_to_date(bench):
    bench.appraise()
    bench.stop("clinic")
    node = bench.start("clinic", out="new")
    bench.hand_over(["clinic"])
    assert (node.out / files.LEDGER).read_bytes() == (bench.run / files.LEDGER).read_bytes()
    assert (node.out / files.PREVIEW).is_file()
