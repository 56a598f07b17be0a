"""How each payment rule is explained, by the name that `rules.payment` gives."""

from alphatune.mechanism.rules import Offers
from alphatune.mechanism.rules.withdrawal import without_withdrawn
from alphatune.records.state import LedgerState
from alphatune.report.explanations.base import Explanation
from alphatune.report.explanations.earned import Earned
from alphatune.report.explanations.impartial import Impartial
from alphatune.report.explanations.paper import Paper

__all__ = ["EXPLANATIONS", "Explanation", "explanation"]

EXPLANATIONS: dict[str, type[Explanation]] = {"earned": Earned, "impartial": Impartial, "paper": Paper}


def explanation(state: LedgerState, offers: Offers) -> Explanation:
    """It is given the offers that the rule itself was given. A custom rule gets the plain explanation."""
    rules = state.terms.rules
    if offers.withdrawn and not rules.rule.takes_asks:
        offers = without_withdrawn(offers)
    return EXPLANATIONS.get(rules.payment, Explanation)(state, offers)
