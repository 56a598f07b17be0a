"""Rows that two members hold, and the latest rows under a split by time."""

import numpy as np
import pandas as pd
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import alphatune
from alphatune.enrolment.key_ring import RosterKeyRing
from alphatune.enrolment.keys import Signer
from alphatune.errors import RunError
from alphatune.mechanism.overlap import overlap_of, sections_to_narrow
from alphatune.member.overlap import row_digests
from alphatune.rows.narrowing import narrowed, sections_of
from alphatune.terms import MemberConfig
from tests.data.consortium import agreed, hold
from tests.deployed.bench import Bench
from tests.deployed.scenario import Scenario
from tests.markets import appraised, ledger_state


def table(seed, rows=200):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(4), columns=list("pqrs"))
    return frame.assign(label=(frame.p + random.normal(size=rows) > 0).astype(int))


def market(tables, **keys):
    members = {name: {"data": frame} for name, frame in tables.items()}
    usual = {"rounds": 3, "personal": {"trees": False}}
    return alphatune.Market(members=members, rules={"reserve": "5"}, **(usual | keys))


def listing(data, key=bytes(32), is_new=None):
    return row_digests(data.identity, sections_of(data), key, is_new)


def overlap(**tables):
    return overlap_of({name: listing(hold(frame)) for name, frame in tables.items()})


def listed(market):
    return {
        name: row_digests(data.identity_under(market.schema), sections_of(data), bytes(32))
        for name, data in market.members.items()
    }


def answers(seed, columns, rows=600):
    cells = np.random.default_rng(seed).integers(0, 2, (rows, columns + 1))
    return pd.DataFrame(cells, columns=[*"abcdefghi"[:columns], "label"])


def test_a_seller_is_not_paid_for_the_buyers_own_rows(tmp_path):
    ours = table(0)
    copied = ours.sample(frac=1, random_state=0)
    tables = {
        "buyer": ours,
        "copier": copied,
        "half": pd.concat([ours[:100], table(1, 100)]),
        "new": table(2),
    }
    numbered = {n: t.assign(record_id=np.arange(200) + 1000 * i) for i, (n, t) in enumerate(tables.items())}
    result = alphatune.run(market(numbered), tmp_path, bids={"buyer": "1000"})
    assert ledger_state(result).agreed.overlap["half"] == {"buyer": 0.5, "copier": 0.5}
    assert result.payments["copier"] == 0
    assert result.payments["new"] < result.payments["half"] < 0
    assert alphatune.verify(tmp_path).checked


def test_the_discount_holds_under_an_appraisal_that_retrains(tmp_path):
    tables = {"a": table(0), "b": table(0), "c": table(1)}
    benefit = appraised(market(tables, rounds=1, appraisal={"method": "exact"}), tmp_path).appraisal.benefit
    assert benefit[0][1] == benefit[1][0] == 0 != benefit[0][2]


def test_overlap_is_a_share_of_the_sellers_distinct_rows():
    assert overlap(a=table(0, 400), b=pd.concat([table(0, 400)[:100]] * 3)) == {
        "a": {"b": 0.25},
        "b": {"a": 1.0},
    }


@pytest.mark.parametrize("columns", [3, 6, 9])
def test_rows_that_are_equal_by_chance_are_no_overlap(columns):
    assert overlap(**{f"m{seed}": answers(seed, columns, 300 + 100 * seed) for seed in range(6)}) == {}


@pytest.mark.parametrize("columns", [4, 6, 9])
def test_a_copy_of_a_table_of_few_categories_is_found(columns):
    ours = answers(0, columns)
    found = overlap(a=ours, b=ours[::-1], c=answers(1, columns))
    assert found == {"a": {"b": 1.0}, "b": {"a": 1.0}}


def test_most_of_a_table_of_categories_is_found_among_other_rows():
    mixed = pd.concat([answers(0, 7)[:480], answers(1, 7, 120)])
    assert overlap(a=answers(0, 7), b=mixed)["b"]["a"] == pytest.approx(0.8, abs=0.1)


def test_neither_an_unread_column_nor_single_precision_hides_a_copy():
    ours = table(0).assign(label=np.random.default_rng(1).normal(size=200).round(3))
    theirs = ours.astype(np.float32).assign(batch_name=["x", "y"] * 100, remark=[f"r{n}" for n in range(200)])
    assert overlap_of(listed(agreed(ours, theirs, kind="regression")))["b"] == {"a": 1.0}


def test_in_the_next_quarter_overlap_is_a_share_of_the_new_rows():
    seller, is_new = hold(pd.concat([table(1, 900), table(0)[:100]])), np.arange(1000) >= 900
    listings = {"buyer": listing(hold(table(0)))}
    listings["seller"] = listing(seller, is_new=is_new)
    assert overlap_of(listings) == {"buyer": {"seller": 0.5}, "seller": {"buyer": 1.0}}


def test_deployed_members_share_a_key_that_the_operator_cannot_choose():
    signers = {name: Signer(Ed25519PrivateKey.generate()) for name in "abc"}
    keys = {name: signer.public_key for name, signer in signers.items()}
    rings = {name: RosterKeyRing(signer, keys, "terms") for name, signer in signers.items()}
    sealed = rings["a"].deal()
    (key,) = {ring.open(sealed[name]) for name, ring in rings.items()}
    assert key.hex() not in "".join(sealed.values())
    assert rings["b"].deal() == {}
    operator = Signer(Ed25519PrivateKey.generate())
    forged = RosterKeyRing(operator, keys | {"a": operator.public_key}, "terms").deal()["b"]
    for wrong in (forged, "", sealed["c"], RosterKeyRing(signers["a"], keys, "other terms").deal()["b"]):
        with pytest.raises(RunError, match="that a did not seal"):
            rings["b"].open(wrong)
    data = hold(table(0))
    assert not {*listing(data, key).digests} & {*listing(data).digests}


def test_scores_come_from_later_rows_and_the_deployed_model_has_learnt_from_them(tmp_path):
    def drifting(seed, days):
        frame = table(seed, len(days)).assign(seen=pd.Timestamp("2024") + pd.to_timedelta(days, "D"))
        return frame.assign(label=(np.where(days < 360, frame.p, frame.q) > 0).astype(int))

    result = alphatune.run(
        market(
            {n: drifting(i, np.arange(600)) for i, n in enumerate("ab")}, rounds=9, appraisal={"rounds": 1}
        ),
        tmp_path,
    )
    later = drifting(9, np.arange(600, 1100))
    assert result.scores["a"]["personal"]["accuracy"] < 0.65
    assert (result.predict(later, member="a").prediction == later.label).mean() > 0.7


def dated(frame, first, days):
    seen = pd.Timestamp("2024") + pd.to_timedelta(first + np.arange(len(frame)) * days // len(frame), "D")
    return frame.assign(seen=seen)


EARLY = dated(table(0, 300), 0, 300)
ON_BOTH_SIDES = {
    "a seller's period ends later": (EARLY, pd.concat([EARLY, dated(table(1, 900), 300, 900)])),
    "a seller holds the test file": (MemberConfig(data=table(1), test=table(0)), table(0)),
    "groups differ": (table(0).assign(pid=np.arange(200) // 4), table(0).assign(pid=np.arange(200) % 50)),
}


@pytest.mark.parametrize("case", ON_BOTH_SIDES)
def test_nobody_is_scored_on_rows_that_another_member_trains_on(case):
    def seen(members):
        ours, theirs = members["a"], members["b"]
        return np.isin(
            ours.identity.content[ours.splits["test"]], theirs.identity.content[theirs.splits["train"]]
        )

    market = agreed(*ON_BOTH_SIDES[case])
    sections = sections_to_narrow(listed(market))
    used = {
        name: narrowed(data, market.schema, sections.get(name, ())) for name, data in market.members.items()
    }
    assert seen(market.members).mean() > 0.3 and not seen(used).any()
    assert used["a"].profile.rows.test == len(seen(used)) > 0.25 * market.profiles["a"].rows.test


def test_narrowing_costs_a_seller_only_the_period_that_is_concerned():
    market = agreed(*ON_BOTH_SIDES["a seller's period ends later"])
    seller = narrowed(market.members["b"], market.schema, sections_to_narrow(listed(market))["b"])
    assert seller.profile.rows.train > 0.8 * market.profiles["b"].rows.train


@pytest.mark.parametrize("ours", [table(0, 900), dated(table(0, 900), 0, 300)])
def test_members_that_share_some_customers_over_one_period_use_all_their_rows(ours):
    theirs = pd.concat([ours[::3], dated(table(1, 600), 0, 310)[ours.columns]])
    assert sections_to_narrow(listed(agreed(ours, theirs))) == {}


def test_a_market_with_narrowed_rows_settles_and_passes_an_audit(tmp_path):
    buyer, seller = ON_BOTH_SIDES["a seller's period ends later"]
    deal = market({"a": buyer, "b": seller}, appraisal={"rounds": 1}, personal={"trees": True})
    result = alphatune.run(deal, tmp_path, bids={"a": "100"}, workers=2)
    assert result.rows["a"]["test"] < 40
    assert "of its 60 test rows" in "".join(ledger_state(result).agreed.warnings)
    assert alphatune.audit(tmp_path, deal, tasks=3)
    assert alphatune.run(deal, tmp_path, bids={"a": "100"}).payments == result.payments


def test_a_deployed_member_that_has_narrowed_its_rows_goes_on_after_a_restart(tmp_path):
    scenario = Scenario(tmp_path, rounds=1)
    buyer, *_ = scenario.names
    for days, name in zip((100, 300, 400), scenario.names, strict=True):
        dated(table(0, 400), 0, 400)[:days].rename(columns={"label": "y"}).assign(patient=range(days)).to_csv(
            scenario.data(name), index=False
        )
    with Bench(scenario) as bench:
        assert bench.appraise().agreed.rows[buyer].test < 15
        bench.stop(buyer)
        bench.start(buyer)
        bench.settle()
        assert bench.store.state.settled and buyer not in bench.store.state.absent
