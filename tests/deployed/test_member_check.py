"""`alphatune member check`, which a member runs alone before it connects."""

import pandas as pd
import pytest

import alphatune
from alphatune.consortium.contracts import read_terms
from alphatune.enrolment import kits
from alphatune.schema import limits
from tests.deployed.scenario import Scenario
from tests.deployed.tripwire import MARKER
from tests.markets import command
from tests.privacy.private_markets import rows


@pytest.fixture
def check(tmp_path, capsys):
    """The command for a member that has not joined yet, whose market file names no data."""
    scenario, node = Scenario(tmp_path, names=("a", "b")), tmp_path / "node"
    kits.write_party(node, kits.Party(member="a"))
    scenario.file.write_text(scenario.text(lambda name: {}))
    scenario.data("b").unlink()

    def run(*options, change=lambda table: table):
        change(pd.read_csv(scenario.data("a"))).to_csv(scenario.data("a"), index=False)
        before = set(tmp_path.rglob("*"))
        result = command(
            capsys, "member", "check", node, scenario.file, "--data", scenario.data("a"), *options
        )
        assert set(tmp_path.rglob("*")) == before
        return result

    return run


def test_files_that_fit_pass_and_what_is_shown_holds_no_ignored_value(check):
    status, shown, _ = check()
    assert status == 0 and "The files of a fit the terms" in shown and "fingerprints of your rows" in shown
    assert '"patient"' in shown and '"mean"' in shown and MARKER not in shown


def test_a_private_member_is_not_told_that_its_scores_will_be_sent(tmp_path, capsys):
    pytest.importorskip("dp_accounting")
    data = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for seed, path in enumerate(data):
        rows(seed).to_csv(path, index=False)
    file = alphatune.init(data, "y", tmp_path / "market.toml", epsilon=8)
    kits.write_party(tmp_path / "node", kits.Party(member="a"))
    status, shown, _ = command(capsys, "member", "check", tmp_path / "node", file, "--set", "rounds=1")
    assert status == 0 and "it sends noisy model updates and gradients, and your offer" in shown


def test_a_file_without_the_label_is_refused(check):
    status, _, said = check(change=lambda table: table.drop(columns="y"))
    assert status == 2 and "'y'" in said.replace('"', "'")


def test_a_model_that_fails_on_the_members_rows_is_found_before_it_connects(
    check, tmp_path_factory, monkeypatch
):
    (folder := tmp_path_factory.mktemp("tripwire")).joinpath("fail").touch()
    monkeypatch.setenv("TRIPWIRE", str(folder))
    status, shown, said = check()
    assert status == 2 and "row 17" in said and '"mean"' in shown


def test_what_the_others_rows_may_mend_is_said_to_be_judged_alone(check):
    status, _, said = check(change=lambda table: table.assign(y=0))
    assert status == 2 and "judged on your rows alone" in said


def test_a_model_past_the_limit_is_refused(check, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DEPLOYED_MODEL_BYTES", 100)
    status, _, said = check()
    assert status == 2 and "a deployed market's limit is" in said


def test_a_database_url_given_as_data_keeps_its_password_out_of_the_message(tmp_path, capsys):
    scenario, node = Scenario(tmp_path, names=("a", "b")), tmp_path / "node"
    kits.write_party(node, kits.Party(member="a"))
    url = "nosuchdialect://ann:hunter2@localhost/ward"  # No driver has this name, so no connection is tried.
    status, shown, said = command(capsys, "member", "check", node, scenario.file, "--data", url)
    assert status == 2 and "nosuchdialect://ann@localhost/ward" in said and "hunter2" not in shown + said


def test_a_member_given_by_its_data_alone_takes_other_data_and_other_keys(tmp_path):
    file, old, new = tmp_path / "market.toml", tmp_path / "old.csv", tmp_path / "new.csv"
    file.write_text('rules.reserve = "1"\nmembers = { a = "old.csv", b = "b.csv" }')
    old.touch()
    new.touch()
    assert read_terms(file, {}, "a", new)[1]["a"].data == new
    config = read_terms(file, {"members.a.bid": "5"}, "a")[1]["a"]
    assert (config.data, config.bid) == (old, "5.00")
