"""How each payment rule is explained, by the name that `rules.payment` gives."""

from alphatune.mechanism.rules import Offers
from alphatune.mechanism.rules.settlement import without_withdrawn
from alphatune.records.state import LedgerState
from alphatune.report.explanations.earned import Earned
from alphatune.report.explanations.explanation import Explanation
from alphatune.report.explanations.paper import Paper

__all__ = ["EXPLANATIONS", "Explanation", "explanation"]

EXPLANATIONS: dict[str, type[Explanation]] = {"earned": Earned, "paper": Paper}


def explanation(state: LedgerState, offers: Offers) -> Explanation:
    """It is given the offers that the rule itself was given. A custom or released rule gets the plain one."""
    rules = state.terms.rules
    if offers.withdrawn and not rules.rule.has_price:
        offers = without_withdrawn(offers)
    known = EXPLANATIONS if state.is_latest else {}
    return known.get(rules.payment, Explanation)(state, offers)
