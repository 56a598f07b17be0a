"""What an edition-2 appraisal is bound to, and what a payment's range cannot hold."""

from pathlib import Path

import pytest

import alphatune
from alphatune.mechanism.rules import RULES
from alphatune.records import clearing
from alphatune.records.state import Appraisal
from tests.markets import market


def test_an_appraisal_whose_fedavg_stopped_early_is_bound_to_the_metric_that_stopped_it():
    def binding(keys):
        return market({"edition": 2, "appraisal.rounds": 2} | keys).appraisal_binding(terms)

    assert binding({}) != binding({"tuning.metric": "accuracy"})
    asking = {"members.b.ask": "1"}
    assert binding(asking) == binding(asking | {"tuning.metric": "accuracy"})


def test_the_range_of_a_seller_that_trains_never_falls_below_its_ask():
    terms = market({"edition": 2, "members.b.ask": "30"}).terms
    pilots = [[[0.1] * 4, [help, 0, 0, 0], [0.5] * 4, [0.1] * 4] for help in (0.1, 0.3, 0.5, 0.9)]
    appraisal = Appraisal.of_pilots(pilots, 1)
    offers = clearing.offers(terms, appraisal, {"a": 10_000})
    settlement = RULES["earned"].settle(offers)
    low, high = clearing.payment_ranges(terms, appraisal, offers, clearing.as_entry(terms, settlement))[1]
    assert low < settlement.payments[1] < high == -3_000


@pytest.mark.parametrize("keys", [{"training.server": "nesterov"}, {"tuning.metric": "average_precision"}])
def test_format_1_holds_no_name_that_the_release_did_not_know(keys):
    assert v1.holds(market().terms) and not v1.holds(market(keys).terms)


def test_a_ledger_that_ends_before_its_schema_is_refused_in_words(tmp_path):
    first = (
        (Path(__file__).parents[1] / "records/format-1/appraisal/ledger.jsonl").read_text().splitlines()[0]
    )
    (tmp_path / "ledger.jsonl").write_text(first + "\n")
    with pytest.raises(alphatune.VerificationError, match="ends before its schema"):
        alphatune.run(market(), tmp_path)
