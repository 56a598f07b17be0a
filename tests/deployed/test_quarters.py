"""A priced market between nodes, and the quarters after it."""

import shutil
from unittest import mock

import pandas as pd
import pytest
import safetensors.numpy

import alphatune
from alphatune.auditing.handover import check_finding
from alphatune.auditing.history import History
from alphatune.consortium import decisions
from alphatune.consortium.contracts import read_terms
from alphatune.consortium.verifying_member import VerifyingMember
from alphatune.member import sold_rows
from alphatune.records import files
from alphatune.serving import earlier_models
from tests.deployed.bench import Bench
from tests.market.test_shared_rows import table

TABLES = {"buyer": table(0, 60), "north": table(1), "south": table(2)}
BIDS = dict.fromkeys(TABLES, "0")
TERMS = """\
rounds = 3
appraisal = {{ rounds = 2, folds = 2 }}
personal = {{ trees = false }}
rules = {{ reserve = "5" }}
task = {{ label = "label", model = "linear" {start} }}
members.buyer = {{ data = "buyer.csv" }}
members.north = {{ data = "north.csv", ask = "50" }}
members.south = {{ data = "south.csv", ask = "5000" }}
"""


def write(folder, tables, start=None):
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    (folder / "market.toml").write_text(TERMS.format(start=f', start_from = "{start}"' if start else ""))
    return folder / "market.toml"


class Quarter(Bench):
    """Each node reads the market file for itself. Only the buyer, who holds the start, has its directory."""

    def start(self, name):
        folder = self.scenario.folder
        own = (
            {"task.start_from": "../first/buyer/out"}
            if name == "buyer" and self.market.terms.task.start
            else {}
        )
        terms, _ = read_terms(folder / "market.toml", own, name, out=folder / name / "out")
        return super().start(name, self.contract.model_copy(update={"terms": terms}))


def trade(file, start=None, restarted=()):
    folder = file.parent
    market = alphatune.Market.from_toml(file, {"task.start_from": str(start)} if start else {})
    with Quarter.of(market, BIDS, folder, undecided=("buyer", "south"), kits=folder.parent / "kits") as bench:
        context = bench.appraise()
        for name in restarted:
            bench.stop(name)
            bench.start(name)
        decisions.offer(folder / "buyer/out", "0", limit="1000")
        decisions.offer(folder / "south/out", "0", ask="40")
        bench.trade(context)
        bench.hand_over(TABLES)
        assert [node.error for node in bench.nodes.values()] == [None] * 3
    return alphatune.load(bench.run)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The first quarter's result, and each model and model file that reached a node."""
    received, answer, copy = {name: [] for name in TABLES}, VerifyingMember.answer, VerifyingMember.copy

    def answering(member, tasks):
        received[member.pinned.member] += [m.parameters for task in tasks for m in task.request.models_sent]
        return answer(member, tasks)

    def copying(member, lines, openings, models):
        received[member.pinned.member] += models
        copy(member, lines, openings, models)

    with mock.patch.multiple(VerifyingMember, answer=answering, copy=copying):
        return trade(write(tmp_path_factory.mktemp("quarters") / "first", TABLES)), received


def described(run, folder):
    folder.mkdir()
    (folder / "start.json").write_text(earlier_models.read(run).model_dump_json())
    return "start.json"


def test_a_lowered_ask_is_bought_and_a_seller_without_a_licence_is_sent_no_final_model(first):
    result, received = first
    assert (result.licensed, result.trained, result.asks["south"]) == (["buyer"], list(TABLES), 40)
    assert result.payments["south"] <= -40 and result.payments["north"] <= -50
    assert result.payments["buyer"] == result.price <= result.limits["buyer"] == 1000
    final = {
        float(x) for a in safetensors.numpy.load_file(result.directory / files.MODEL).values() for x in a.flat
    }
    for name, items in received.items():
        out = result.directory.parent / name / "out"
        has_weights = any(final >= set(item.tolist()) for item in items if not isinstance(item, str))
        has_file = files.MODEL in [item for item in items if isinstance(item, str)]
        assert has_weights == has_file == (out / files.MODEL).exists() == (name == "buyer")
        assert alphatune.verify(out).payments == result.payments
        assert (out / files.STATEMENT).is_file()


def test_a_seller_without_a_licence_is_audited_at_home_and_the_operator_without_any_data(first, tmp_path):
    run, file = first[0].directory, shutil.copy(first[0].directory.with_name("market.toml"), tmp_path)
    for tasks in (2, 20):
        finding = alphatune.audit(
            run.parent / "south/out", file, tasks=tasks, data=run.with_name("south.csv")
        )
        assert finding and len(finding.members["south"].replayed) == min(
            tasks, finding.members["south"].tasks
        )
        assert "drawn ones" in check_finding(run, finding)[-1]
    finding = alphatune.audit(run, file)
    assert finding and finding.operator.steps == 2 and not finding.members
    node = History(run.parent / "south/out")
    assert not any(task.answered in node.archive for step in node.steps for task in node.tasks(step, "south"))


def test_a_second_quarter_on_the_same_rows_bills_nothing_though_sellers_have_only_their_kits(first):
    run = first[0].directory
    folder = run.parents[1] / "second"
    again = {name: rows.sample(frac=1, random_state=0) for name, rows in TABLES.items()}
    file = write(folder, again, described(run, folder))
    second = trade(file, run, restarted=["north"])
    assert not any(second.payments.values()) and second.licensed == ["buyer"]
    for name in ("north", "south"):
        assert alphatune.verify(folder / name / "out").payments == second.payments
        assert not {files.MODEL, files.START} & {path.name for path in (folder / name / "out").iterdir()}
    assert alphatune.audit(folder / "north/out", file, tasks=3)

    third = run.parents[1] / "third"
    more = again | {"north": pd.concat([again["north"], table(3)])}
    file, kit = write(third, more, described(second.directory, third)), run.parents[1] / "kits/north"
    terms, configs = read_terms(file, {}, "north")
    assert sold_rows.open_holdings("north", configs["north"], terms, third, kit).data.is_new.sum() == 200
    (kit / "sold" / f"{second.ledger_hash[:16]}.safetensors").unlink()
    missed = terms.with_start(terms.task.start.model_copy(update={"fingerprints": {}}))
    assert sold_rows.open_holdings("north", configs["north"], missed, third, kit).data.is_new.sum() == 200
