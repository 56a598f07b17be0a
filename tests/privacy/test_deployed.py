"""A private market between real nodes and an operator, in one process."""

import shutil
from functools import partial
from types import SimpleNamespace

import pytest

import alphatune
from tests.deployed.bench import Bench
from tests.privacy import private_markets


def test_the_operator_gets_no_scores_and_a_restarted_node_spends_nothing_more(tmp_path):
    bids = {"a": "100", "b": "0"}
    market = partial(private_markets.market, {"audit.keep": "all"})
    scenario = SimpleNamespace(market=market, folder=tmp_path, names="ab", home=tmp_path.joinpath, bids=bids)
    with Bench(scenario) as bench:
        context = bench.appraise()
        log = (spent := bench.nodes["a"].out / "privacy/spent.jsonl").read_bytes()
        bench.stop("a")
        bench.start("a")
        assert spent.read_bytes() == log
        bench.trade(context)
        bench.hand_over("ab")
    operators, own = alphatune.load(bench.run), alphatune.load(tmp_path / "a/out")
    assert (operators.scores, [*own.scores]) == ({}, ["a"])
    assert operators.privacy == own.privacy and 7.5 < own.privacy["a"]["epsilon"] <= 8
    assert alphatune.verify(bench.run).payments == alphatune.verify(own.directory).payments
    assert not [*bench.run.rglob("secret")]
    assert alphatune.audit(own.directory, market(), tasks=8).members["a"].escape < 1
    at_operator = alphatune.audit(bench.run, market())
    assert at_operator.passed and at_operator.operator.steps > 4


def test_a_node_refuses_an_older_copy_of_its_account_and_says_what_a_new_market_would_spend(tmp_path):
    with Bench.of(private_markets.market(), {"a": "100", "b": "0"}, tmp_path) as bench:
        older = shutil.copytree(account := tmp_path / "a/out/privacy", tmp_path / "older")
        bench.appraise()
        bench.stop("a")
        shutil.copytree(older, account, dirs_exist_ok=True)
        with pytest.raises(alphatune.RunError, match=r"holds 0 of the 10 answers given.*up to ε = 16"):
            bench.start("a")


def test_a_node_whose_own_scores_or_pages_fail_goes_on_as_if_they_had_not(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("alphatune.member.assessment.assess", lambda *_: 1 / 0)
    monkeypatch.setattr("alphatune.report.pages.preview", lambda *_: 1 / 0)
    with Bench.of(private_markets.market(), {"a": "100", "b": "0"}, tmp_path) as bench:
        bench.settle()
        bench.hand_over("ab")
    assert "A page of a cannot be drawn" in caplog.text
    assert (tmp_path / "a/out/statement.html").is_file()
