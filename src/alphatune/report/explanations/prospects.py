"""What an offer would bring under the earned rule, for a member that has still to make one."""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, chain

import numpy as np

from alphatune.mechanism.rules import price
from alphatune.mechanism.rules.demand import Demand
from alphatune.mechanism.rules.earned import floor_of
from alphatune.mechanism.rules.price import Rung
from alphatune.mechanism.vectors import Vector
from alphatune.report import notices
from alphatune.report.explanations.explanation import FREE_LICENCE, NO_PROMISE
from alphatune.report.explanations.help_tables import SHARE_RULE, Columns, HelpTables
from alphatune.report.notation import named, percent
from alphatune.report.tables import Cell, Row, Section, Table, bid_cell, payment_cell
from alphatune.wording import counted

_MOST_QUOTES = 7
_MOST_LINES = 5
_DEAREST = 4
"""A limit is not quoted if it is over this many times what all the buyer's helpers ask together."""
_NEARLY_ALL = Fraction(9, 10)
"""The last sellers can cost many times the rest, so a heading prices only this share of the help."""
_OUT_OF_REACH = "out of reach"


class Prospects(HelpTables):
    def outlook(self, name: str) -> Section:
        k, owed = self.index[name], self._owed(self.index[name])
        if not (any(self.offers.asks) or self.offers.price):
            return (
                Section(f"A licence costs you {self.written(owed)}", self._entry_sentences(k))
                if owed
                else FREE_LICENCE
            )
        alone, joint = (self._for_most_help(k, ladder) for ladder in (self._ladders[k], self._joint_ladder))
        selling = [self._ask_standing(k)] if self.offers.asks[k] and self._joint.parts[k] else []
        if not joint:
            unpriced = "No other seller that asks a price is within your reach."
            return (
                Section(selling[0].rstrip("."), [unpriced])
                if selling
                else Section("No seller that asks a price is within reach", [])
            )
        sentences = [
            "That is if all offer a limit of "
            f"{self.written(joint.limit + owed)}{self._buys(k, self._joint_ladder, joint)}."
        ]
        if joint is not self._joint_ladder[-1]:
            sentences.append("Higher limits can bring in more sellers, at a higher price.")
        if alone:
            lone = self._buys(k, self._ladders[k], alone)
            sentences.append(f"As the only buyer you would pay {self.written(alone.price + owed)}{lone}.")
        title = f"A licence would cost you {self.written(joint.price + owed)} if every member buys"
        return Section(title, sentences + selling)

    def _for_most_help(self, k: int, ladder: Sequence[Rung]) -> Rung | None:
        """The cheapest rung with a price that brings k nearly all the help within its reach."""
        rungs, parts = _reached(ladder, self._dearest(k)), self.shares(k).parts
        given = [*accumulate(sum(parts[i] for i in rung.sellers) for rung in rungs)]
        enough = (rung for rung, help in zip(rungs, given, strict=True) if help >= _NEARLY_ALL * given[-1])
        return next((rung for rung in enough if self._sellers(ladder, rung.limit)), None)

    def _buys(self, k: int, ladder: Sequence[Rung], rung: Rung) -> str:
        own = self.shares(k)
        given = sum(own.parts[i] for i in self._sellers(ladder, rung.limit))
        return f", for {percent(given / own.total, 0)} of the help on offer to you" if own.total else ""

    def prospects(self, name: str) -> list[Section]:
        k, asks = self.index[name], self.offers.asks
        if not (any(asks) or self.offers.price):
            earning = "Nobody asks a price, so you earn your share of each other member's bid."
            return [
                self._bids(k),
                Section("Who helps you", [SHARE_RULE], self.helpers_table(k, {})),
                Section("What your data would earn", [earning], self.buyers_table(k, {})),
            ]
        sellers: Columns = {
            "its ask": lambda i: self.amount(asks[i]),
            "comes in at your limit of": lambda i: self._entry_limit(k, i),
        }
        buyers: Columns = {
            "your part of all its help": lambda j: percent(self.shares(j).of_others(k)),
            "its lone limit that meets your ask": lambda j: self._entry_limit(j, k),
        }
        return [
            self._limits(k),
            Section("Who helps you", [SHARE_RULE], self.helpers_table(k, sellers)),
            Section("What your data is worth", self._worth(k), self.buyers_table(k, buyers)),
            *self._asks(k),
        ]

    # A free market.

    def _bids(self, k: int) -> Section:
        offers, own, title = self.offers, self.shares(k), "What a bid would bring"
        opening = [
            "Nobody asks a price, so a licence to the delivered model costs nothing. What you spend buys "
            f"influence over it, against a reserve of {self.written(offers.reserve)} for each member.",
            *self._entry_sentences(k),
        ]
        if not own.total:
            return Section(title, [*opening, "No bid would be spent, since nobody helps you beyond doubt."])
        rows: list[Row] = []
        for bid in self.sample_bids():
            paid = own.of_bid(bid)
            payees = sorted(np.flatnonzero(paid).tolist(), key=lambda i: -paid[i])
            lines = [f"{self.amount(paid[group].sum())} to {label}" for label, group in self._few(payees)]
            influence = (paid.sum() + self._stakes[k]) / (paid.sum() + self._stakes.sum())
            cells = payment_cell(self.decimal(paid.sum())), Cell(lines=lines, style="amounts")
            rows += [(bid_cell(self.decimal(bid)), *cells, percent(influence))] * (not bid or bool(payees))
        table = Table("quotes", ("bid", "payment", "to whom", "influence"), rows, words=("to whom",))
        alone = "These figures suppose that nobody else bids. You never pay more than you bid."
        return Section(title, [*opening, alone, NO_PROMISE], table)

    @cached_property
    def _stakes(self) -> Vector:
        return np.asarray(self.offers.reserve * self.rounded_shares.sum(axis=0))

    # A market with a price.

    def _limits(self, k: int) -> Section:
        """Each row supposes that k offers the limit and no bid, first alone and then as everyone does."""
        alone, owed = self._ladders[k], self._owed(k)
        limits = [rung.limit for rung in (*alone, *self._joint_ladder)]
        limits = _spread(sorted({limit for limit in limits if limit <= self._dearest(k)}))
        opening = [
            "Everyone who takes the delivered model pays one price for it. You get a licence if your limit "
            "covers that price, and you never pay more than your limit. Other buyers share the cost, but "
            "they can also bring in sellers that you do not need. So the price can be anything up to your "
            "limit: state no more than the model is worth to you.",
            *self._entry_sentences(k),
        ]
        if not self.shares(k).total:
            opening.append("Nobody helps you beyond doubt, so your limit alone would bring in no seller.")
        title, cautions = "What a limit would buy", notices.about_offers(self.state.terms)
        ladders = alone, self._joint_ladder
        rows = [
            (bid_cell(self.decimal(at + owed)), *chain(*(self._outcome(k, ladder, at) for ladder in ladders)))
            for at in limits
            if any(self._sellers(ladder, at) for ladder in ladders)
        ]
        if not rows:
            return Section(title, [*opening, "No seller that asks a price is within reach."], None, cautions)
        header = ("your limit", "alone you buy", "and pay", "if all offer it, you buy", "and then pay")
        note = (
            "The payments leave out what your own data earns. A bid beside the limit buys influence, and can "
            "raise what you pay as far as the limit."
        )
        return Section(
            title, opening, Table("quotes", header, rows, (header[1], header[3]), note=note), cautions
        )

    def _sellers(self, ladder: Sequence[Rung], limit: int) -> list[int]:
        """Those who sell at this limit, or nobody if the model would have no price."""
        sellers = [*chain.from_iterable(rung.sellers for rung in _reached(ladder, limit))]
        return sellers if self.offers.price or any(self.offers.asks[i] for i in sellers) else []

    def _outcome(self, k: int, ladder: Sequence[Rung], limit: int) -> tuple[str | Cell, str]:
        """What k gets and pays. Without a price, those who ask nothing still train, and take the model."""
        asks, owed = self.offers.asks, self._owed(k)
        if sellers := self._sellers(ladder, limit):
            return self._help_from(k, sellers), self.amount(_reached(ladder, limit)[-1].price + owed)
        if self.offers.price:
            return ("the earlier model", self.amount(owed)) if owed else ("no licence", "nothing")
        free = [i for i, ask in enumerate(asks) if not ask and self.shares(k).parts[i]]
        if asks[k] and not owed:
            return "no licence without a bid" if free else "no licence", "nothing"
        return self._help_from(k, free), self.amount(owed) if owed else "nothing"

    def _help_from(self, k: int, trainers: Sequence[int]) -> str | Cell:
        own = self.shares(k)
        if not (helpers := sorted((i for i in trainers if own.parts[i]), key=lambda i: -own.parts[i])):
            return "none of your help"
        share = percent(sum(own.parts[i] for i in helpers) / own.total, 0)
        return Cell(f"{share} of your help", named([self.names[i] for i in helpers], _MOST_LINES))

    def _worth(self, i: int) -> list[str]:
        ask, help = self.offers.asks[i], self._joint.help(i)
        if not self._joint.parts[i]:
            return ["Your data helps nobody beyond doubt, so no offer would buy it, whatever you ask."]
        sentences = [
            f"You gave {percent(help / sum(map(bool, self._totals)))} of all the help that members got from "
            "each other. All sellers are paid at one rate for their help, so you get your ask or more."
        ]
        if not ask:
            return [*sentences, "You ask nothing, so you are bought whenever a member that you help buys."]
        return [*sentences, self._ask_standing(i), "Your sealed offer may lower it."]

    def _ask_standing(self, i: int) -> str:
        least = next(rung.limit for rung in self._joint_ladder if i in rung.sellers)
        ask = f"Your ask of {self.written(self.offers.asks[i])}"
        if least > max(self._dearest_limits):
            return f"{ask} is out of reach."
        return f"{ask} is met if all the others offer a limit of {self.written(least)}."

    def _asks(self, i: int) -> list[Section]:
        """What the seller would earn and where it would drop out, at the limits that matter to the buyers."""
        ladder, highest = self._joint_ladder, max(self._dearest_limits)
        limits = _spread([rung.limit for rung in ladder if rung.limit <= highest])
        if not (limits := [at for at in limits if self._sellers(ladder, at)]) or not self._joint.parts[i]:
            return []
        k = max(self.others(i), key=lambda k: self.shares(k).of_others(i))
        rows = [
            (
                bid_cell(self.decimal(limit)),
                self.amount(int(limit * self.shares(k).of_others(i))),
                self.amount(int(limit * self._joint.parts[i] // self._joint.unit)),
            )
            for limit in limits
        ]
        sentences = [
            "Each amount is the buyers' limit times the help that you gave them. You are bought while your "
            "ask is no more than that. It is also about what you would earn if the price came to that "
            "limit, before any bids and any fee.",
            f"{named([self.names[k]])} is the member that depends on you most.",
        ]
        title = "At which ask you would drop out" if self.offers.asks[i] else "What you could earn"
        header = ("the buyers' limit", "if only that member buys", "if all the others buy")
        return [Section(title, sentences, Table("asks", header, rows))]

    def _entry_limit(self, k: int, i: int) -> str:
        limit = self._entry_limits[k].get(i)
        if limit is None:
            return "none"
        if not (self.offers.asks[i] or self.offers.price):
            return "any"
        return self.amount(limit + self._owed(k)) if limit <= self._dearest(k) else _OUT_OF_REACH

    def _entry_sentences(self, k: int) -> list[str]:
        sentence = (
            f"You hold no licence to the earlier model, so a licence also costs you its price of "
            f"{self.written(self._owed(k))}, which your limit must cover."
        )
        return [sentence] * (k in self.offers.entry)

    def _owed(self, k: int) -> int:
        return sum(self.offers.entry.get(k, ()))

    def _dearest(self, k: int) -> int:
        return self._dearest_limits[k] or max(self._dearest_limits)

    @cached_property
    def _dearest_limits(self) -> list[int]:
        asked = (self.rounded_shares > 0) @ np.array(self.offers.asks, float)
        floor = floor_of(self.offers)
        return [
            max(floor, _DEAREST * int(each)) * bool(n) for each, n in zip(asked, self._totals, strict=True)
        ]

    @cached_property
    def _totals(self) -> list[int]:
        return [self.shares(k).total for k in range(len(self.names))]

    @cached_property
    def _ladders(self) -> list[list[Rung]]:
        alone = (
            Demand(0, (k,), np.array(self.shares(k).parts, object), total)
            for k, total in enumerate(self._totals)
        )
        return [price.ladder(demand, self.offers.asks, floor_of(self.offers)) for demand in alone]

    @cached_property
    def _entry_limits(self) -> list[dict[int, int]]:
        return [{i: rung.limit for rung in ladder for i in rung.sellers} for ladder in self._ladders]

    @cached_property
    def _joint(self) -> Demand:
        return Demand.at(1, [1] * len(self.names), self.shares)

    @cached_property
    def _joint_ladder(self) -> list[Rung]:
        return price.ladder(self._joint, self.offers.asks, floor_of(self.offers))

    def _few(self, indices: list[int]) -> list[tuple[str, list[int]]]:
        """A label for each of the first few members, and one for all the rest together."""
        cut = len(indices) if len(indices) <= _MOST_LINES else _MOST_LINES - 1
        rest = [(counted(len(indices) - cut, "other"), indices[cut:])] if indices[cut:] else []
        return [*((self.names[i], [i]) for i in indices[:cut]), *rest]


def _reached(ladder: Sequence[Rung], limit: int) -> Sequence[Rung]:
    return ladder[: bisect_right(ladder, limit, key=lambda rung: rung.limit)]


def _spread(amounts: Sequence[int]) -> list[int]:
    """A few of the amounts, with the first and the last among them."""
    last = len(amounts) - 1
    return sorted({amounts[last * j // (_MOST_QUOTES - 1)] for j in range(_MOST_QUOTES)}) if amounts else []
