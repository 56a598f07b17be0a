"""What an appraisal is bound to, and what a payment's range cannot hold."""

import pytest

import alphatune
from alphatune.mechanism.rules import RULES
from alphatune.methods import appraisal_binding
from alphatune.records import clearing
from alphatune.records.state import Appraisal
from tests.markets import appraised, market, pair


def test_an_appraisal_whose_fedavg_stopped_early_is_bound_to_the_metric_that_stopped_it():
    def binding(keys):
        return appraisal_binding(market({"appraisal.rounds": 2} | keys).terms)

    assert binding({}) != binding({"tuning.metric": "accuracy"})
    asking = {"members.b.ask": "1"}
    assert binding(asking) == binding(asking | {"tuning.metric": "accuracy"})


def test_the_range_of_a_seller_that_trains_never_falls_below_its_ask():
    terms = market({"members.b.ask": "30"}).terms
    pilots = [[[0.1] * 4, [help, 0, 0, 0], [0.5] * 4, [0.1] * 4] for help in (0.1, 0.3, 0.5, 0.9)]
    appraisal = Appraisal.of_pilots(pilots, 1)
    offers = clearing.offers(terms, appraisal, {"a": 10_000})
    settlement = RULES["earned"].settle(offers)
    low, high = clearing.payment_ranges(terms, appraisal, offers, clearing.as_entry(terms, settlement))[1]
    assert low < settlement.payments[1] < high == -3_000


def test_a_ledger_that_ends_before_its_schema_is_refused_in_words(tmp_path):
    appraised(pair({"rounds": 1}), tmp_path / "whole")
    (tmp_path / "cut").mkdir()
    first, *_ = (tmp_path / "whole" / "ledger.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "cut" / "ledger.jsonl").write_text(first)
    with pytest.raises(alphatune.VerificationError, match="ends before its schema"):
        alphatune.run(pair({"rounds": 1}), tmp_path / "cut")
