"""What the explanations have in common when a rule gives each helper a share of each bid."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

from alphatune.report.benefit import Help
from alphatune.report.explanations.base import Explanation, amounts_table
from alphatune.report.notation import amount, percent, share_of
from alphatune.report.tables import MOST_ROWS, Cell, Row, Section, Table, not_listed


class ByShares(Explanation, ABC):
    """Throughout, k is the place of a bidder and i that of a helper."""

    @abstractmethod
    def shares_of(self, k: int) -> Sequence[Fraction]:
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
    def shares(self) -> list[Sequence[Fraction]]:
        return [self.shares_of(k) for k in range(len(self.names))]

    def paid(self, k: int, i: int) -> Decimal:
        return self.transfers.get((self.names[k], self.names[i]), self.decimal(0))

    def others(self, k: int) -> list[int]:
        return [i for i in range(len(self.names)) if i != k]

    def helpers_table(self, k: int, more: Mapping[str, Sequence[str]]) -> Table:
        """Each helper's share of a bid by k. `more` gives further columns, with a cell for every member."""
        ranked = sorted(self.others(k), key=lambda i: (-float(self.shares[k][i]), -self.offers.benefit[i][k]))
        rows: list[Row] = [
            (self.names[i], self._benefit(k, i), percent(self.shares[k][i]), *(c[i] for c in more.values()))
            for i in ranked[:MOST_ROWS]
        ]
        header = ("member", "its benefit to you", "its share of your bid", *more)
        return Table("outgoing", header, rows, note=not_listed(len(ranked)))

    def buyers_table(self, i: int, more: Mapping[str, Sequence[str]]) -> Table:
        """The share that i would get of each other member's bid."""
        ranked = sorted(self.others(i), key=lambda k: (-float(self.shares[k][i]), -self.offers.benefit[i][k]))
        rows: list[Row] = [
            (self.names[k], self._benefit(k, i), percent(self.shares[k][i]), *(c[k] for c in more.values()))
            for k in ranked[:MOST_ROWS]
        ]
        header = ("member", "your benefit to it", "your share of its bid", *more)
        return Table("incoming", header, rows, note=not_listed(len(ranked)))

    def _spending(self, k: int) -> Section:
        ranked = sorted(self.others(k), key=lambda i: (-self.paid(k, i), -self.offers.benefit[i][k]))
        rows = [(self.names[i], *self._cells(k, i)) for i in ranked[:MOST_ROWS]]
        header = ("member", "its benefit to you", "working", "share", "amount")
        table = amounts_table("outgoing", header, rows, [self.paid(k, i) for i in ranked], "Spent")
        return Section("Where your bid went", [], table)

    def _earning(self, i: int, bidders: Sequence[int]) -> Section:
        ranked = sorted(bidders, key=lambda k: -self.paid(k, i))
        rows = [
            (self.names[k], *self._cells(k, i), amount(self.decimal(self.offers.bids[k])))
            for k in ranked[:MOST_ROWS]
        ]
        header = ("bidder", "your benefit to it", "working", "your share", "of its bid", "amount")
        table = amounts_table("incoming", header, rows, [self.paid(k, i) for k in ranked], "Earned")
        return Section("What your data earned", [], table)

    def _cells(self, k: int, i: int) -> Row:
        share = share_of(self.shares[k][i], self.decimal(self.offers.bids[k]))
        return (
            self._benefit(k, i),
            Cell(self.calculation(k, i), style="working"),
            Cell(share, self.remark(k, i)),
        )

    def _benefit(self, k: int, i: int) -> Cell:
        return Help(self.names[i], self.names[k], self.offers.benefit[i][k], self.offers.error[i][k]).cell
