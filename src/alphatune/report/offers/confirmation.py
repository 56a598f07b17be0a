"""What a member reads before its decision is final: the amounts, the worst case, and what looks mistaken."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from alphatune.mechanism import money
from alphatune.mechanism.rules.shares import shares
from alphatune.records import clearing, files
from alphatune.records.forecasts import forecast
from alphatune.records.state import LedgerState
from alphatune.report import notices
from alphatune.report.forecast import SLIGHT
from alphatune.report.offers.amounts import spelt_out
from alphatune.report.tables import Section, Table
from alphatune.terms import Terms
from alphatune.terms.offer import Offer
from alphatune.wording import duration

_SUSPECT = 10
"""An amount that is this many times too large or too small may have a digit too many or too few."""

WITHDRAWAL = Section(
    "If you withdraw",
    ["You pay nothing and earn nothing, and the market goes on without you."],
    points=[
        "You keep your own model and the free sample. You train no further, and get no licence.",
        "What your node has already sent stays with the operator.",
        "A withdrawal cannot be taken back. Keep your node running until it has told the operator.",
    ],
)


@dataclass(frozen=True)
class Confirmation:
    offer: Offer
    amounts: Table
    most: int
    """The most minor units that the member can be charged, whatever the others offer."""
    warnings: Sequence[str]
    worst_case: Section
    cautions: Section
    digest: str
    """A hash of all this, of the terms and of the appraisal, by which what was shown is recognised."""


def confirmation(terms: Terms, state: LedgerState, name: str, offer: Offer) -> Confirmation:
    """An offer may come before the appraisal, or before there is a ledger at all."""
    words = _Words(terms, state, name, offer)
    shown = words.amounts(), words.most, [*words.warnings()], words.worst_case(), words.cautions()
    context = terms.model_dump_json(), state.appraised_at.digest, name
    return Confirmation(offer, *shown, digest=files.sha256(repr((context, offer, shown)).encode()))


def amounts(terms: Terms, name: str, offer: Offer) -> Table:
    """The amounts that bear on this market, each also in words so that a slip of the finger shows."""
    rules, rows = terms.rules, []
    ask = offer.ask or terms.asks.get(name)
    for title, amount in {"Limit": offer.limit, "Bid": offer.bid, "Ask": ask}.items():
        if amount is not None:
            rows.append((title, f"{amount} {rules.currency}", spelt_out(amount)))
    return Table("offer", ("", "amount", "in words"), rows, words=("in words",))


class _Words:
    def __init__(self, terms: Terms, state: LedgerState, name: str, offer: Offer) -> None:
        self._terms, self._name, self._offer, rules = terms, name, offer, terms.rules
        self._bid, self._opening = money.units_in(offer.bid), money.units_in(terms.asks.get(name, "0"))
        self._ask = money.units_in(offer.ask) if offer.ask else self._opening
        self._floor = money.parse(rules.price or rules.reserve, rules.decimals)
        self._has_rows_to_sell = not state.recorded.agreed or state.agreed.has_rows_to_sell(name)
        self._entry, self._is_helped, measured = 0, True, self._bid
        if state.appraised and rules.rule.has_price:
            offers, k = clearing.offers_in(state, are_opened=False), terms.members.index(name)
            own, self._entry = shares(offers, k), sum(offers.entry.get(k, ()))
            self._is_helped, measured = bool(own.total), self._bid * own.total // own.whole
        self._forecast = forecast(state, name) if state.appraised else None
        self._may_have_price = terms.is_for_sale or bool(self._entry)
        is_limited = offer.limit and (self._may_have_price or not state.appraised)
        self.most = money.units_in(str(offer.limit)) if is_limited else measured

    def amounts(self) -> Table:
        return amounts(self._terms, self._name, self._offer)

    def warnings(self) -> Iterator[str]:
        terms, bid, reserve = self._terms, self._bid, self._terms.rules.reserve_units
        least, written = self._floor * terms.is_for_sale + self._entry, self._written
        if (self.most or bid) and self._forecast and self._forecast.gain.expected < SLIGHT:
            yield (
                "Sharing is unlikely to help you: your preview forecasts that it lowers your loss by only "
                f"{self._forecast.gain.expected:.0%}. You would pay all the same."
            )
        if terms.asks and 0 < bid < reserve and bid <= self._floor:
            yield (
                f"Your bid of {written(bid)} is under the reserve of {written(reserve)}, so it counts as "
                f"nothing. Bid {written(reserve)} or more if you want it to count."
            )
        elif bid and not self._is_helped:
            yield "No other member helps you beyond doubt, so none of your bid can be spent on influence."
        if self._offer.limit and 0 < self.most < least:
            yield (
                f"Your limit of {written(self.most)} is under {written(least)}, which is the least price of "
                "a licence for you. It buys no model that has a price."
            )
        if not self._offer.limit and self._may_have_price and bid:
            under = f" That is under {written(least)}, the least price of a licence." * (self.most < least)
            yield (
                "You state no limit, so your limit is the part of your bid that the others' help accounts "
                f"for, which is at most {written(self.most)}.{under}"
            )
        asked = sum(terms.ask_units) - self._opening
        scale, what = max((asked, "what the others ask together"), (least, "the least price of a licence"))
        if terms.is_for_sale and self._offer.limit and self.most > _SUSPECT * scale:
            yield (
                f"Your limit is over {_SUSPECT} times {what}, which is {written(scale)}. Check that it has "
                "no digit too many."
            )
        if 0 < self._ask * _SUSPECT <= self._opening:
            yield (
                f"Your ask is a tenth or less of your opening ask of {written(self._opening)}. Check that "
                "no digit is missing."
            )

    def worst_case(self) -> Section:
        sentences = ["You pay nothing, whatever the others offer."]
        if self.most:
            sentences = [
                f"You pay up to {self._written(self.most)}, and your final model turns out no better than "
                "your own model.",
                "There is no refund. You never pay more than that, apart from any tax.",
            ]
        return Section("At worst", sentences, points=[*self._as_buyer(), *self._as_seller()])

    def cautions(self) -> Section:
        final = (
            "An offer cannot be changed or taken back. It stays sealed until every member has made its own, "
            "and then all of them see it."
        )
        away = (
            f"Keep your node running. If it is away for {duration(self._terms.rules.grace_seconds)} once "
            "the offers are opened, you still owe for what you bought, and earn only for the rounds that you "
            "served."
        )
        return Section("Bear in mind", [], points=[*notices.about_offers(self._terms), final, away])

    def _as_buyer(self) -> Iterator[str]:
        if self._may_have_price:
            condition = f"the price is over {self._written(self.most)}" if self.most else "it has a price"
            yield (
                f"You do not get the delivered model if {condition}. You then pay nothing, and keep your own "
                "model and the free sample."
            )
        if self._ask and self._has_rows_to_sell and not (self._terms.rules.price or self._entry):
            yield "If no seller's ask is met, you get a licence only if you spend something on a bid."

    def _as_seller(self) -> Iterator[str]:
        if not self._has_rows_to_sell:
            yield "You have no new rows to sell, so your data earns nothing more."
        elif not self._ask:
            yield "You ask nothing, so the others may learn from your data while you earn nothing."
        else:
            fee = self._terms.rules.fee_on(self._ask)
            kept = f", of which the operator's fee takes {self._written(fee)}" * bool(fee)
            yield (
                "Your ask may not be met, and then you earn nothing. If your data is bought, it earns at "
                f"least {self._written(self._ask)}{kept}."
            )

    def _written(self, units: int) -> str:
        rules = self._terms.rules
        return f"{money.format_units(units, rules.decimals)} {rules.currency}"
