"""The impartial rule in words."""

import math
from fractions import Fraction

from alphatune.mechanism.money import as_recorded
from alphatune.mechanism.rules import impartial
from alphatune.mechanism.rules.shares import Shares
from alphatune.report.explanations.by_shares import ByShares
from alphatune.report.notation import factor_of, share_of
from alphatune.report.tables import Section
from alphatune.wording import counted


class Impartial(ByShares):
    def describe(self) -> str:
        if len(self.names) == 2:
            return "With two members each bid goes whole to the other, whatever the benefit."
        return (
            "Each bid is spent in full. A helper's share is its benefit to the bidder, divided by the sum of "
            "the positive benefits or by the bidder's noise floor of two standard errors, if that is more. "
            "Any rest goes in equal parts to those not shown to harm the bidder, or to all if they all do."
        )

    def reasons(self, name: str) -> list[str]:
        k = self.place[name]
        return [*([self._why_spent(k)] if self.offers.bids[k] else []), self._why_earned(k)]

    def prospects(self, name: str) -> list[Section]:
        k, reserve = self.place[name], self.offers.reserve
        share_sum = Fraction(math.fsum(self.rounded_shares[:, k]))  # An exact sum grows with N.

        def influence(bid: int) -> float:
            return impartial.influence_of(
                k, [bid * (i == k) for i in range(len(self.names))], reserve, share_sum
            )

        return [
            self.influence_quotes((bid, bid, influence(bid)) for bid in self.sample_bids()),
            Section(
                "Who helps you", [f"Your whole bid would go {self._division(k)}."], self.helpers_table(k, {})
            ),
            Section("What your data would earn", [self.describe()], self.buyers_table(k, {})),
        ]

    def shares_of(self, k: int) -> Shares:
        return impartial.shares(self.offers.benefit, self.offers.error, k)

    def calculation(self, k: int, i: int) -> str:
        bid, given, divisor = (
            self.decimal(self.offers.bids[k]),
            self.offers.benefit[i][k],
            self.shares(k).divisor,
        )
        parts = [f"{factor_of(given, bid)} ÷ {factor_of(divisor, bid)}"] if given > 0 else []
        if equal_part := self.shares(k).of(i) - (as_recorded(given) / divisor if given > 0 else 0):
            parts.append(f"equal part {share_of(equal_part, bid)}")
        return " + ".join(parts)

    def _division(self, k: int) -> str:
        benefit, error = self.offers.benefit, self.offers.error
        helped, eligible = impartial.all_help(benefit, k), impartial.eligible(benefit, error, k)
        harmless = f"the {counted(len(eligible), 'member')} not shown to harm you"
        if len(self.names) == 2:
            return "to the only other member, whatever its benefit to you"
        if helped and helped == self.shares(k).divisor:
            return "to those whose data helped you, by how much each helped"
        if helped:
            return f"partly by help and partly in equal parts to {harmless}, since the help is within noise"
        if impartial.shown_harmful(benefit[eligible[0]][k], error[eligible[0]][k]):
            return "in equal parts to all the others, since the data of every one harmed you"
        return f"in equal parts to {harmless}, since nobody's data helped you"

    def _why_spent(self, k: int) -> str:
        return f"Your whole bid of {self.written(self.offers.bids[k])} went {self._division(k)}."

    def _why_earned(self, i: int) -> str:
        bidders = [k for k in self.others(i) if self.offers.bids[k]]
        payers = [k for k in bidders if self.paid[k][i]]
        if not bidders:
            return "No other member bid, so there was nothing to earn."
        if not any(self.shares(k).parts[i] for k in bidders):
            return "You earned nothing, because your data helped no member that bid."
        if not payers:
            return "You earned nothing, because your shares of the bids round to zero."
        earned = self.written(self.earnings[i])
        if any(self.offers.benefit[i][k] > 0 for k in payers):
            return f"You earned {earned}, which is your share of {counted(len(payers), 'bid')} by others."
        return f"You earned {earned} although your data helped no bidder, since every bid is spent in full."
