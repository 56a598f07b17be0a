"""What all the pages of one market have in common, so that it is worked out once however many are drawn."""

from collections import defaultdict
from decimal import Decimal
from functools import cached_property

from alphatune.records import clearing, payments
from alphatune.records.flags import Flag
from alphatune.records.formats import format_of
from alphatune.records.payments import Due
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary, spent_and_earned
from alphatune.report.explanations import Explanation, explanation
from alphatune.report.notation import leading_metrics
from alphatune.report.verdicts import Scores
from alphatune.tasks import headline


class MarketView:
    """A view of a ledger that is at least appraised. Make a new one when the ledger has grown."""

    def __init__(self, state: LedgerState, summary: Summary | None = None) -> None:
        self.state, self.terms, self._summary = state, state.terms, summary
        self.metrics = leading_metrics(state.terms, headline(state.agreed.data_schema))
        self.headline = self.metrics[0]

    @property
    def has_two_sides(self) -> bool:
        """Whether enough members stayed for there to be a trade."""
        return len(self.terms.members) - len(self.state.withdrawn) > 1

    @cached_property
    def summary(self) -> Summary:
        return self._summary or format_of(self.state).summarise(self.state)

    @cached_property
    def flags(self) -> list[Flag]:
        """Once a market has settled, it matters who helped more only if several members earned something."""
        if not self.state.settled:
            return format_of(self.state).flags(self.state)
        earners = sum(bool(earned) for _, earned in self.spent_and_earned.values())
        return [flag for flag in self.summary.flags if earners > 1 or flag["kind"] != "within-noise"]

    @cached_property
    def rule(self) -> Explanation:
        """The rule's explanation of the bids that were made."""
        return explanation(self.state, clearing.offers_in(self.state))

    @cached_property
    def rule_before_bids(self) -> Explanation:
        return explanation(self.state, clearing.offers_in(self.state, are_opened=False))

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """The test scores of each member, but for those that withdrew or whose scores are sealed."""
        return {name: Scores(self.terms, self.metrics, own) for name, own in self.state.assessments.items()}

    @cached_property
    def previews(self) -> dict[str, Scores]:
        return {name: Scores(self.terms, self.metrics, own) for name, own in self.state.previews.items()}

    @cached_property
    def spent_and_earned(self) -> dict[str, tuple[Decimal, Decimal]]:
        return spent_and_earned(self.state)

    @cached_property
    def debts(self) -> list[Due]:
        return payments.netted(self.state, self.summary)

    @cached_property
    def dues(self) -> dict[str, list[Due]]:
        """The netted payments that each member makes or receives: its fee, and then the largest first."""
        found = defaultdict(list)
        for due in sorted(self.debts, key=lambda due: (not due.is_fee, -due.amount)):
            found[due.payer].append(due)
            found[due.payee].append(due)
        return dict(found)

    @cached_property
    def roles(self) -> dict[str, str]:
        """What each member did after the bids."""
        cleared = self.state.cleared
        return (
            dict.fromkeys(self.terms.members, "left out")
            | dict.fromkeys(cleared.trained, "sold only")
            | dict.fromkeys(cleared.took_part, "bought only")
            | dict.fromkeys({*cleared.trained} & {*cleared.took_part}, "trained")
            | dict.fromkeys(self.state.withdrawn, "withdrew")
        )
