"""What an offer would bring. The market's own rule is applied to it, beside supposed offers of the others."""

from dataclasses import dataclass, replace
from functools import cache, partial

from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers, price
from alphatune.mechanism.rules.demand import Demand
from alphatune.mechanism.rules.earned import floor_of
from alphatune.mechanism.rules.shares import shares
from alphatune.records import clearing
from alphatune.records.state import LedgerState
from alphatune.report.notation import named, percent
from alphatune.report.tables import Section
from alphatune.terms.offer import Offer

_MOST_NAMED = 5


@dataclass(frozen=True)
class Outcome:
    """How one member would fare under one supposition. Money is in minor units."""

    supposition: str
    spent: int
    earned: int
    fee: int
    price: int
    is_licensed: bool
    trains: bool
    other_trainers: tuple[str, ...]
    licences: int
    influence: float


class Outcomes:
    """The outcomes of one member's offer in a market that has been appraised, under a built-in rule."""

    def __init__(self, state: LedgerState, name: str, offer: Offer) -> None:
        self._rules, self._k = state.terms.rules, state.terms.members.index(name)
        bare, k = clearing.offers_in(state, are_opened=False), self._k
        ask = min(bare.asks[k], money.units_in(offer.ask)) if offer.ask else bare.asks[k]
        self._alone = replace(
            bare,
            bids=[money.units_in(offer.bid) * (i == k) for i in range(len(bare.members))],
            asks=[ask if i == k else each for i, each in enumerate(bare.asks)],
            limits={k: money.units_in(offer.limit)} if offer.limit else {},
        )
        self._shares = cache(partial(shares, self._alone))
        self._others = [i for i in range(len(bare.members)) if i != k and i not in bare.withdrawn]
        self._by_limit = state.terms.is_for_sale

    def supposing(self, amount: int | None = None) -> list[Outcome]:
        """First nobody else offers anything. Then each of the others offers `amount`, or a few telling ones.

        What the others offer is a limit where the model may have a price, and otherwise a bid.
        """
        alone, k = self._alone, self._k
        reasons = self._telling_amounts() if amount is None else {amount: ""}
        found = [self._outcome("If nobody else offers anything", alone)]
        for each, reason in sorted(reasons.items()):
            theirs = dict.fromkeys(self._others, each)
            if self._by_limit:
                offers, verb = replace(alone, limits={**alone.limits, **theirs}), "offers a limit of"
            else:
                bids = [theirs.get(i, alone.bids[k] * (i == k)) for i in range(len(alone.members))]
                offers, verb = replace(alone, bids=bids), "bids"
            if each:
                supposition = f"If every other member {verb} {self._written(each)}{reason}"
                found.append(self._outcome(supposition, offers))
        return found

    def in_words(self, outcome: Outcome) -> Section:
        """The sentence gives the net amount, and the points say what it is made of."""
        net = outcome.spent - outcome.earned + outcome.fee
        balance = f"You {'pay' if net > 0 else 'receive'} {self._written(abs(net))}"
        licence = f"and {'get' if outcome.is_licensed else 'do not get'} the delivered model"
        sentence = f"{balance if net else 'You pay nothing'}, {licence}."
        points = [*self._as_buyer(outcome), self._as_seller(outcome)]
        return Section(outcome.supposition, [sentence], points=points)

    def _telling_amounts(self) -> dict[int, str]:
        """The member's own offer, and one at which the others would buy the member's data."""
        alone, k = self._alone, self._k
        if not self._by_limit:
            return {alone.bids[k]: ", as you do"} if alone.bids[k] else {len(alone.bids) * alone.reserve: ""}
        found, floor = {}, floor_of(alone)
        buying = [int(i in self._others) for i in range(len(alone.members))]
        is_bought, has_price = False, bool(alone.price)
        ladder = price.ladder(Demand.at(1, buying, self._shares), alone.asks, floor) if any(buying) else []
        for rung in ladder:
            is_bought |= k in rung.sellers
            has_price |= any(alone.asks[i] for i in rung.sellers)
            if is_bought and has_price:
                found[rung.limit] = ", the least that meets your ask" * bool(alone.asks[k])
                break
        return found | ({alone.limits[k]: ", as you do"} if alone.limits.get(k, 0) >= floor else {})

    def _outcome(self, supposition: str, offers: Offers) -> Outcome:
        rules, k = self._rules, self._k
        settlement = clearing.settle(rules.payment, rules.rule, offers)
        spent = offers.bids[k] if settlement.transfers is None else sum(settlement.transfers[k])
        earned = spent - settlement.payments[k]
        return Outcome(
            supposition=supposition,
            spent=spent,
            earned=earned,
            fee=rules.fee_on(earned),
            price=settlement.price,
            is_licensed=k not in settlement.left_out,
            trains=k not in settlement.not_training,
            other_trainers=tuple(offers.members[i] for i in self._others if i not in settlement.not_training),
            licences=len(offers.members) - len(settlement.left_out),
            influence=settlement.influence[k],
        )

    def _as_buyer(self, outcome: Outcome) -> list[str]:
        if not outcome.is_licensed:
            if outcome.price:
                return [f"Each buyer pays {self._written(outcome.price)}, and you offer too little to join."]
            return ["Your offer buys no licence." if outcome.licences else "There is no trade."]
        entry = sum(self._alone.entry.get(self._k, ()))
        parts = {
            "for the licence": outcome.price,
            "for the earlier model": entry,
            "for influence": outcome.spent - outcome.price - entry,
        }
        spending = " and ".join(f"{self._written(units)} {what}" for what, units in parts.items() if units)
        among = f", among {outcome.licences:,} members with a licence" * (outcome.licences > 1)
        return [
            f"You spend {spending}." if spending else "The licence costs nothing.",
            self._training(outcome),
            f"You have {percent(outcome.influence, 0)} of the influence{among}.",
        ]

    def _training(self, outcome: Outcome) -> str:
        if not outcome.other_trainers:
            return "No other member trains the model, so it gains nothing from their data."
        own, who = self._shares(self._k), named(outcome.other_trainers, _MOST_NAMED)
        if not (self._by_limit and own.total):
            return f"The model learns from the data of {who}."
        bought = sum(own.parts[i] for i in self._others if self._alone.members[i] in outcome.other_trainers)
        return (
            f"The model learns from the data of {who}, which gave you {percent(bought / own.total, 0)} of "
            "your help."
        )

    def _as_seller(self, outcome: Outcome) -> str:
        if not outcome.earned:
            return "You train the model, and earn nothing." if outcome.trains else "Your data is not bought."
        fee = f", less the operator's fee of {self._written(outcome.fee)}" * bool(outcome.fee)
        return f"Your data earns {self._written(outcome.earned)}{fee}."

    def _written(self, units: int) -> str:
        return f"{money.format_units(units, self._rules.decimals)} {self._rules.currency}"
