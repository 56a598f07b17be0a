"""What the explanations have in common when a rule gives each helper a share of each bid."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice

import numpy as np

from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers
from alphatune.mechanism.rules.shares import Shares, column
from alphatune.mechanism.simplex import Vector
from alphatune.records.state import LedgerState
from alphatune.report.benefit import Help
from alphatune.report.explanations.base import Explanation
from alphatune.report.notation import percent, share_of
from alphatune.report.tables import MOST_ROWS, Cell, Row, Section, Table, not_listed

Columns = Mapping[str, Callable[[int], str]]
"""Further columns of a table: by title, what gives the cell of the member at a place."""


class ByShares(Explanation, ABC):
    """Throughout, k is the place of a bidder and i that of a helper."""

    def __init__(self, state: LedgerState, offers: Offers) -> None:
        super().__init__(state, offers)
        self.shares = cache(self.shares_of)

    @abstractmethod
    def shares_of(self, k: int) -> Shares:
        """Each member's share of k's bid."""

    @abstractmethod
    def calculation(self, k: int, i: int) -> str:
        """How i's share of k's bid comes about, with enough digits to check the amount on a calculator."""

    def remark(self, k: int, i: int) -> str:
        """Why k does not pay i just that share of its bid, if it does not."""
        return ""

    def working(self, name: str) -> list[Section]:
        k, bids = self.place[name], self.offers.bids
        bidders = [j for j, bid in enumerate(bids) if bid and j != k]
        spending = self._spending(k) if bids[k] else self.helpers(name)
        return [self._earning(k, bidders), spending] if bidders else [spending]

    @cached_property
    def paid(self) -> list[list[int]]:
        """What k pays i in minor units, as `[k][i]`."""
        matrix = [[0] * len(self.names) for _ in self.names]
        for payer, amounts in (self.state.cleared.transfers or {}).items():
            row = matrix[self.place[payer]]
            for payee, written in amounts.items():
                row[self.place[payee]] = money.units_in(written)
        return matrix

    @cached_property
    def earnings(self) -> list[int]:
        return [*map(sum, zip(*self.paid, strict=True))]

    @cached_property
    def rounded_shares(self) -> Vector:
        """Every share as `[k, i]`, which only a preview needs."""
        return np.array([self.shares(k).rounded() for k in range(len(self.names))])

    def others(self, k: int) -> list[int]:
        return [*range(k), *range(k + 1, len(self.names))]

    def helpers_table(self, k: int, more: Columns) -> Table:
        """Each helper's share of a bid by k."""
        ranked = _ranked(self.others(k), self.rounded_shares[k].tolist(), column(self.offers.benefit, k))
        header = ("member", "its benefit to you", "its share of your bid")
        return self._shares_table("outgoing", header, {i: (k, i) for i in ranked}, more)

    def buyers_table(self, i: int, more: Columns) -> Table:
        """The share that i would get of each other member's bid."""
        ranked = _ranked(self.others(i), self.rounded_shares[:, i].tolist(), self.offers.benefit[i])
        header = ("member", "your benefit to it", "your share of its bid")
        return self._shares_table("incoming", header, {k: (k, i) for k in ranked}, more)

    def _shares_table(
        self, id: str, header: Sequence[str], pairs: Mapping[int, tuple[int, int]], more: Columns
    ) -> Table:
        """`pairs` gives the bidder and the helper of each other member's row, in the order of the rows."""
        rows: list[Row] = [
            (
                self.names[j],
                self._benefit(k, i),
                percent(self.shares(k).of(i)),
                *(c(j) for c in more.values()),
            )
            for j, (k, i) in islice(pairs.items(), MOST_ROWS)
        ]
        return Table(id, (*header, *more), rows, note=not_listed(len(pairs)))

    def _spending(self, k: int) -> Section:
        paid = self.paid[k]
        ranked = _ranked(self.others(k), paid, column(self.offers.benefit, k))
        rows = [(self.names[i], *self._cells(k, i)) for i in ranked[:MOST_ROWS]]
        header = ("member", "its benefit to you", "working", "share", "amount")
        table = self.amounts_table("outgoing", header, rows, [paid[i] for i in ranked], "Spent")
        return Section("Where your bid went", [], table)

    def _earning(self, i: int, bidders: Sequence[int]) -> Section:
        paid = [row[i] for row in self.paid]
        ranked = _ranked(bidders, paid)
        rows = [
            (self.names[k], *self._cells(k, i), self.amount(self.offers.bids[k])) for k in ranked[:MOST_ROWS]
        ]
        header = ("bidder", "your benefit to it", "working", "your share", "of its bid", "amount")
        table = self.amounts_table("incoming", header, rows, [paid[k] for k in ranked], "Earned")
        return Section("What your data earned", [], table)

    def _cells(self, k: int, i: int) -> Row:
        share = share_of(self.shares(k).of(i), self.decimal(self.offers.bids[k]))
        return (
            self._benefit(k, i),
            Cell(self.calculation(k, i), style="working"),
            Cell(share, self.remark(k, i)),
        )

    def _benefit(self, k: int, i: int) -> Cell:
        return Help(self.names[i], self.names[k], self.offers.benefit[i][k], self.offers.error[i][k]).cell


def _ranked(places: Sequence[int], *keys: Sequence[float]) -> list[int]:
    """The places from the highest of the first key down. Later keys break ties, and then the given order."""
    ranked = list(places)
    for key in reversed(keys):
        ranked.sort(key=key.__getitem__, reverse=True)
    return ranked
