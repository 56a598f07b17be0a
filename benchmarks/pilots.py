"""A market's pilots on their own, and what a lone bidder would pay on them."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from alphatune.records import clearing
from alphatune.records.state import Appraisal
from alphatune.terms import Terms
from benchmarks import cheats, harness
from benchmarks.cases import Case

BID = 10**8
PILOTS_ONLY = {"rounds": 8, "personal.enabled": False}
"""A market of 30 rounds has the same pilots, and goes on to FedAvg."""


@dataclass(frozen=True)
class Piloted:
    terms: Terms
    appraisal: Appraisal

    @property
    def shares(self) -> np.ndarray:
        return shares(self.terms, self.appraisal)

    def earned_by(self, seller: str) -> float:
        """The seller's share of a bid, on average over the other members as the lone bidder."""
        index = self.terms.members.index(seller)
        return float(np.delete(-self.shares[:, index], index).mean())


def shares(terms: Terms, appraisal: Appraisal) -> np.ndarray:
    """Row k holds everyone's payment when k alone bids, as a share of the bid. Earnings are negative."""
    offers = (clearing.offers(terms, appraisal, {name: BID}) for name in terms.members)
    return np.array([terms.rules.rule.settle(offered).payments for offered in offers]) / BID


def piloted(case: Case, path: Path, cheat: cheats.Cheat = cheats.honest) -> Piloted:
    market = case.market(PILOTS_ONLY)

    def job() -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as out:
            return {"pilots": cheats.measured(market, out, cheat).appraisal.pilots.tolist()}

    found = harness.remembered(path, job)
    return Piloted(market.terms, Appraisal.of_pilots(found["pilots"], market.terms.rounds))
