"""The earned rule in words."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np

from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers, earned
from alphatune.mechanism.rules.earned import column
from alphatune.mechanism.vectors import Vector
from alphatune.records.state import LedgerState
from alphatune.report.benefit import Help
from alphatune.report.explanations.explanation import NO_PROMISE, Explanation
from alphatune.report.notation import factor_of, named, percent, share_of
from alphatune.report.tables import MOST_ROWS, Cell, Row, Section, Table, bid_cell, not_listed, payment_cell
from alphatune.wording import counted

Columns = Mapping[str, Callable[[int], str]]
"""Further columns of a table: by title, what gives the cell of the member at an index."""

_MOST_QUOTES = 7
_MOST_LINES = 5


class Earned(Explanation):
    """Throughout, k is the index of a bidder and i that of a helper."""

    def __init__(self, state: LedgerState, offers: Offers) -> None:
        super().__init__(state, offers)
        self.shares = cache(partial(earned.shares, offers.benefit, offers.error))
        self._counted_bids = earned.counted_bids(offers)

    def describe(self) -> str:
        rule = (
            "A bid is the most that a member pays. A helper's share of it is its benefit to the bidder, less "
            "half a standard error, divided by the sum of the positive benefits. That sum includes the "
            "bidder's own, so nobody pays for what its own rows taught."
        )
        asks = (
            " A member trains only if the bids can meet its ask, and the shares of those who drop out go to "
            "meeting the asks of the rest."
        )
        return rule + asks * any(self.offers.asks)

    def reasons(self, name: str) -> list[str]:
        k = self.index[name]
        return [*([self._why_spent(k)] if self.offers.bids[k] else []), self._why_earned(k)]

    def working(self, name: str) -> list[Section]:
        k, bids = self.index[name], self.offers.bids
        bidders = [j for j, bid in enumerate(bids) if bid and j != k]
        spending = self._spending(k) if bids[k] else self.helpers(name)
        return [self._earning(k, bidders), spending] if bidders else [spending]

    def prospects(self, name: str) -> list[Section]:
        k, asks = self.index[name], self.offers.asks
        sellers: Columns = {
            "its ask": lambda i: self.amount(asks[i]),
            "comes in at your bid of": lambda i: self._entry(k, i) if asks[i] else "asks nothing",
        }
        buyers: Columns = {"its lone bid that meets your ask": lambda j: self._entry(j, k)}
        return [
            self._quotes(k),
            Section("Who helps you", [self.describe()], self.helpers_table(k, sellers if any(asks) else {})),
            Section(
                "What your data would earn", self._selling(k), self.buyers_table(k, buyers if asks[k] else {})
            ),
        ]

    # The tables.

    @cached_property
    def paid(self) -> list[list[int]]:
        """What k pays i in minor units, as `[k][i]`."""
        matrix = [[0] * len(self.names) for _ in self.names]
        for payer, amounts in (self.state.cleared.transfers or {}).items():
            row = matrix[self.index[payer]]
            for payee, written in amounts.items():
                row[self.index[payee]] = money.units_in(written)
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

    def calculation(self, k: int, i: int) -> str:
        """How i's share of k's bid comes about, with enough digits to check the amount on a calculator."""
        if not self.shares(k).parts[i]:
            return ""
        figures = self.offers.benefit[i][k], self.offers.error[i][k], self.shares(k).divisor
        given, error, whole = (factor_of(figure, self.decimal(self.offers.bids[k])) for figure in figures)
        return f"({given} − {error} ÷ 2) ÷ {whole}"

    def remark(self, k: int, i: int) -> str:
        """Why k does not pay i just that share of its bid, if it does not."""
        if not self.shares(k).parts[i]:
            return ""
        if i in self.offers.withdrawn:
            return "withdrew"
        if not self._counted_bids[k]:
            return "bid under the reserve"
        if self.offers.asks[i] and not self.earnings[i]:
            return "ask not met"
        return "adjusted to meet the ask" if 0 < self.offers.asks[i] == self.earnings[i] else ""

    # The statement.

    def _why_spent(self, k: int) -> str:
        bid, payees = self.written(self.offers.bids[k]), [i for i, paid in enumerate(self.paid[k]) if paid]
        if not self._counted_bids[k]:
            reserve = self.written(self.offers.reserve)
            return f"Your bid of {bid} is under the reserve of {reserve}, so it counts as 0."
        if not any(self.shares(k).parts[i] for i in self.others(k) if i not in self.offers.withdrawn):
            return (
                f"None of your bid of {bid} was spent, because nobody in the market helped you beyond doubt."
            )
        if not payees:
            return f"None of your bid of {bid} was spent: it was too low to pay any member that helps you."
        spent = self.written(sum(self.paid[k]))
        for_asks = ", adjusted to meet an ask" * any(self.remark(k, i) for i in payees)
        return (
            f"You spent {spent} of your bid of {bid}, because you pay only for the measured help of "
            f"{counted(len(payees), 'member')} that trained for you{for_asks}."
        )

    def _why_earned(self, i: int) -> str:
        ask, total = self.offers.asks[i], self.earnings[i]
        bidders = [k for k in self.others(i) if self._counted_bids[k]]
        if 0 < ask == total:
            return (
                f"You earned your ask of {self.written(ask)}, since your shares of the bids came to no more."
            )
        if total:
            above = f", which is above your ask of {self.written(ask)}" * bool(ask)
            return f"You earned {self.written(total)} as your share of the bids of those you helped{above}."
        if not bidders:
            enough = " as much as the reserve" * any(self.offers.bids[k] for k in self.others(i))
            return f"No other member bid{enough}, so there was nothing to earn."
        if not any(self.shares(k).parts[i] for k in bidders):
            return "You earned nothing, because your data helped no bidder beyond doubt."
        if ask:
            return f"You earned nothing, because the bids could not meet your ask of {self.written(ask)}."
        return "You earned nothing, because your shares of the bids round to zero."

    # The preview.

    @cached_property
    def _entries(self) -> list[dict[int, int]]:
        """The lone bid of k at which seller i comes in, as `[k][i]`."""
        return [earned.entry_bids(self.offers, self.shares(k)) for k in range(len(self.names))]

    @cached_property
    def _share_sums(self) -> Vector:
        return earned.share_sums(self.offers)

    def _entry(self, k: int, i: int) -> str:
        return self.amount(self._entries[k][i]) if i in self._entries[k] else "none"

    def _quotes(self, k: int) -> Section:
        offers, entries = self.offers, self._entries[k]
        bids, reserve = self.sample_bids(), self.written(offers.reserve)
        if steps := sorted(set(entries.values())):
            last = len(steps) - 1
            spread = {steps[last * j // (_MOST_QUOTES - 1)] for j in range(_MOST_QUOTES)}
            bids = sorted({0, offers.reserve, *spread, 2 * steps[-1]})
        rows, training = [], {k}
        for bid in bids:
            quote = earned.quote(offers, k, bid, self.shares(k), entries, self._share_sums)
            if bid != offers.reserve or any(quote.paid):
                rows.append(self._quote_row(k, bid, quote, sorted(quote.training - training)))
            training = {k, *quote.training}
        if any(offers.asks):
            opening = (
                "A member that asks a price trains only if the bids meet it. A bid under the reserve of "
                f"{reserve} counts as 0. If you neither spend nor earn, you may be left out of the tuning."
            )
        else:
            opening = (
                "Nobody asks a price, so you receive the delivered model whatever you bid. What you spend "
                f"buys influence over it, against a reserve of {reserve} for each member."
            )
        if not any(self.shares(k).parts):
            return Section(
                "What a bid would bring",
                [opening, "No bid of yours would be spent, since nobody helps you beyond doubt."],
            )
        alone = "These figures suppose that nobody else bids. You never pay more than you bid."
        header = ("bid", "payment", "to whom", "who comes in", "influence")
        table = Table("quotes", header, rows, words=("to whom", "who comes in"))
        return Section("What a bid would bring", [opening, alone, NO_PROMISE], table)

    def _quote_row(self, k: int, bid: int, quote: earned.Quote, newcomers: Sequence[int]) -> Row:
        payees = sorted((i for i, paid in enumerate(quote.paid) if paid), key=lambda i: -quote.paid[i])
        to_whom = [
            f"{self.amount(sum(quote.paid[i] for i in group))} to {label}"
            for label, group in self._few(payees)
        ]
        influence = percent(quote.influence)
        if not payees and k not in quote.training:
            influence = "you are left out"
        elif quote.training == {k}:
            influence = "you train alone"
        return (
            bid_cell(self.decimal(bid)),
            payment_cell(self.decimal(sum(quote.paid))),
            Cell(lines=to_whom, style="amounts"),
            Cell(lines=[label for label, _ in self._few(newcomers)]),
            influence,
        )

    def _few(self, indices: Sequence[int]) -> list[tuple[str, Sequence[int]]]:
        """A label for each of the first few members, and one for all the rest together."""
        cut = len(indices) if len(indices) <= _MOST_LINES else _MOST_LINES - 1
        rest = [(counted(len(indices) - cut, "other"), indices[cut:])] if indices[cut:] else []
        return [*((self.names[i], [i]) for i in indices[:cut]), *rest]

    def _selling(self, i: int) -> list[str]:
        if not self.offers.asks[i]:
            return ["You ask no price, so you earn your share of each other member's bid."]
        ask = self.written(self.offers.asks[i])
        meeting = {k: entries[i] for k, entries in enumerate(self._entries) if i in entries}
        if not meeting:
            return [f"No bid can meet your ask of {ask}, because your data helps nobody beyond doubt."]
        k = min(meeting, key=meeting.__getitem__)
        return [
            f"The lowest lone bid that meets your ask of {ask} is {self.written(meeting[k])}, by "
            f"{named([self.names[k]])}. Smaller bids by several members can meet it together.",
            "You then earn your share of each bid, or your ask if that is more. Otherwise you do not train.",
        ]


def _ranked(indices: Sequence[int], *keys: Sequence[float]) -> list[int]:
    """The indices from the highest of the first key down. Later keys break ties, and then the given order."""
    ranked = list(indices)
    for key in reversed(keys):
        ranked.sort(key=key.__getitem__, reverse=True)
    return ranked
