"""A deployed member's account of what its rows have spent in all markets."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune.coordinator import loop
from alphatune.enrolment import kits
from alphatune.privacy.lifetime import Claim, LifetimeAccount
from alphatune.records import phases
from alphatune.schema.profile import Budget
from tests.deployed.bench import Bench
from tests.markets import command
from tests.privacy import private_markets
from tests.privacy.test_same_rows import cells, numbered, ward

BIDS = {"a": "100", "b": "0"}


def claim(key, table, epsilon=3.0, groups=None):
    return Claim(f"{key:064x}", None, Budget(epsilon=epsilon, delta=1e-5), cells(table), groups)


@pytest.fixture
def account(tmp_path):
    """An account in which the rows of `ward(0)` have spent ε = 3."""
    opened = LifetimeAccount(tmp_path)
    opened.reserve(claim(0, ward(0)), tmp_path / "first", has_answered=True)
    return opened


def test_the_cap_is_the_first_budget_and_counts_for_each_row(account, tmp_path):
    account.reserve(claim(1, ward(1)), tmp_path / "new rows", has_answered=True)
    with pytest.raises(alphatune.InputError, match=r"total to ε = 4 at δ = 1e-05. Your cap is ε = 3"):
        account.require_room(claim(2, ward(2), 4))
    both = claim(2, pd.concat([ward(0)[:5], ward(1)]))
    with pytest.raises(alphatune.InputError, match=r"5 of your 305 rows.*--epsilon 6 --delta 2e-05$"):
        account.require_room(both)
    account.set_cap(6, None)
    with pytest.raises(alphatune.InputError, match="Your cap is ε = 6 at δ = 1e-05"):
        account.require_room(both)
    account.set_cap(None, 2e-5)
    account.require_room(both)
    with pytest.raises(alphatune.InputError, match="total to ε = 9"):
        account.require_room(replace(both, groups=np.zeros(305, int)))


def test_budgets_that_add_up_to_the_cap_fit_it(tmp_path):
    (account := LifetimeAccount(tmp_path)).set_cap(0.3, 2e-5)
    for key, epsilon in enumerate([0.1, 0.2]):
        account.reserve(claim(key, numbered(ward(key), 1), epsilon), tmp_path / str(key), has_answered=True)
    assert account.read().markets[-1].total.epsilon == 0.3


def test_of_several_nodes_that_start_at_once_one_passes(tmp_path):
    def start(own):
        with suppress(alphatune.InputError):
            LifetimeAccount(tmp_path).reserve(own, tmp_path / own.key, has_answered=False)
            return True

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(start, [claim(key, ward(0)) for key in range(4)])].count(True) == 1


def test_a_killed_nodes_reservation_does_not_hold_up_its_own_directory(tmp_path):
    account = LifetimeAccount(tmp_path)
    for key in range(2):
        account.reserve(claim(key, ward(0), 3 + key), tmp_path / "out", has_answered=False)
    assert [market.budget.epsilon for market in account.read().markets] == [4]


DAMAGE = {
    "lost": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"3", b"1")),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", ["account.json", "cells-*"])
def test_a_damaged_account_is_refused(account, tmp_path, file, damage):
    DAMAGE[damage](*(tmp_path / "privacy").glob(file))
    with pytest.raises(alphatune.InputError, match="is not known, so no private market can run"):
        account.reserve(claim(1, ward(1)), tmp_path / "second", has_answered=False)


def test_the_account_is_closed_to_others_and_a_later_format_asks_for_an_upgrade(account, tmp_path):
    assert not any(path.stat().st_mode & 0o77 for path in [tmp_path / "privacy", *tmp_path.glob("privacy/*")])
    (path := tmp_path / "privacy/account.json").write_text(path.read_text().replace('t": 1', 't": 2', 1))
    with pytest.raises(alphatune.InputError, match="upgrade alphatune"):
        account.read()


def test_a_node_refuses_a_second_market_on_its_rows_until_its_member_raises_the_cap(tmp_path, capsys):
    market, node = private_markets.market({"rounds": 2}), tmp_path / "kits/a"
    kits.write_party(node, kits.Party(member="a"))

    def bench(folder):
        return Bench.of(market, BIDS, tmp_path / folder, kits=node.parent)

    with bench("void") as void:
        loop.run(void.agree_schema(), void.store, lambda *_: None, before=phases.APPRAISE)
        assert "is reserved" in " ".join(command(capsys, "member", "privacy", node)[1].split())
        loop.void(void.store, "called off")
        void.hand_over("ab")
    assert "Nothing has been spent" in command(capsys, "member", "privacy", node)[1]
    with bench("first") as first:
        first.appraise()
        spent = LifetimeAccount(node).read()
        first.stop("a")
        first.start("a")
    assert LifetimeAccount(node).read() == spent and [m.has_answered for m in spent.markets] == [True]

    with pytest.raises(alphatune.InputError, match="200 of your 200 rows") as refusal:
        bench("second")
    assert not (tmp_path / "second/a/out/sent.jsonl").read_bytes()
    private_markets.rows(0)[::-1].to_csv(tmp_path / "a.csv", index=False)
    private_markets.rows(1).to_csv(tmp_path / "b.csv", index=False)
    file = alphatune.init([tmp_path / "a.csv", tmp_path / "b.csv"], "y", tmp_path / "market.toml", epsilon=8)
    check = "member", "check", node, file, "--set", "rounds=1"
    status, _, said = command(capsys, *check)
    assert status == 2 and "--epsilon 16 --delta 2e-05" in said

    status, shown, _ = command(capsys, *str(refusal.value).rpartition(": alphatune ")[2].split())
    assert status == 0 and "The cap is ε = 16 at δ = 2e-05" in shown
    assert command(capsys, *check)[0] == 0
    shutil.rmtree(node.with_name("b"))
    with bench("third"):
        assert LifetimeAccount(node).read().markets[-1].total.epsilon == 16


@pytest.mark.parametrize("options", [["--epsilon", "nan"], ["--delta", "1"], ["--epsilon", "5"]])
def test_a_cap_that_is_no_budget_is_refused(options, tmp_path, capsys):
    kits.write_party(tmp_path, kits.Party(member="a"))
    assert command(capsys, "member", "privacy", tmp_path, *options)[0] == 2
    assert LifetimeAccount(tmp_path).read().cap is None
