"""What a member's data would have fetched at other asks, had everyone else offered the same."""

from dataclasses import dataclass, replace
from functools import cached_property

from alphatune.mechanism.rules import earned, price
from alphatune.mechanism.rules.demand import Estimate
from alphatune.report.explanations.earned_charges import Charges
from alphatune.report.tables import MOST_ROWS, Cell, Row, Section, Table, payment_cell

_TITLE = "What to ask next time"
_ROUNDING = 1 + 1e-13
"""It lifts a whole amount that floats have put just under itself."""


@dataclass(frozen=True)
class _Outcome:
    ask: int
    is_bought: bool
    is_licensed: bool
    earned: int
    payment: int
    """It includes the operator's fee, which grows with what is earned."""
    licences: int


class NextAsk:
    def __init__(self, rule: Charges) -> None:
        self._rule = rule

    def sections(self, name: str) -> list[Section]:
        i = self._rule.index[name]
        if not self._rule.state.agreed.has_rows_to_sell(name):
            return [Section(_TITLE, ["Only new rows are paid for, and you brought none."])]
        if not any(self._rule.shares(k).parts[i] for k in self._rule.others(i)):
            return [Section(_TITLE, ["Your data helped nobody beyond doubt, so no ask would have been met."])]
        if not (sure := self._surely_met[i]):
            unknown = "No member that you helped offered enough, so this market shows no price for your data."
            return [Section(_TITLE, [unknown])]
        # Each outcome settles the whole market again, which a large market cannot afford for every member.
        tried = {
            0,
            self._rule.offers.asks[i],
            sure // 2,
            sure,
            max(self._highest[i], sure + max(sure // 10, 1)),
        }
        outcomes = (
            [self._outcome(i, ask) for ask in sorted(tried)] if len(self._rule.names) <= MOST_ROWS else []
        )
        met = [outcome for outcome in outcomes if outcome.is_bought]
        highest = max([sure, *(outcome.ask for outcome in met)])
        sentences = [
            f"With the others' offers as they were, any ask up to {self._rule.written(highest)} would have "
            "been met."
        ]
        if met:
            sentences.append(self._best(i, met))
        sentences.append(
            "A higher ask can raise the price and so lose buyers. Next time the offers will differ, and only "
            "your new rows will be paid for."
        )
        paid = "your payment" + ", with the fee" * bool(self._rule.state.terms.rules.fee)
        header = ("your ask", "your data earns", paid, "licences in all")
        table = Table("next", header, [self._row(i, outcome) for outcome in outcomes])
        return [Section(_TITLE, sentences, table if outcomes else None)]

    def _best(self, i: int, met: list[_Outcome]) -> str:
        """To lose one's licence also lowers one's payment, and that is no gain."""
        kept = [each for each in met if each.is_licensed or i not in self._rule.cleared.licensed] or met
        best = min(kept, key=lambda each: (each.payment, each.ask != self._rule.offers.asks[i], each.ask))
        if best.ask == self._rule.offers.asks[i]:
            return "None of the asks below would have left you better off than yours did."
        return f"Of the asks below, {self._rule.written(best.ask)} would have left you best off."

    def _outcome(self, i: int, ask: int) -> _Outcome:
        asks = [ask if j == i else other for j, other in enumerate(self._rule.offers.asks)]
        cleared = earned.clear(replace(self._rule.offers, asks=asks), self._rule.shares)
        paid = cleared.transfers()
        spent, got = int(paid[i].sum()), int(paid[:, i].sum())
        payment = spent - got + self._rule.state.terms.rules.fee_on(got)
        return _Outcome(ask, i in cleared.trained, i in cleared.licensed, got, payment, len(cleared.licensed))

    def _row(self, i: int, outcome: _Outcome) -> Row:
        is_actual = outcome.ask == self._rule.offers.asks[i]
        lost = "no licence" * (i in self._rule.cleared.licensed and not outcome.is_licensed)
        return (
            Cell(self._rule.amount(outcome.ask) + " (yours)" * is_actual, style="bid"),
            Cell(self._rule.amount(outcome.earned), "" if outcome.is_bought else "not bought"),
            payment_cell(self._rule.decimal(outcome.payment), lost),
            str(outcome.licences),
        )

    @cached_property
    def _left(self) -> list[int]:
        """Each limit, less what the member owes for the earlier model."""
        return [
            limit - sum(self._rule.offers.entry.get(k, ()))
            for k, limit in enumerate(self._rule.cleared.limits)
        ]

    @cached_property
    def _highest(self) -> list[int]:
        """The most that each member could ask and be within reach at some level."""
        estimate = Estimate.of(self._left, earned.floor_of(self._rule.offers), self._rule.shares)
        return [int(ask * _ROUNDING) for ask in estimate.highest_asks.max(axis=0, initial=0)]

    @cached_property
    def _surely_met(self) -> list[int]:
        """An ask that is within reach where the sellers were chosen leaves that level the best."""
        floor = earned.floor_of(self._rule.offers)
        sale = self._rule.cleared.sale or price.sell(
            self._left, self._rule.offers.asks, floor, self._rule.shares
        )
        return [*map(sale.chosen_at.highest_ask, range(len(self._rule.names)))] if sale else self._highest
