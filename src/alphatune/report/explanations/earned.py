"""The earned rule in words, once the offers are open."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from alphatune.mechanism.money import Amounts
from alphatune.mechanism.rules.earned import Payments
from alphatune.mechanism.rules.price import Sale
from alphatune.mechanism.rules.shares import column
from alphatune.report.explanations import earned_terms
from alphatune.report.explanations.earned_charges import Charges
from alphatune.report.explanations.help_tables import SHARE_RULE, ranked
from alphatune.report.explanations.next_ask import NextAsk
from alphatune.report.explanations.prospects import Prospects
from alphatune.report.notation import factor_of, share_of
from alphatune.report.tables import MOST_ROWS, Cell, Row, Section, Table, not_listed
from alphatune.wording import counted

_PRICE_RULE = (
    "All who take the model pay one price: the least at which every seller gets its ask. The sellers "
    "divide the takings by their help. A bid is paid by the sellers' shares of it, as far as that comes to "
    "more than the price."
)


class Earned(Charges, Prospects):
    pricing = staticmethod(earned_terms.pricing)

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
        above = self._bid_above_price(k, cleared.sale) if _spent(cleared.for_bids, k) else self.helpers(name)
        return [*filter(None, sections), above]

    def next_time(self, name: str) -> list[Section]:
        return self._next_ask.sections(name)

    @cached_property
    def _next_ask(self) -> NextAsk:
        return NextAsk(self)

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
        ask = self.offers.asks[i]
        if i in sale.sellers:
            total = _earned(self.cleared.for_licences, i) + _earned(self.cleared.for_bids, i)
            lowered = ", which you lowered" * (ask < self.opening_ask(i))
            against = f", against your ask of {self.written(ask)}{lowered}" * bool(ask)
            own = self.cleared.for_licences[i][i] if i in self.cleared.for_licences else 0
            back = f" That includes {self.written(own)} of your own price, which comes back to you." * bool(
                own
            )
            return f"Your data earned {self.written(total)}{against}.{back}"
        if not self.state.agreed.has_rows_to_sell(self.names[i]):
            return "Your data earned nothing more, because all your rows were sold to the earlier model."
        if set(sale.licensed.buyers) == {i}:
            return "Your data earned nothing, because no other member bought a licence."
        if not sale.chosen_at.parts[i]:
            return (
                "Your data earned nothing, because it gave no clear help to the buyers whose limits chose "
                "the sellers."
            )
        return f"Your ask of {self.written(ask)} was not met."

    def _price(self, k: int, sale: Sale) -> Section:
        asks, count = self.offers.asks, len(sale.licensed.buyers)
        pot, total = sale.price * count, self.help_given(sale)
        sentences = [
            "A seller's help is its part of all the help that a licensed member got, added up over those "
            "members.",
            self.price_working(sale),
            f"{counted(count, 'licence')} brought in {self.written(pot)}. A seller gets that times its help, "
            f"divided by {total}.",
        ]
        order = sorted(sale.sellers, key=lambda i: (i != k, -self._from_pot[i]))
        rows = [(self.names[i], self.amount(asks[i]), self.help_given(sale, i)) for i in order[:MOST_ROWS]]
        header, amounts = ("seller", "ask", "help", "amount"), [self._from_pot[i] for i in order]
        return Section(
            "How the price was set", sentences, self.amounts_table("price", header, rows, amounts, "The pot")
        )

    @cached_property
    def _from_pot(self) -> Amounts:
        return np.asarray(np.sum([*self.cleared.for_licences.values()], axis=0))

    def _help(self, i: int, sale: Sale) -> Section | None:
        """The parts that add up to a seller's help, with what each buyer's bid added to its pay."""
        if i not in sale.sellers:
            return None
        buyers = [k for k in sale.licensed.buyers if self.shares(k).parts[i]]
        whole = self.decimal(sale.price * len(sale.licensed.buyers))
        above = [self.cleared.for_bids[k][i] if k in self.cleared.for_bids else 0 for k in buyers]
        order = ranked(range(len(buyers)), above, [float(self.shares(k).of_others(i)) for k in buyers])
        rows = [
            (self.names[k], self.benefit(k, i), factor_of(self.shares(k).of_others(i), whole))
            for k in (buyers[j] for j in order[:MOST_ROWS])
        ]
        title, header = "Whom your data helped", ("buyer", "your benefit to it", "your part of its help")
        sentences = [f"Your parts add up to your help of {self.help_given(sale, i)}."]
        if not any(above):
            return Section(title, sentences, Table("helped", header, rows, note=not_listed(len(buyers))))
        sentences.append("Each buyer's invoice shows how its bid is divided.")
        table = self.amounts_table(
            "incoming", (*header, "from its bid"), rows, [above[j] for j in order], "From bids"
        )
        return Section(title, sentences, table)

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

    def _bid_above_price(self, k: int, sale: Sale) -> Section:
        paid, own, sellers = self._bid_payments(k), self.shares(k), self.among_sellers(k, sale)
        order, above = ranked([i for i in sale.sellers if own.parts[i]], paid), sum(paid)
        rows = [
            (
                self.names[i],
                self.benefit(k, i),
                share_of(Fraction(own.parts[i], sellers), self.decimal(above)),
            )
            for i in order[:MOST_ROWS]
        ]
        header = ("seller", "its benefit to you", "its part of the sellers' help", "amount")
        sentence = (
            f"The sellers' shares of your bid come to {self.written(sale.price + above)}. The "
            f"{self.written(above)} that is above the price is divided among them by their help to you."
        )
        table = self.amounts_table("outgoing", header, rows, [paid[i] for i in order], "Above the price")
        return Section("Where your bid went", [sentence], table)

    def _spending(self, k: int) -> Section:
        paid = self._bid_payments(k)
        order = ranked(self.others(k), paid, column(self.offers.benefit, k))
        rows = [(self.names[i], *self._cells(k, i)) for i in order[:MOST_ROWS]]
        header = ("member", "its benefit to you", "working", "share", "amount")
        table = self.amounts_table("outgoing", header, rows, [paid[i] for i in order], "Spent")
        return Section("Where your bid went", [], table)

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
        return f"{self.sure_benefit(k, i)} ÷ {self.of_bid(self.shares(k).divisor, k)}"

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
            return f"You earned nothing, because the limits could not meet your ask of {self.written(ask)}."
        return "You earned nothing, because your shares of the bids that counted come to nothing."


def _spent(payments: Payments, k: int) -> int:
    return int(payments[k].sum()) if k in payments else 0


def _earned(payments: Payments, i: int) -> int:
    return sum(amounts[i] for amounts in payments.values())
