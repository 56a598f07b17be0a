import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import alphatune
from alphatune.records import boosting
from tests.markets import command, flagged, ledger_state, market_file, pair


def test_the_demos_buyers_share_one_price_and_improve_and_its_sellers_have_no_licence(
    capsys, monkeypatch, tmp_path
):
    monkeypatch.setattr(boosting, "_CHEAP_OUTPUTS", 0)  # Trees would add time, and move no bill.
    status, out, _ = command(capsys, "demo", tmp_path)
    result = alphatune.load(tmp_path / "run")
    assert status == 0 and all(name in out for name in result.members)
    assert result.licensed == ["clinic", "post-office"] and out.count(f" {result.price} ") >= 2
    for name in result.licensed:
        assert result.spent[name] == result.price
        assert (
            result.scores[name]["personal"]["loss"]
            < ledger_state(result).assessments[name].scores["unpaid"]["loss"]
        )
    assert all(-result.payments[name] >= result.asks[name] > 0 for name in ("library", "school"))
    assert result.payments["typo-inc"] == 0 and "typo-inc" in flagged(result, "harmful")


def test_the_demo_overwrites_nothing(capsys, tmp_path):
    (tmp_path / "market.toml").write_text("mine")
    assert command(capsys, "demo", tmp_path)[0] == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("market.toml", "mine")]


def test_from_one_table_to_verified_payments_and_predictions(capsys, monkeypatch, tmp_path):
    market_file(tmp_path)
    monkeypatch.chdir(tmp_path)
    pd.concat(pd.read_csv(f"{name}.csv") for name in "abc").to_csv("all.csv", index=False)
    assert command(capsys, "split", "all.csv", "--label", "y", "--out", "parts", "--alpha", "5")[0] == 0
    parts = sorted(Path("parts").iterdir())
    assert command(capsys, "init", *parts, "--label", "y", "--out", "mine.toml")[0] == 0
    shorter = [
        "mine.toml",
        "--set",
        "rounds=4",
        "--set",
        "task.model=linear",
        "--set",
        "personal.trees=false",
    ]
    for arguments in (
        ["check", *shorter],
        ["appraise", *shorter, "--out", "appraisal"],
        ["run", *shorter, "--out", "run", "--appraisal", "appraisal", "--bid", f"{parts[0].stem}=12.34"],
        ["sweep", *shorter, "--out", "sweep", "--member", parts[0].stem, "--amount", "0", "--amount", "9"],
    ):
        status, out, err = command(capsys, *arguments)
        assert status == 0 and parts[0].stem in out, err
    status, out, _ = command(capsys, "verify", "run")
    assert status == 0 and alphatune.load("run").ledger_hash in out
    labelled = pd.read_csv("all.csv")
    labelled.drop(columns="y").iloc[:, ::-1].to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(command(capsys, "predict", "run", "new.csv")[1]))
    assert (predicted["prediction"] == labelled["y"]).mean() > 0.75
    assert list(predicted.filter(like="probability_").sum(axis=1)) == pytest.approx([1] * 270)


def test_bad_data_at_two_members_is_listed_together_with_status_2(capsys, tmp_path):
    path = market_file(tmp_path)
    (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text().replace(",y\n", ",z\n"))
    (tmp_path / "b.csv").write_text("")
    status, out, err = command(capsys, "run", path, "--out", tmp_path / "run")
    assert (status, out) == (2, "") and "a.csv" in err and "b.csv" in err and "Traceback" not in err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--bid", "aa=5"], 2, 'did you mean "a"'),
        (["--bid", "a"], 2, "NAME=AMOUNT"),
        (["--set", "rounds"], 2, "KEY=VALUE"),
        (["--set", "members.b.bid=0.001"], 2, "members.b.bid"),
        (["--set", "task.model=nowhere:factory"], 2, "cannot import"),
        (["--set", "task.model=cnn"], 2, "needs images"),
        (["--set", "training.lr=1e9"], 1, "diverged"),
    ],
)
def test_exit_status_tells_bad_input_from_a_failed_run(arguments, status, said, capsys, tmp_path):
    got, _, err = command(capsys, "run", market_file(tmp_path), "--out", tmp_path / "run", *arguments)
    assert got == status and said in err


def test_help_verify_and_a_bad_market_file_load_neither_torch_nor_pandas(tmp_path):
    market_file(tmp_path)
    alphatune.run(pair({"rounds": 1}), tmp_path / "run")
    script = """
import sys, alphatune.cli
for arguments, status in (["--help"], 0), (["verify", "run"], 0), (["check", "a.csv"], 2):
    try:
        alphatune.cli.main(arguments)
    except SystemExit as stop:
        assert stop.code == status
assert not {"torch", "pandas"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
