"""The tutorial, followed as a newcomer follows it: every block is run, in order, in an empty folder."""

import csv
import re
import shlex
from decimal import Decimal
from pathlib import Path

import alphatune
from tests.markets import command

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")


def follow(capsys):
    """Run the tutorial's blocks, and return what each of its commands printed."""
    printed = {}
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", TUTORIAL):
        if language == "python":
            exec(text, {})
        elif language == "toml":
            Path("market.toml").write_text(text)
        elif language == "sh":
            for line in re.findall(r"(?m)^alphatune (.*)", text):
                words = shlex.split(line, comments=True)
                status, printed[words[0]], errors = command(capsys, *words)
                assert status == 0, (line, errors)
    return printed


def test_the_tutorials_commands_do_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    printed, result = follow(capsys), alphatune.load("run")
    assert list(result.licensed) == ["north"]
    assert 0 < result.payments["north"] == result.price <= 700 and result.payments["east"] == 0
    assert -result.payments["south"] >= 300 and -result.payments["west"] >= 200
    assert result.scores["north"]["personal"]["loss"] < result.scores["north"]["solo"]["loss"]
    with Path("run/netted.csv").open(encoding="utf-8-sig") as debts:
        assert sum(Decimal(debt["amount"]) for debt in csv.DictReader(debts)) == result.price
    assert len(printed["predict"].splitlines()) == len(Path("new.csv").read_text().splitlines())
    pages = re.findall(r"`([\w/-]+\.html)`", TUTORIAL)
    assert pages and [page for page in pages if not Path(page).exists()] == []
