"""Rows that two members hold, and the latest rows under a split by time."""

import numpy as np
import pandas as pd
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import alphatune
from alphatune.enrolment.key_ring import RosterKeyRing
from alphatune.enrolment.keys import Signer
from alphatune.errors import RunError
from alphatune.mechanism.overlap import overlap_of
from alphatune.member.overlap import row_digests
from tests.data.consortium import agreed, hold
from tests.markets import appraised, ledger_state


def table(seed, rows=200):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(4), columns=list("pqrs"))
    return frame.assign(label=(frame.p + random.normal(size=rows) > 0).astype(int))


def market(tables, **keys):
    members = {name: {"data": frame} for name, frame in tables.items()}
    usual = {"rounds": 3, "personal": {"trees": False}}
    return alphatune.Market(members=members, rules={"reserve": "5"}, **(usual | keys))


def overlap(**tables):
    return overlap_of({name: row_digests(hold(frame).identity, bytes(32)) for name, frame in tables.items()})


def listed(market):
    identities = {name: data.identity_under(market.schema) for name, data in market.members.items()}
    return {name: row_digests(identity, bytes(32)) for name, identity in identities.items()}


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
    listings = {"buyer": row_digests(hold(table(0)).identity, bytes(32))}
    listings["seller"] = row_digests(seller.identity, bytes(32), is_new)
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
    identity = hold(table(0)).identity
    assert not {*row_digests(identity, key).digests} & {*row_digests(identity, bytes(32)).digests}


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
