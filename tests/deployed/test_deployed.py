"""One short market with a real server and three nodes, each party in its own directory."""

import json
import shutil
import subprocess
import zipfile
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import alphatune
from alphatune.console import address
from alphatune.consortium import status
from alphatune.enrolment.keys import Signer
from alphatune.records import files, ledger
from alphatune.records.reader import LedgerReader
from alphatune.records.store import read_state
from tests.deployed.processes import Consortium, Namespace, wait_until
from tests.deployed.scenario import NAMES, Scenario
from tests.deployed.tripwire import MARKER
from tests.markets import outcome

OPERATORS_MARKER = "zk4-operators-marker"
FORGED_SEAL = files.sha256(b"other scores")


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """The operator first tries other terms, then meets a member's failure, and then runs to the end."""
    scenario, seen = Scenario(tmp_path_factory.mktemp("deployed"), rounds=3), {}
    with Namespace() as namespace:
        consortium = Consortium(namespace, scenario)
        for folder in (
            consortium.office,
            consortium.office / "consortium",
            consortium.office / "consortium/kit",
        ):
            (folder / "private.txt").write_text(OPERATORS_MARKER)
        seen["check"] = consortium.as_member(
            "clinic", "check", "node", "market.toml", "--json", "--data", scenario.data("clinic")
        )
        (switch := scenario.home("clinic") / "fail").touch()
        (nodes := consortium.nodes())["clinic"].says("Still dialling")
        seen["other terms"] = consortium.operator("--set", "rules.reserve=6").ends(2)
        seen["failure"] = consortium.operator().ends(1)
        switch.unlink()
        seen["stopped"] = json.loads(consortium.as_operator("status", "run", "--json"))
        operator = consortium.operator()
        wait_until(lambda: all((consortium.out(name) / files.PREVIEW).exists() for name in NAMES), operator)
        seen["listeners"] = subprocess.check_output([*namespace.prefix, "ss", "-Hltun"], text=True)
        for name in NAMES[:2]:
            consortium.bid(name)
        operator.says("Waiting for clinic (no bid yet).")
        wait_until(lambda: status.read(consortium.run).waiting_for == {"clinic": "no-bid"}, operator)
        seen["before the last bid"] = read_state(consortium.run)
        seen["status"] = [consortium.as_operator("status", "run", *option) for option in ([], ["--json"])]
        consortium.bid("clinic")
        seen["operator"] = operator.ends()
        seen |= {name: node.ends() for name, node in nodes.items()}
        seen["settled"] = json.loads(consortium.as_operator("status", "run", "--json"))
    return SimpleNamespace(scenario=scenario, consortium=consortium, seen=seen)


def test_the_models_and_payments_are_the_local_engines_bit_for_bit(market):
    assert outcome(market.consortium.run) == market.scenario.plain_outcome()


def test_the_operator_sees_who_is_connected_and_how_far_the_market_is(market):
    assert "3 of 3 members connected" in market.seen["operator"]
    assert "Tuning 3/3 rounds" in market.seen["operator"]


def test_a_second_terminal_shows_the_phase_who_is_connected_and_who_is_awaited(market):
    text, shown = market.seen["status"][0], json.loads(market.seen["status"][1])
    assert "Phase: commit." in text and "Waiting for clinic (no bid yet)." in text
    assert (shown["running"], shown["phase"], shown["waiting_for"]) == (
        True,
        "commit",
        {"clinic": "no-bid"},
    )
    assert sorted(shown["connected"]) == sorted(NAMES)


def test_the_status_of_a_market_that_is_not_running_comes_from_its_ledger(market):
    shown = [
        [
            market.seen[when][key]
            for key in ("running", "phase", "round", "rounds", "connected", "waiting_for")
        ]
        for when in ("stopped", "settled")
    ]
    assert shown == [[False, "agree", None, None, [], {}], [False, "settled", None, None, [], {}]]


def test_a_members_check_shows_the_very_bytes_that_its_node_then_sends(market):
    log = map(json.loads, (market.consortium.out("clinic") / files.SENT).read_text().splitlines())
    (described,) = {line["body"] for line in log if line["request"] == "describe"}
    assert described in market.seen["check"].splitlines()


def test_a_node_says_why_it_cannot_connect_and_when_it_has(market):
    assert "Cannot reach the operator at localhost:8002: connection refused." in market.seen["clinic"]
    assert "Connected to the operator at localhost:8002." in market.seen["clinic"]


def test_the_only_sockets_that_listen_are_the_servers_and_the_consoles_on_loopback(market):
    ports = [8002, *(address.read(market.consortium.out(name)).port for name in NAMES)]
    listening = [line.split()[4] for line in market.seen["listeners"].splitlines()]
    assert sorted(listening) == sorted(f"127.0.0.1:{port}" for port in ports)


def test_a_node_without_a_terminal_keeps_its_consoles_secret_out_of_its_output(market):
    assert "alphatune member console out" in market.seen["clinic"]
    assert address.read(market.consortium.out("clinic")).secret not in market.seen["clinic"]


def test_changed_terms_are_refused_with_the_difference_named(market):
    assert 'rules.reserve is "6.00" here and "5.00" at' in market.seen["other terms"]
    assert any("Refused the operator's terms" in market.seen[name] for name in NAMES)


def test_no_bid_is_opened_until_everyone_has_committed(market):
    assert market.seen["before the last bid"].bids == {}


@pytest.mark.parametrize("name", NAMES)
def test_a_member_receives_the_models_and_verifies_its_payment_on_its_own_disk(market, name):
    run, out = market.consortium.run, market.consortium.out(name)
    for file in (files.MODEL, files.FEDAVG, files.LEDGER, files.PAYMENTS):
        assert (out / file).read_bytes() == (run / file).read_bytes()
    verification = alphatune.verify(out)
    assert verification.payments == alphatune.load(run).payments
    assert f"the terms and every member's key, against those that {name} agreed to" in verification.checked
    assert f"{abs(verification.payments[name])} USD. The records verify." in market.seen[name]
    assert verification.ledger_hash in (out / files.STATEMENT).read_text()
    debts = [line.split(",") for line in (run / files.NETTED).read_text().splitlines()]
    own = [f"{files.INVOICES}/{debt[0]}.html" for debt in debts if name in debt[1:3]]
    assert sorted(out.glob(f"{files.INVOICES}/*")) == [out / invoice for invoice in own]
    assert all((out / invoice).read_bytes() == (run / invoice).read_bytes() for invoice in own)


def test_a_member_gets_no_other_members_scores(market):
    out = market.consortium.out("clinic")
    lines = [json.loads(line) for line in (out / files.LEDGER).read_text().splitlines()]
    opened = [json.loads(line)["number"] for line in (out / files.OPENINGS).read_text().splitlines()]
    assert {lines[number - 1]["author"] for number in opened} == {"clinic"}
    assert list(alphatune.load(out).scores) == ["clinic"]


def test_a_members_log_has_every_report_of_its_in_the_ledger(market):
    out = market.consortium.out("clinic")
    logged = {json.loads(line)["signature"] for line in (out / files.SENT).read_text().splitlines()}
    lines = map(json.loads, (out / files.LEDGER).read_text().splitlines())
    assert {line["signature"] for line in lines if line["author"] == "clinic"} == logged - {None}


def test_a_ledger_with_a_rewritten_report_and_a_recomputed_chain_is_refused(market, tmp_path):
    for copy in (market.consortium.run, market.consortium.out(NAMES[0])):
        forge(copy, forged := tmp_path / copy.name, {})
        with pytest.raises(alphatune.VerificationError, match="clinic did not sign this"):
            alphatune.verify(forged)


def test_a_member_also_refuses_a_rewritten_ledger_that_is_signed_with_other_keys(market, tmp_path):
    signers = {name: Signer(Ed25519PrivateKey.generate()) for name in NAMES}
    forge(market.consortium.out(NAMES[0]), tmp_path / "forged", signers)
    assert read_state(tmp_path / "forged").appraised
    assert FORGED_SEAL in (tmp_path / "forged" / files.LEDGER).read_text()
    with pytest.raises(alphatune.VerificationError, match=r"the ledger has members\..*\.key = .* agreed to"):
        alphatune.verify(tmp_path / "forged")


def forge(original, folder, signers):
    """Copy a directory, with the seal of the scores that clinic reported changed and the chain mended.

    With `signers`, the appraisal is kept and signed anew under their keys.
    """
    shutil.copytree(original, folder)
    (folder / files.OPENINGS).unlink()
    reader = LedgerReader()
    state, previous, text = reader.state, ledger.GENESIS, ""
    for line in map(json.loads, (folder / files.LEDGER).read_text().splitlines()):
        if (line["kind"], line["author"]) == ("preview", "clinic"):
            line["body"] = FORGED_SEAL
        if signers and line["kind"] == "opened":
            keys = {name: signer.public_key for name, signer in signers.items()}
            line["body"] = json.dumps(json.loads(line["body"]) | {"keys": keys})
        if line["author"] in signers:
            said = (line[field] for field in ("kind", "round", "author", "asked", "body"))
            line["signature"] = signers[line["author"]].sign(ledger.line_statement(state.anchor, *said))
        raw = ledger.Line(**line | {"previous": previous}).model_dump_json()
        previous, text = files.sha256(raw.encode()), f"{text}{raw}\n"
        if signers:
            reader.read([f"{raw}\n".encode()])
            if state.appraised:
                break
    (folder / files.LEDGER).write_text(text)


def test_a_marker_file_at_the_operator_is_nowhere_on_a_members_disk(market):
    paths = [path for name in NAMES for path in market.scenario.home(name).rglob("*") if path.is_file()]
    assert {"log.txt", "ledger.jsonl", "roster.zip"} <= {path.name for path in paths}
    assert not any(OPERATORS_MARKER.encode() in path.read_bytes() for path in paths)


def test_a_marker_in_a_members_rows_path_and_exception_is_nowhere_on_the_operators_disk(market):
    data = market.scenario.data("clinic")
    assert (
        MARKER in data.read_text() and MARKER in str(data) and f"row 17 is {MARKER}" in market.seen["clinic"]
    )
    assert "clinic failed to agree, so nobody pays" in market.seen["failure"]
    paths = [path for path in market.consortium.office.rglob("*") if path.is_file()]
    assert {"log.txt", "ledger.jsonl", "checkpoint.safetensors"} <= {path.name for path in paths}
    for path in paths:
        assert MARKER.encode() not in bytes(path) + path.read_bytes(), path
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                assert not any(MARKER.encode() in archive.read(name) for name in archive.namelist()), path
