"""The earned rule in words, once the offers are open."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from alphatune.mechanism.money import Amounts
from alphatune.mechanism.rules import earned
from alphatune.mechanism.rules.demand import Estimate
from alphatune.mechanism.rules.earned import Clearing, Payments
from alphatune.mechanism.rules.price import Sale
from alphatune.mechanism.rules.shares import column
from alphatune.report.explanations.help_tables import SHARE_RULE, ranked
from alphatune.report.explanations.prospects import Prospects
from alphatune.report.notation import factor_of, named, share_of
from alphatune.report.tables import MOST_ROWS, Cell, Row, Section, Table
from alphatune.wording import counted

_PRICE_RULE = (
    "All who take the model pay one price: the least at which every seller gets its ask. The sellers "
    "divide the takings by their help. A bid is paid by the sellers' shares of it, as far as that comes to "
    "more than the price."
)
_ROUNDING = 1 + 1e-13
"""It lifts a whole amount that floats have put just under itself."""


class Earned(Prospects):
    @cached_property
    def cleared(self) -> Clearing:
        return earned.clear(self.offers, self.shares)

    @cached_property
    def paid(self) -> Amounts:
        return self.cleared.transfers()

    def describe(self) -> str:
        free = "The market is free, and a bid is the most that a member pays."
        return f"{_PRICE_RULE if self.cleared.sale else free} {SHARE_RULE}"

    def reasons(self, name: str) -> list[str]:
        k, sale = self.index[name], self.cleared.sale
        if sale:
            said = [self._why_licensed(k, sale), self._why_sold(k, sale)]
        else:
            said = [*self._why_spent(k), self._why_earned(k)]
        return [*said, *self._about_entry(k)]

    def working(self, name: str) -> list[Section]:
        k, cleared = self.index[name], self.cleared
        bidders = [j for j, bid in enumerate(self.offers.bids) if bid and j != k]
        if not cleared.sale:
            spending = self._spending(k) if self.offers.bids[k] else self.helpers(name)
            return [self._earning(k, bidders), spending] if bidders else [spending]
        sections = [self._price(k, cleared.sale), self._help(k, cleared.sale), self._sums(k)]
        return [*filter(None, sections), self._spending(k) if k in cleared.licensed else self.helpers(name)]

    # A market with a price.

    def _why_licensed(self, k: int, sale: Sale) -> str:
        limit, cost = self.cleared.limits[k], self.written(sale.price)
        if k not in self.cleared.licensed:
            offered = f"Your limit of {self.written(limit)} was too low" if limit else "You offered nothing"
            if self.offers.bids[k] and k not in self.offers.limits:
                offered = f"Your bid counted as a limit of {self.written(limit)}, which was too low"
            return f"{offered} for a licence. Those who have one paid {cost}."
        count = len(sale.licensed.buyers)
        shared = f"as each of {count} members did" if count > 1 else "as the only buyer"
        above = _spent(self.cleared.for_bids, k)
        bid = f" Your bid of {self.written(self.offers.bids[k])} added {self.written(above)}." * bool(above)
        return f"You paid the price of {cost} for a licence, {shared}.{bid}"

    def _why_sold(self, i: int, sale: Sale) -> str:
        ask, highest = self.offers.asks[i], self.written(sale.chosen_at.highest_ask(i))
        if i in sale.sellers:
            total = _earned(self.cleared.for_licences, i) + _earned(self.cleared.for_bids, i)
            against = f", against your ask of {self.written(ask)}" * bool(ask)
            return (
                f"Your data earned {self.written(total)}{against}. Any ask up to {highest} would have been "
                "met."
            )
        if not self.state.agreed.has_rows_to_sell(self.names[i]):
            return "Your data earned nothing more, because all your rows were sold to the earlier model."
        if not sale.chosen_at.parts[i]:
            return (
                "Your data earned nothing, because it helped none of those who chose the sellers beyond "
                "doubt."
            )
        return f"Your ask of {self.written(ask)} was not met. Any ask up to {highest} would have been."

    def _price(self, k: int, sale: Sale) -> Section:
        demand, asks, count = sale.licensed, self.offers.asks, len(sale.licensed.buyers)
        pot, whole = sale.price * count, self.decimal(sale.price * count)
        total = factor_of(self._sellers_help, whole)
        how = f"The price is the least that the terms allow, {self.written(sale.price)}."
        if sale.price > earned.floor_of(self.offers):
            how = (
                f"{named([self.names[sale.dearest]])} asks most for its help, and so sets the rate. The "
                f"price is {self.amount(asks[sale.dearest])} ÷ "
                f"{factor_of(demand.help(sale.dearest), whole)} × {total} ÷ {count}, rounded up to "
                f"{self.written(sale.price)}."
            )
        sentences = [
            "A seller's help is its part of all the help that a licensed member got, added up over those "
            "members.",
            how,
            f"{counted(count, 'licence')} brought in {self.written(pot)}. A seller gets that times its help, "
            f"divided by {total}.",
        ]
        order = sorted(sale.sellers, key=lambda i: (i != k, -self._from_pot[i]))
        rows = [
            (self.names[i], self.amount(asks[i]), factor_of(demand.help(i), whole)) for i in order[:MOST_ROWS]
        ]
        header, amounts = ("seller", "ask", "help", "amount"), [self._from_pot[i] for i in order]
        return Section(
            "How the price was set", sentences, self.amounts_table("price", header, rows, amounts, "The pot")
        )

    @cached_property
    def _sellers_help(self) -> float:
        sale = self.cleared.sale
        assert sale
        return float(sale.licensed.parts[sale.sellers].sum() / sale.licensed.unit)

    @cached_property
    def _from_pot(self) -> Amounts:
        return np.asarray(np.sum([*self.cleared.for_licences.values()], axis=0))

    def _help(self, i: int, sale: Sale) -> Section | None:
        """The parts that add up to a seller's help, with what each buyer's bid added to its pay."""
        buyers = [k for k in sale.licensed.buyers if self.shares(k).parts[i]]
        if i not in sale.sellers:
            return None
        whole = self.decimal(sale.price * len(sale.licensed.buyers))
        above = [self.cleared.for_bids[k][i] if k in self.cleared.for_bids else 0 for k in buyers]
        order = ranked(range(len(buyers)), above, [float(self.shares(k).of_others(i)) for k in buyers])
        rows = [
            (self.names[k], self.benefit(k, i), factor_of(self.shares(k).of_others(i), whole))
            for k in (buyers[j] for j in order[:MOST_ROWS])
        ]
        header = ("buyer", "your benefit to it", "your part of its help", "from its bid")
        table = self.amounts_table("incoming", header, rows, [above[j] for j in order], "From bids")
        sentence = "What a buyer spends above the price goes to the sellers in proportion to these parts."
        return Section("Whom your data helped", [sentence], table)

    def _sums(self, k: int) -> Section | None:
        cleared = self.cleared
        kinds = {
            "Licences": cleared.for_licences,
            "Bids": cleared.for_bids,
            "The earlier model": cleared.for_entry,
        }
        sides = {title: (_spent(payments, k), _earned(payments, k)) for title, payments in kinds.items()}
        rows = [(title, *map(self.amount, pair)) for title, pair in sides.items() if any(pair)]
        total = ("In all", self.amount(self.paid[k].sum()), self.amount(self.paid[:, k].sum()))
        table = Table("sums", ("", "you spent", "you earned"), rows, total=total)
        return Section("What you spent and earned", [], table) if len(rows) > 1 else None

    def _about_entry(self, k: int) -> list[str]:
        spent, got = _spent(self.cleared.for_entry, k), _earned(self.cleared.for_entry, k)
        said = [f"You paid {self.written(spent)} for the earlier model, to those who sold to it."] * bool(
            spent
        )
        if k in self.offers.entry and not spent:
            owed = self.written(sum(self.offers.entry[k]))
            said.append(f"A licence would also have cost you the earlier model's price of {owed}.")
        return said + [f"Newcomers paid you {self.written(got)} for your part in the earlier model."] * bool(
            got
        )

    # Bids.

    def _spending(self, k: int) -> Section:
        paid, sale = self._bid_payments(k), self.cleared.sale
        if sale and not any(paid):
            return self.helpers(self.names[k])
        order = ranked(self.others(k), paid, column(self.offers.benefit, k))
        rows = [(self.names[i], *self._cells(k, i)) for i in order[:MOST_ROWS]]
        header = ("member", "its benefit to you", "working", "share", "amount")
        table = self.amounts_table("outgoing", header, rows, [paid[i] for i in order], "Spent")
        sentences = []
        if sale:
            sentences.append(
                f"The sellers' shares of your bid come to {self.written(sale.price + sum(paid))}. What is "
                "over the price is divided among them in proportion to those shares."
            )
        return Section("Where your bid went", sentences, table)

    def _earning(self, i: int, bidders: Sequence[int]) -> Section:
        paid = [
            amounts[i] if (amounts := self.cleared.for_bids.get(k)) is not None else 0
            for k in range(len(self.names))
        ]
        order = ranked(bidders, paid)
        rows = [(self.names[k], *self._cells(k, i), self.amount(self._bid(k))) for k in order[:MOST_ROWS]]
        header = ("bidder", "your benefit to it", "working", "your share", "of its bid", "amount")
        table = self.amounts_table("incoming", header, rows, [paid[k] for k in order], "Earned")
        return Section("What your data earned", [], table)

    def _bid(self, k: int) -> int:
        return self.cleared.bids[k] or self.offers.bids[k]

    def _bid_payments(self, k: int) -> list[int]:
        return list(self.cleared.for_bids.get(k, [0] * len(self.names)))

    def _cells(self, k: int, i: int) -> Row:
        share = share_of(self.shares(k).of(i), self.decimal(self._bid(k)))
        return (
            self.benefit(k, i),
            Cell(self._calculation(k, i), style="working"),
            Cell(share, self._remark(k, i)),
        )

    def _calculation(self, k: int, i: int) -> str:
        """How i's share of k's bid comes about, with enough digits to check the amount on a calculator."""
        if not self.shares(k).parts[i]:
            return ""
        figures = self.offers.benefit[i][k], self.offers.error[i][k], self.shares(k).divisor
        given, error, whole = (factor_of(figure, self.decimal(self._bid(k))) for figure in figures)
        return f"({given} − {error} ÷ 2) ÷ {whole}"

    def _remark(self, k: int, i: int) -> str:
        """Why k does not pay i for its help, if it does not."""
        if i in self.offers.withdrawn:
            return "withdrew"
        if not self.shares(k).parts[i]:
            return ""
        if i not in self.cleared.trained:
            return "ask not met" if self.offers.asks[i] else "no trade"
        return "" if self.cleared.bids[k] else "bid did not count"

    # A free market.

    def _why_spent(self, k: int) -> list[str]:
        bid, payees = (
            self.written(self.offers.bids[k]),
            [i for i, paid in enumerate(self._bid_payments(k)) if paid],
        )
        offered = f"bid of {bid}" if self.offers.bids[k] else f"limit of {self.written(self.offers.most(k))}"
        if not self.offers.most(k) or (k in self.offers.entry and not payees):
            return []
        if payees:
            return [
                f"You spent {self.written(sum(self._bid_payments(k)))} of your bid of {bid}, because you "
                f"pay only for the measured help of {counted(len(payees), 'member')} that trained for you."
            ]
        if self.offers.bids[k] and not (self.cleared.bids[k] or k in self.offers.limits):
            reserve = self.written(self.offers.reserve)
            return [f"Your bid of {bid} is under the reserve of {reserve}, so it counts as 0."]
        if not self.shares(k).total:
            return [
                f"None of your {offered} was spent, because nobody in the market helped you beyond doubt."
            ]
        if (
            not (self.offers.price or any(self.offers.asks[i] for i in self.others(k)))
            and not self.offers.bids[k]
        ):
            return [f"None of your {offered} was spent, because the model has no price."]
        return [f"None of your {offered} was spent: it was too low to pay any member that helps you."]

    def _why_earned(self, i: int) -> str:
        ask, total = self.offers.asks[i], _earned(self.cleared.for_bids, i)
        buyers = [k for k in self.others(i) if self.offers.most(k)]
        if total:
            return f"You earned {self.written(total)} as your share of the bids of those you helped."
        if not self.state.agreed.has_rows_to_sell(self.names[i]):
            return "Your data earned nothing more, because all your rows were sold to the earlier model."
        if not buyers:
            return "No other member offered anything, so there was nothing to earn."
        if not any(self.shares(k).parts[i] for k in buyers):
            return "You earned nothing, because your data helped no buyer beyond doubt."
        if ask:
            highest = self._highest_asks[i]
            lower = f" They would have met an ask of up to {self.written(highest)}." * bool(highest)
            return (
                "You earned nothing, because the limits could not meet your ask of "
                f"{self.written(ask)}.{lower}"
            )
        return "You earned nothing, because your shares of the bids that counted come to nothing."

    @cached_property
    def _highest_asks(self) -> list[int]:
        left = [limit - self._owed(k) for k, limit in enumerate(self.cleared.limits)]
        estimate = Estimate.of(left, earned.floor_of(self.offers), self.shares)
        return [int(ask * _ROUNDING) for ask in estimate.highest_asks.max(axis=0, initial=0)]


def _spent(payments: Payments, k: int) -> int:
    return int(payments[k].sum()) if k in payments else 0


def _earned(payments: Payments, i: int) -> int:
    return sum(amounts[i] for amounts in payments.values())
