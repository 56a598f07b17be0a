"""An operator or a member that sends something other than the protocol gives."""

import json

import numpy as np
import pytest

from alphatune.coordinator import loop
from alphatune.errors import InputError, RunError
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Task
from alphatune.records import files, ledger, phases
from alphatune.records.member_log import Contract
from tests.deployed.bench import Bench
from tests.deployed.processes import wait_until
from tests.deployed.scenario import NAMES, Scenario


@pytest.fixture
def bench(tmp_path):
    with Bench(Scenario(tmp_path, rounds=1, model='model = "linear"')) as opened:
        yield opened


def refusal_of_the_records(bench):
    bench.restart_operator()
    with pytest.raises(RunError, match="clinic refused to take the records"):
        bench.hand_over(["clinic"])
    wait_until(lambda: bench.nodes["clinic"].error)
    return str(bench.nodes["clinic"].error)


def test_a_node_stops_when_the_operator_drops_a_report_that_it_signed(bench):
    commit = bench.store.commit

    def dropping(entries, *rest):
        commit([entry for entry in entries if (entry.kind, entry.author) != ("score", "clinic")], *rest)

    bench.store.commit = dropping
    loop.run(bench.agree_schema(), bench.store, lambda *_: None, before=phases.PERSONAL)
    assert "the ledger lacks the answer to" in refusal_of_the_records(bench)


def test_a_node_stops_when_the_operator_misstates_a_payment(bench):
    context = bench.agree_schema()
    loop.run(context, bench.store, lambda *_: None, before=phases.TUNE)
    *earlier, last = (bench.run / files.LEDGER).read_text().splitlines()
    line = ledger.Line.model_validate_json(last)
    cleared = json.loads(line.body)
    cleared["payments"] = dict.fromkeys(NAMES, "0.00") | {NAMES[0]: "-1.00", "clinic": "1.00"}
    forged = line.model_copy(update={"body": json.dumps(cleared)}).model_dump_json()
    (bench.run / files.LEDGER).write_text("\n".join([*earlier, forged, ""]))
    assert "payments" in refusal_of_the_records(bench)


def test_a_node_refuses_a_contract_with_another_key_for_any_member(bench):
    bench.contract = Contract(terms=bench.contract.terms, keys=bench.contract.keys | {NAMES[0]: "0" * 64})
    bench.restart_operator()
    task = Task(key=Key(member="clinic", phase="agree", round=0, slot=0), request=m.Describe())
    with pytest.raises(InputError, match=r"clinic agreed to other terms\n.*key is \"0000"):
        list(bench.federation.ask([task]))
    assert (bench.nodes["clinic"].out / files.SENT).read_text() == ""


def test_a_node_tries_only_so_many_schemas_on_its_rows(bench):
    agreed = bench.agree_schema().agreed

    def propose(number):
        request = m.Agree(data_schema=agreed.data_schema, network=f"{number:064}")
        list(
            bench.federation.ask(
                [Task(key=Key(member="clinic", phase="agree", round=0, slot=0), request=request)]
            )
        )

    for number in range(9):
        propose(number)
    bench.stop("clinic")
    bench.start("clinic")
    with pytest.raises(RunError, match="clinic refused to agree"):
        propose(9)


@pytest.mark.parametrize(
    "spoil", [lambda array: array[:-1], lambda array: array * np.float32("nan")], ids=["shape", "not finite"]
)
def test_a_malformed_reply_stops_the_market_and_nobody_pays(bench, spoil):
    member = bench.nodes["clinic"].member
    answer = member.answer

    def spoiling(tasks):
        return [
            reply.model_copy(update={"arrays": reply.arrays | {"0": spoil(reply.arrays["0"])}})
            if reply.arrays and reply.key.phase == phases.APPRAISE.name
            else reply
            for reply in answer(tasks)
        ]

    member.answer = spoiling
    with pytest.raises(RunError, match=r"the reply of clinic \(appraise, round 1\) was refused"):
        bench.settle()
    assert not bench.store.state.appraisal_rounds
