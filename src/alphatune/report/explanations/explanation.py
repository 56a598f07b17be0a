"""What the pages ask about a payment rule, answered as far as is possible without knowing the rule."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers
from alphatune.records.state import LedgerState
from alphatune.report import benefit
from alphatune.report.notation import amount, percent
from alphatune.report.tables import MOST_ROWS, Row, Section, Table, bid_cell, payment_cell
from alphatune.wording import counted

NO_PROMISE = "Influence is how much your validation score counts in tuning. It promises no better score."


class Explanation:
    def __init__(self, state: LedgerState, offers: Offers) -> None:
        self.state, self.offers, self.names = state, offers, offers.members
        self.index = {name: k for k, name in enumerate(offers.members)}

    def describe(self) -> str:
        """The rule in a sentence or two, for any reader."""
        rule = self.state.terms.rules.payment
        return f"The amounts follow the market's own rule, {rule}, whose working these pages cannot show."

    def reasons(self, name: str) -> list[str]:
        """A sentence on why the member spent what it did, and one on why it earned what it did."""
        return [self.describe()]

    def working(self, name: str) -> list[Section]:
        """The arithmetic of a statement, which also shows who helped the member."""
        return [self.helpers(name)]

    def next_time(self, name: str) -> list[Section]:
        """What the opened offers show of the ask to make in a later market, under a rule that has asks."""
        return []

    def prospects(self, name: str) -> list[Section]:
        """What a bid would bring the member and what its data would earn, for its preview."""
        return [Section("What a bid would bring", [self.describe()]), self.helpers(name)]

    # The rest serves the rules' own explanations.

    def decimal(self, units: int) -> Decimal:
        return money.to_decimal(units, self.state.terms.rules.decimals)

    def amount(self, units: int) -> str:
        return amount(self.decimal(units))

    def written(self, units: int) -> str:
        """An amount with its currency, for a sentence."""
        return f"{self.amount(units)} {self.state.terms.rules.currency}"

    def helpers(self, name: str) -> Section:
        return Section("Who helps you", [], benefit.Helpers(self.state, name).table())

    def sample_bids(self) -> list[int]:
        """Bids around N reserves, which is the scale at which a bid starts to rule."""
        n = len(self.names)
        return [reserves * self.offers.reserve for reserves in (0, 1, n, 3 * n, 10 * n)]

    def influence_quotes(self, quotes: Iterable[tuple[int, int, float]]) -> Section:
        """The section for a rule whose bids buy only influence. A quote is a bid, payment and influence."""
        rows = [
            (bid_cell(self.decimal(bid)), payment_cell(self.decimal(paid)), percent(influence))
            for bid, paid, influence in quotes
        ]
        sentences = [
            "You receive the delivered model whatever you bid. A bid buys influence over it, against a "
            f"reserve of {self.written(self.offers.reserve)} for each member.",
            NO_PROMISE,
            "These figures suppose that nobody else bids. Another's bid lowers your influence, and may earn "
            "you money. You never pay more than you bid.",
        ]
        return Section(
            "What a bid would bring", sentences, Table("quotes", ("bid", "payment", "influence"), rows)
        )

    def amounts_table(
        self, id: str, header: Sequence[str], rows: Sequence[Row], units: Sequence[int], total: str
    ) -> Table:
        """A table whose last column adds up. `rows` lack that column, and need only cover `MOST_ROWS`."""
        blank = [""] * (len(header) - 2)
        shown = [(*row, self.amount(paid)) for row, paid in zip(rows, units, strict=False)]
        if rest := units[MOST_ROWS:]:
            shown[MOST_ROWS:] = [(counted(len(rest), "other"), *blank, self.amount(sum(rest)))]
        return Table(id, header, shown, total=(total, *blank, self.amount(sum(units))))
