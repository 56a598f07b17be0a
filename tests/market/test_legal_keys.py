"""The keys that name the parties and bind their contract."""

import hashlib

import pytest

import alphatune
from alphatune.consortium.contracts import read_terms
from alphatune.records.member_log import Contract
from alphatune.terms import Terms
from tests.markets import market

TEXT = """
contract = "agreement.pdf"
[operator]
legal_name = "Exchange Ltd"
[rules]
reserve = "5"
due_days = 45
[members.a]
data = "a.csv"
limit = "900"
legal_name = "North Health Trust"
address = '''
  1 High Street
  Leeds'''
tax_id = 123456789
[members.b]
data = "b.csv"
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "agreement.pdf").write_bytes(b"%PDF the agreement")
    (tmp_path / "market.toml").write_text(TEXT)
    return tmp_path / "market.toml"


def departures(ours, theirs):
    return [key for key, *_ in Contract(terms=ours, keys={}).departures(Contract(terms=theirs, keys={}))]


def test_every_party_reads_the_same_terms_and_only_its_own_data(path):
    operators = read_terms(path, {})[0]
    (path.parent / "b.csv").touch()
    assert read_terms(path, {}, "b")[0].digest == operators.digest
    assert Terms.model_validate_json(operators.model_dump_json()).digest == operators.digest
    assert operators.contract == hashlib.sha256(b"%PDF the agreement").hexdigest()
    assert operators.party("a").stated == {
        "legal_name": "North Health Trust",
        "address": "1 High Street\nLeeds",
        "tax_id": "123456789",
    }


def test_a_contract_is_bound_by_its_content_and_not_by_its_name(path):
    agreed = read_terms(path, {})[0]
    (path.parent / "agreement.pdf").rename(path.parent / "copy.pdf")
    assert read_terms(path, {"contract": "copy.pdf"})[0] == agreed
    (path.parent / "agreement.pdf").write_bytes(b"%PDF another")
    other = read_terms(path, {})[0]
    assert departures(agreed, other) == ["contract"] and other.digest != agreed.digest


def test_other_legal_details_are_named_as_the_market_file_has_them(path):
    changed = read_terms(path, {"members.b.tax_id": "GB1", "operator.legal_name": "Other Ltd"})[0]
    assert departures(read_terms(path, {})[0], changed) == ["members.b.tax_id", "operator.legal_name"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"contract": "absent.pdf"}, "contract: there is no file"),
        ({"contract": "."}, "contract: there is no file"),
        ({"contract": 7}, "contract: should be the path of a file"),
        ({"rules.due_days": -1}, "rules.due_days: should be greater than or equal to 0"),
        ({"members.a.legal_name": "Two\nlines"}, "members.a.legal_name: should be one line"),
        ({"members.a.address": "\x1b[2J"}, "members.a.address: should be 1 to 8 lines"),
        ({"operator.vat": "1"}, "operator.vat: unknown key"),
        ({"parties": {}}, "parties: unknown key"),
        ({"rules.fee": 0.1, "members.the operator": {"data": None}}, "confused with the payee of rules.fee"),
    ],
)
def test_a_bad_legal_key_is_refused_by_name(keys, said):
    with pytest.raises(alphatune.InputError, match=said):
        market(keys)
