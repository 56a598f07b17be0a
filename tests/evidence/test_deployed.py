import pytest

import alphatune
from alphatune.records import files
from tests.console.visits import visiting
from tests.deployed.bench import Bench
from tests.evidence import loans
from tests.report.reading import Page


def test_a_deployed_operator_learns_nothing_of_a_members_own_columns_and_the_member_evaluates_at_home(
    tmp_path,
):
    loans.loans(1, 300, has_own_columns=True).to_csv(tmp_path / "a.csv", index=False)
    market = loans.market(tmp_path / "a.csv", **loans.OWN_KEYS).replace(
        {"rounds": 2, "personal.trees": False}
    )
    with Bench.of(market, dict.fromkeys("abc", "0"), tmp_path) as bench:
        bench.settle()
        bench.hand_over("abc")
    home = bench.nodes["a"].out
    with bench.nodes["a"].endpoint.reporter.running(), visiting(home) as visitor:
        told = visitor.get("data").page.column("columns", "the operator is told")
    assert told["Scorecard"] == told["overdrafts"] == "nothing, not even its name" != told["income"]
    seen = [home / files.SENT, *(path for path in bench.run.rglob("*") if path.is_file())]
    text = " ".join(path.read_bytes().decode("latin-1") for path in seen).lower()
    assert [word for word in (*loans.OWN_WORDS, '"baseline', "use today") if word in text] == []

    own, operator = alphatune.load(home), alphatune.load(bench.run)
    assert own.scores["a"]["baseline"]["loss"] > 0 and "baseline" not in operator.scores["a"]
    assert own.forecasts == {"a": operator.forecasts["a"]} and "forecast" in Page(home / files.PREVIEW).ids
    assert "baseline" in Page(home / files.STATEMENT).ids and files.RESULT in alphatune.verify(home).checked
    assert alphatune.evaluate(home).rows == own.rows["a"]["test"]
    with pytest.raises(alphatune.InputError, match="never leaves it"):
        alphatune.evaluate(bench.run, member="a")
