from decimal import Decimal

import pytest

import alphatune
from alphatune.api.market import resolved
from alphatune.market_file.parsing import parse_assignment
from tests.markets import LEAN, market, market_file, member_data

URL = "postgresql://reader:s3cret@localhost/wards"


def problems(build):
    with pytest.raises(alphatune.InputError) as refusal:
        build()
    return refusal.value.problems


def test_every_problem_in_a_market_file_is_listed_at_once_with_its_key(tmp_path):
    path = tmp_path / "market.toml"
    path.write_text(
        'ruonds = 3\nlr = 0.1\n[training]\nepochs = 0\n[appraisal]\nmetric = "acuracy"\n'
        '[members.a]\ndata = "market.tom"\nbid = -5\n[members.b]\ndtaa = "b.csv"\n'
    )
    found = dict(problem.split(": ", 1) for problem in problems(lambda: alphatune.Market.from_toml(path)))
    assert set(found) == {
        *("ruonds", "lr", "training.epochs", "appraisal.metric", "rules.reserve"),
        *("members.a.data", "members.a.bid", "members.b.data", "members.b.dtaa"),
    }
    hints = {
        "ruonds": "rounds",
        "lr": "training.lr",
        "appraisal.metric": "accuracy",
        "members.b.dtaa": "data",
    }
    for key, hint in (hints | {"members.a.data": "market.toml"}).items():
        assert "did you mean" in found[key] and hint in found[key].split("did you mean")[1]


@pytest.mark.parametrize(
    "bid", ["-5", "nan", "inf", "1e400", '"1,50"', '"10.005"', "1.000", "true", '""', '"$5"']
)
def test_a_malformed_bid_is_refused_with_the_name_and_an_example(bid, tmp_path):
    path = market_file(tmp_path)
    path.write_text(path.read_text().replace('bid = "100"', f"bid = {bid}"))
    (problem,) = problems(lambda: alphatune.Market.from_toml(path))
    assert problem.startswith("members.a.bid") and '"1250.00"' in problem


def test_money_in_a_file_never_passes_through_a_float_and_a_float_from_python_is_refused(tmp_path):
    path = market_file(tmp_path)
    path.write_text(path.read_text().replace('bid = "100"', "bid = 900719925474099.37"))
    the_market = alphatune.Market.from_toml(path, LEAN | {"rounds": 1})
    assert alphatune.run(the_market, tmp_path / "run").bids["a"] == Decimal("900719925474099.37")
    assert "float" in problems(lambda: alphatune.run(market(), tmp_path / "other", {"a": 0.1}))[0]


@pytest.mark.parametrize(("currency", "reserve"), [("jpy", "5"), ("KWD", "5.000"), ("EUR", "5.00")])
def test_a_currency_brings_its_own_minor_unit(currency, reserve):
    rules = market({"rules.currency": currency}).terms.rules
    assert (rules.currency, rules.reserve) == (currency.upper(), reserve)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace('"linear"', "'Linear'").replace(" = ", "\t=  ").encode(),
    ],
)
def test_a_resaved_market_file_has_the_same_terms(resave, tmp_path):
    path = market_file(tmp_path)
    clean = alphatune.Market.from_toml(path).terms
    path.write_bytes(resave(path.read_text()))
    assert alphatune.Market.from_toml(path).terms == clean


@pytest.mark.parametrize(
    ("resave", "cause"),
    [
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: text.replace('"y"', "“y”").encode(), "straight quotes"),
        (lambda text: (text + '[members.a]\ndata = "b.csv"').encode(), "appears once"),
    ],
)
def test_a_market_file_that_is_not_toml_names_the_cause(resave, cause, tmp_path):
    path = market_file(tmp_path)
    path.write_bytes(resave(path.read_text()))
    assert cause in problems(lambda: alphatune.Market.from_toml(path))[0]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"members": {"a": member_data(0)}}, "from 2 to 1000 members"),
        ({"members": dict.fromkeys(map(str, range(1001)), member_data(0))}, "from 2 to 1000 members"),
        ({"members.A": member_data(0)}, "confused"),
        ({"rules.reserve": 0}, "above zero"),
        ({"rules.currency": "dollars"}, "ISO 4217"),
        ({"preset": "paper", "rounds": 2}, "cannot narrow 27 candidates at rate 3"),
        ({"training.lr": []}, "at least one value"),
        ({"training.lr": float("nan")}, "finite"),
        ({"training": 3}, "should be a table"),
        ({"training.epochs": 2, "training.steps": 5}, "either"),
        ({"appraisal.method": "first-order", "training.server": "fedadam"}, "plain SGD steps"),
        ({"appraisal.method": "first-order", "appraisal.metric": "f1"}, "gradient"),
        ({"tuning.metric": "mine:metric", "tuning.direction": "maximize"}, "steering needs a gradient"),
        ({"appraisal.metric": "mine:metric"}, "appraisal.direction"),
        ({"task.kind": "regression", "tuning.metric": "f1"}, 'regression has no metric "f1"'),
        ({"tuning.method": "halving", "tuning.weights": [{"z": 1}]}, 'names "z"'),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(keys, reason):
    assert any(reason in problem for problem in problems(lambda: market(keys)))


def test_a_preset_only_sets_defaults():
    def methods(keys):
        terms = market(keys).terms
        return terms.appraisal.method, terms.tuning.method, terms.tuning.metric, terms.rules.payment

    assert methods({}) == ("in-run", "steer", "loss", "earned")
    assert methods({"preset": "paper"}) == ("exact", "halving", "f1", "paper")
    mixed = {"preset": "paper", "task.kind": "regression", "rules.payment": "earned"}
    assert methods(mixed) == ("exact", "halving", "loss", "earned")


@pytest.mark.parametrize("line", ["edition = 1", "edition = 2", "training.stack = true"])
def test_a_retired_key_is_dropped_and_changes_nothing(line, tmp_path):
    plain = alphatune.Market.from_toml(market_file(tmp_path)).terms
    assert alphatune.Market.from_toml(market_file(tmp_path, line)).terms == plain
    assert market(dict([parse_assignment(line)])).terms == market().terms


@pytest.mark.parametrize("name", ["impartial", "Impartial "])
def test_the_impartial_rule_is_refused_with_its_upgrade_step(name):
    (problem,) = problems(lambda: market({"rules.payment": name}))
    assert problem.startswith('rules.payment: "impartial" is no longer offered')
    assert 'Remove this key or set it to "earned"' in problem


def test_a_members_own_names_codes_and_database_reach_it_and_never_the_terms(tmp_path):
    path = market_file(tmp_path, members="ab")
    plain = alphatune.Market.from_toml(path).terms
    own = """data = "postgresql://reader:s3cret@localhost/wards"
query = "SELECT * FROM stays"
rename = { Alter = "age" }
missing = [-999, 99.5, "n/a"]"""
    path.write_text(path.read_text().replace('data = "b.csv"', own))
    the_market = alphatune.Market.from_toml(path, {"members.b.rename.Gewicht": "weight"})
    config = resolved(the_market).configs["b"]
    assert (config.rename, config.missing) == ({"Alter": "age", "Gewicht": "weight"}, ("-999", "99.5", "n/a"))
    assert (config.data.query, [*config.data.secrets.values()]) == ("SELECT * FROM stays", ["s3cret"])
    assert the_market.terms == plain


@pytest.mark.parametrize(
    "own",
    [
        {"data": [URL]},
        {"data": {"url": URL}},
        {"data": URL, "query": 3},
        {"data": URL, "rename": URL},
        {"url": URL},
        {"data": URL.replace("://", ":/")},
    ],
    ids=range(6),
)
def test_no_refusal_of_a_members_keys_shows_its_password(own):
    said = "\n".join(problems(lambda: market({"members.b": own})))
    assert said.startswith("members.b.") and "s3cret" not in said
