"""The tables of who helps whom under the earned rule, which previews and statements share."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np

from alphatune.mechanism.rules import Offers
from alphatune.mechanism.rules.shares import column, shares
from alphatune.mechanism.vectors import Vector
from alphatune.records.state import LedgerState
from alphatune.report.benefit import Help
from alphatune.report.explanations.explanation import Explanation
from alphatune.report.notation import percent
from alphatune.report.tables import MOST_ROWS, Cell, Row, Table, not_listed

Columns = Mapping[str, Callable[[int], str]]
"""Further columns of a table: by title, what gives the cell of the member at an index."""

SHARE_RULE = (
    "A helper's share is its benefit to the buyer, less half a standard error, divided by the sum of the "
    "positive benefits. That sum includes the buyer's own, so nobody pays for what its own rows taught."
)


class HelpTables(Explanation):
    """Throughout, k is the index of a buyer and i that of a helper."""

    def __init__(self, state: LedgerState, offers: Offers) -> None:
        super().__init__(state, offers)
        self.shares = cache(partial(shares, offers))

    @cached_property
    def rounded_shares(self) -> Vector:
        """Every share as `[k, i]`, which only a preview needs."""
        return np.array([self.shares(k).rounded() for k in range(len(self.names))])

    def others(self, k: int) -> list[int]:
        return [*range(k), *range(k + 1, len(self.names))]

    def helpers_table(self, k: int, more: Columns) -> Table:
        """Each helper's share of a bid by k."""
        order = ranked(self.others(k), self.rounded_shares[k].tolist(), column(self.offers.benefit, k))
        header = ("member", "its benefit to you", "its share of your bid")
        return self._shares_table("outgoing", header, {i: (k, i) for i in order}, more)

    def buyers_table(self, i: int, more: Columns) -> Table:
        """The share that i would get of each other member's bid."""
        order = ranked(self.others(i), self.rounded_shares[:, i].tolist(), self.offers.benefit[i])
        header = ("member", "your benefit to it", "your share of its bid")
        return self._shares_table("incoming", header, {k: (k, i) for k in order}, more)

    def _shares_table(
        self, id: str, header: Sequence[str], pairs: Mapping[int, tuple[int, int]], more: Columns
    ) -> Table:
        """`pairs` gives the buyer and the helper of each other member's row, in the order of the rows."""
        rows: list[Row] = [
            (self.names[j], self.benefit(k, i), percent(self.shares(k).of(i)), *(c(j) for c in more.values()))
            for j, (k, i) in islice(pairs.items(), MOST_ROWS)
        ]
        return Table(id, (*header, *more), rows, note=not_listed(len(pairs)))

    def benefit(self, k: int, i: int) -> Cell:
        return Help(self.names[i], self.names[k], self.offers.benefit[i][k], self.offers.error[i][k]).cell


def ranked(indices: Sequence[int], *keys: Sequence[float]) -> list[int]:
    """The indices from the highest of the first key down. Later keys break ties, and then the given order."""
    order = list(indices)
    for key in reversed(keys):
        order.sort(key=key.__getitem__, reverse=True)
    return order
