"""The paper's rule in words."""

from fractions import Fraction
from functools import cached_property

from alphatune.mechanism import money
from alphatune.mechanism.rules import paper
from alphatune.report.explanations.explanation import FREE_LICENCE, Charge, Explanation, Pricing
from alphatune.report.notation import factor_of, percent, share_of, signed
from alphatune.report.tables import MOST_ROWS, Section
from alphatune.terms import Terms


class Paper(Explanation):
    @staticmethod
    def pricing(terms: Terms) -> Pricing:
        rules = terms.rules
        return Pricing(
            "A licence to the delivered model is free. A member pays only if it chooses to bid for influence "
            "over the model, and never more than its bid.",
            [
                "Every member that stays trains the delivered model and gets a licence to it.",
                "After its preview, each member makes a sealed bid, which may be nothing. A bid buys "
                "influence, which is how much the member's own results count as the model is trained. Each "
                f"member's bid counts together with a reserve of {rules.reserve} {rules.currency}, which "
                "nobody pays.",
                "Every bid goes into one pot in full, whether or not anybody helped the bidder.",
                "The pot is divided among all the members, bidders included. A member's share grows with "
                "its total measured benefit to everyone, itself included: it is in proportion to exp(total "
                f"benefit ÷ {rules.tau_pay:g}). So a member whose data does harm still gets some.",
            ],
            caution=(
                "Under this rule a member can take the pot by overstating the benefit of its data to "
                "itself. It is safe only among members who do not lie."
            ),
        )

    def pot_charges(self, payer: str) -> list[Charge]:
        k, pot = self.index[payer], sum(self.offers.bids)
        totals, top, whole = [*map(sum, self.offers.benefit)], max(self._shares), self.decimal(pot)
        own, highest = (factor_of(total, whole) for total in (totals[k], max(totals)))
        working = (
            f"The basis is all the bids together. The total benefit of {payer} to everyone is {own}, and "
            f"the highest is {highest}. The share is exp of their difference over {self.offers.tau_pay:g}, "
            f"divided by the sum of that over all members: {factor_of(self._shares[k] / top, whole)} ÷ "
            f"{factor_of(1 / top, whole)} = {self.share(self._shares[k], pot)}."
        )
        share = Charge(
            f"Less the share of the pot that {payer} earned",
            pot,
            self._shares[k],
            self._received[k],
            [working],
        )
        return [
            Charge.whole(f"Influence over the model for {payer}: its bid", self.offers.bids[k]),
            share.negated,
        ]

    def describe(self) -> str:
        return (
            f"All bids go into one pot. A member's share is exp(total benefit / {self.offers.tau_pay:g}), "
            "divided by the sum of that over all members. Total benefit adds up a member's benefit to "
            "everyone, itself included. Each member reports its own part of that, so this rule is safe only "
            "among members who do not lie."
        )

    def reasons(self, name: str) -> list[str]:
        k, bids = self.index[name], self.offers.bids
        if not any(bids):
            return ["Nobody bid, so there was nothing to earn."]
        earned = (
            f"You earned {self.written(self._received[k])}, because your total benefit gives you "
            f"{percent(self._shares[k])} of the pot of {self.written(sum(bids))}."
        )
        return (
            [f"Your whole bid of {self.written(bids[k])} went into the pot.", earned] if bids[k] else [earned]
        )

    def working(self, name: str) -> list[Section]:
        k, offers, pot = self.index[name], self.offers, self.decimal(sum(self.offers.bids))
        if not pot:
            return [self.helpers(name)]
        ranked = sorted(range(len(self.names)), key=lambda i: (i != k, -self._received[i]))
        rows = [
            (
                self.names[i],
                self.amount(offers.bids[i]),
                factor_of(sum(offers.benefit[i]), pot),
                share_of(self._shares[i], pot),
            )
            for i in ranked[:MOST_ROWS]
        ]
        header = ("member", "bid", "total benefit", "share of the pot", "earned")
        table = self.amounts_table("pot", header, rows, [self._received[i] for i in ranked], "The pot")
        return [Section("How the pot was divided", [], table), self.helpers(name)]

    def outlook(self, name: str) -> Section:
        return FREE_LICENCE

    def prospects(self, name: str) -> list[Section]:
        k, offers = self.index[name], self.offers

        def quote(bid: int) -> tuple[int, int, float]:
            bids = [bid * (i == k) for i in range(len(self.names))]
            influence = paper.influence_from_shares(bids, offers.reserve, self._influence_shares)[k]
            return bid, bid - self._sample_pots[bid][k], influence

        claim = (
            f"Your total benefit is {signed(sum(offers.benefit[k]), 4)}, which earns you "
            f"{percent(self._shares[k])} of every bid, your own included."
        )
        return [
            self.influence_quotes(map(quote, self.sample_bids())),
            self.helpers(name),
            Section("What your data would earn", [claim, self.describe()]),
        ]

    @cached_property
    def _shares(self) -> list[Fraction]:
        return paper.pot_shares(self.offers.benefit, self.offers.tau_pay)

    @cached_property
    def _received(self) -> list[int]:
        return money.apportion(sum(self.offers.bids), self._shares)

    @cached_property
    def _sample_pots(self) -> dict[int, list[int]]:
        return {bid: money.apportion(bid, self._shares) for bid in self.sample_bids()}

    @cached_property
    def _influence_shares(self) -> list[Fraction]:
        """The softmax in Eq. 5 at the last round."""
        return paper.pot_shares(paper.benefit_before(self.offers, self.offers.rounds), self.offers.tau_alpha)
