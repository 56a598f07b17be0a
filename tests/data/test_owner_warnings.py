"""Warnings that quote a cell reach the cell's owner, and no record."""

import pandas as pd

import alphatune
from tests.deployed.bench import Bench
from tests.deployed.scenario import Scenario
from tests.markets import command, market_file


def spoil(path):
    table = pd.read_csv(path)
    table.loc[40, "q"] = 987_654
    table.to_csv(path, index=False)


def holders(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_an_outlier_is_named_on_this_machine_and_in_no_file_of_the_run(tmp_path, capsys, caplog):
    file = market_file(tmp_path)
    spoil(tmp_path / "b.csv")
    assert "row 42: column 'q' has '987654" in " ".join(command(capsys, "check", file)[1].split())
    alphatune.run(alphatune.Market.from_toml(file), tmp_path / "run", workers=1)
    assert "b.csv, row 42" in caplog.text
    assert holders(tmp_path / "run", b"row 42") == []


def test_a_deployed_member_alone_is_told_of_its_outlier(tmp_path):
    scenario = Scenario(tmp_path, rounds=1)
    spoil(scenario.data("clinic"))
    with Bench(scenario) as bench:
        bench.appraise()
        told = [name for name, node in bench.nodes.items() if "row 42: column 'q'" in "".join(node.said)]
    assert told == ["clinic"]
    assert holders(tmp_path, b"row 42") == []
