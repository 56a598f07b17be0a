"""The lines of an invoice under the earned rule."""

from fractions import Fraction
from functools import cached_property

from alphatune.mechanism.rules import earned
from alphatune.mechanism.rules.earned import Clearing
from alphatune.mechanism.rules.price import Sale
from alphatune.report.explanations.explanation import Charge
from alphatune.report.explanations.help_tables import HelpTables
from alphatune.report.notation import factor_of, named


class Charges(HelpTables):
    """Throughout, k is the index of the payer and i that of the payee."""

    @cached_property
    def cleared(self) -> Clearing:
        return earned.clear(self.offers, self.shares)

    def charges(self, payer: str, payee: str) -> list[Charge]:
        k, i, cleared, found = self.index[payer], self.index[payee], self.cleared, []
        if cleared.sale and k in cleared.for_licences and cleared.for_licences[k][i]:
            found.append(self._licence(k, i, cleared.sale))
        if k in cleared.for_bids and cleared.for_bids[k][i]:
            found.append(self._above_price(k, i, cleared.sale) if cleared.sale else self._of_bid(k, i))
        if k in cleared.for_entry and cleared.for_entry[k][i]:
            found.append(self._entry(k, i))
        return found

    def price_working(self, sale: Sale) -> str:
        if sale.price == earned.floor_of(self.offers):
            return f"The price is the least that the terms allow, {self.written(sale.price)}."
        name, ask, count = self.names[sale.dearest], self.offers.asks[sale.dearest], len(sale.licensed.buyers)
        opening = self.opening_ask(sale.dearest)
        lowered = f", which it lowered from {self.amount(opening)}," * (ask < opening)
        return (
            f"{named([name])} asks most for its help, and so sets the price. Its ask{lowered} is divided by "
            "its help, multiplied by all the sellers' help, divided among the licences and rounded up: "
            f"{self.amount(ask)} ÷ {self.help_given(sale, sale.dearest)} × {self.help_given(sale)} ÷ "
            f"{count} = {self.amount(sale.price)}."
        )

    def opening_ask(self, i: int) -> int:
        return self.units(self.state.terms.asks.get(self.names[i], "0"))

    def help_given(self, sale: Sale, i: int | None = None) -> str:
        """The help that one seller gave to the licensed, or that all of them gave."""
        part = self._sellers_parts if i is None else sale.licensed.parts[i]
        return factor_of(part / sale.licensed.unit, self.decimal(sale.price * len(sale.licensed.buyers)))

    def sure_benefit(self, k: int, i: int) -> str:
        """The benefit of i to k less half its error, with enough digits to check an amount by."""
        given, error = (self.of_bid(matrix[i][k], k) for matrix in (self.offers.benefit, self.offers.error))
        return f"({given} − {error} ÷ 2)"

    def of_bid(self, factor: float | Fraction, k: int) -> str:
        return factor_of(factor, self.decimal(self.offers.bids[k]))

    def among_sellers(self, k: int, sale: Sale) -> int:
        """The sum of the sellers' parts in the help that k got."""
        return sum(self.shares(k).parts[i] for i in sale.sellers)

    @cached_property
    def _sellers_parts(self) -> int:
        assert self.cleared.sale
        return int(self.cleared.sale.licensed.parts[self.cleared.sale.sellers].sum())

    def _licence(self, k: int, i: int, sale: Sale) -> Charge:
        share = Fraction(sale.licensed.parts[i], self._sellers_parts)
        divided = (
            f"The share is the help that {self.names[i]} gave to the licensed members, divided by the help "
            f"of all the sellers: {self.help_given(sale, i)} ÷ {self.help_given(sale)} = "
            f"{self.share(share, sale.price)}."
        )
        buyer, seller = self.names[k], self.names[i]
        item = f"Licence to the delivered model for {buyer}: the part of its price due to {seller}"
        paid = self.cleared.for_licences[k][i]
        return Charge(item, sale.price, share, paid, [self.price_working(sale), divided])

    def _above_price(self, k: int, i: int, sale: Sale) -> Charge:
        own, bid, paid = self.shares(k), self.cleared.bids[k], self.cleared.for_bids[k]
        above, sellers = int(paid.sum()), self.among_sellers(k, sale)
        share, of_bid = Fraction(own.parts[i], sellers), Fraction(sellers, own.whole)
        working = [
            f"Of its bid, {self.names[k]} spends the part that the sellers' help accounts for, with each "
            f"seller's piece rounded down: {self.amount(bid)} × {self.share(of_bid, bid)} = "
            f"{self.amount(above + sale.price)}.",
            f"The basis is what that leaves above the price: {self.amount(above + sale.price)} − "
            f"{self.amount(sale.price)} = {self.amount(above)}.",
            self._share_working(k, i, of_bid * own.divisor, "the sum of that over the sellers", share, above),
        ]
        return Charge(self._bid_item(k, i), above, share, paid[i], working)

    def _of_bid(self, k: int, i: int) -> Charge:
        own, bid = self.shares(k), self.cleared.bids[k]
        divisor = f"the sum of all the positive benefits to {self.names[k]}, its own included"
        working = [
            f"The basis is the bid of {self.names[k]}, as far as it counted.",
            self._share_working(k, i, own.divisor, divisor, own.of(i), bid),
        ]
        return Charge(self._bid_item(k, i), bid, own.of(i), self.cleared.for_bids[k][i], working)

    def _bid_item(self, k: int, i: int) -> str:
        return f"Influence over the model for {self.names[k]}: the part of its bid due to {self.names[i]}"

    def _share_working(
        self, k: int, i: int, divisor: Fraction, what: str, share: Fraction, basis: int
    ) -> str:
        return (
            f"The share is the benefit of {self.names[i]} to {self.names[k]}, less half its standard error, "
            f"divided by {what}: {self.sure_benefit(k, i)} ÷ {self.of_bid(divisor, k)} = "
            f"{self.share(share, basis)}."
        )

    def _entry(self, k: int, i: int) -> Charge:
        start, owed = self.state.terms.task.start, self.cleared.for_entry[k]
        assert start
        earlier = {name: self.units(price) for name, price in start.price.items() if name in self.index}
        own, total, price = earlier[self.names[i]], sum(earlier.values()), int(owed.sum())
        working = (
            "The basis is what one licence to the earlier model cost. The share is the part of that which "
            f"went to {self.names[i]}, divided by what went to all its sellers who are still members: "
            f"{self.amount(own)} ÷ {self.amount(total)} = {self.share(Fraction(own, total), price)}."
        )
        item = (
            f"Licence to the earlier model for {self.names[k]}: the part of its price due to {self.names[i]}"
        )
        return Charge(item, price, Fraction(own, total), owed[i], [working], is_for_training=False)
