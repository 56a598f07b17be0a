"""What the pages ask about a payment rule, answered as far as is possible without knowing the rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers
from alphatune.records.payments import transferred
from alphatune.records.state import LedgerState
from alphatune.report import benefit
from alphatune.report.notation import amount, exact_percent, percent
from alphatune.report.tables import MOST_ROWS, Row, Section, Table, bid_cell, payment_cell
from alphatune.terms import Terms
from alphatune.wording import counted

NO_PROMISE = "Influence is how much your validation score counts in tuning. It promises no better score."
FREE_LICENCE = Section(
    "A licence costs you nothing", ["A bid buys only influence, and you need not make one."]
)


@dataclass(frozen=True)
class Charge:
    """One item of what a member pays another, in minor units."""

    item: str
    basis: int
    share: Fraction
    units: int
    """What the rule makes it, which is the basis times the share to within a minor unit."""
    working: Sequence[str] = ()
    """Where the basis and the share come from."""
    is_for_training: bool = True
    """Whether a seller earns it by training, and so loses some of it by being absent."""

    @staticmethod
    def whole(item: str, units: int, *working: str) -> "Charge":
        return Charge(item, units, Fraction(1), units, working)

    @property
    def negated(self) -> "Charge":
        return replace(self, basis=-self.basis, units=-self.units)


@dataclass(frozen=True)
class Pricing:
    """A rule as a term sheet states it."""

    in_short: str
    clauses: Sequence[str]
    licensed: str = "Every member that stays"
    """Who gets a licence, as the subject of a sentence."""
    may_refuse_licence: bool = False
    """Whether a member can train the model and get no licence."""
    caution: str = ""


class Explanation:
    def __init__(self, state: LedgerState, offers: Offers) -> None:
        self.state, self.offers, self.names = state, offers, offers.members
        self.index = {name: k for k, name in enumerate(offers.members)}

    @staticmethod
    def pricing(terms: Terms) -> Pricing:
        rule = terms.rules.payment
        return Pricing(
            f"Payments follow the parties' own rule, {rule}. A member never pays more than it bids, and may "
            "bid nothing.",
            [
                "After its preview, each member makes a sealed bid, which may be nothing.",
                f"The parties' own code, {rule}, then decides who trains, who gets a licence and who pays "
                "whom. This sheet cannot put that code into words.",
                "Whatever that code says, the payments sum to zero and nobody pays more than its bid. "
                "Otherwise the market stops, and nobody pays.",
            ],
            "A member that the rule admits",
            may_refuse_licence=True,
        )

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

    def charges(self, payer: str, payee: str) -> list[Charge]:
        """The items that add up to what the rule has one member pay another, before any is set off."""
        paid = self.units(amount(transferred(self.state.cleared, payer, payee)))
        return [Charge.whole(f"Paid by {payer} for the data of {payee}", paid, self.describe())]

    def pot_charges(self, payer: str) -> list[Charge]:
        """Under a rule with one pot, the items that add up to what the rule has a member pay."""
        paid = self.units(self.state.cleared.payments[payer])
        return [Charge.whole(f"What {payer} owes the other members together", paid, self.describe())]

    def next_time(self, name: str) -> list[Section]:
        """What the opened offers show of the ask to make in a later market, under a rule that has asks."""
        return []

    def outlook(self, name: str) -> Section:
        """The heading of a preview and its first sentences, which say what a licence would cost."""
        return Section("The market's own rule will decide what you pay", [])

    def prospects(self, name: str) -> list[Section]:
        """What a bid would bring the member and what its data would earn, for its preview."""
        return [Section("What a bid would bring", [self.describe()]), self.helpers(name)]

    # The rest serves the rules' own explanations.

    def decimal(self, units: int) -> Decimal:
        return money.to_decimal(units, self.state.terms.rules.decimals)

    def amount(self, units: int) -> str:
        return amount(self.decimal(units))

    def units(self, written: str) -> int:
        return money.units_in(written)

    def share(self, share: Fraction, basis: int) -> str:
        """A percentage as an invoice writes it."""
        return f"{exact_percent(share, self.decimal(basis)):f}%"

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
