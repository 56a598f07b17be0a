"""The payment rules, by the name that `rules.payment` gives."""

from alphatune.mechanism.rules import earned, earned_bounds, paper
from alphatune.mechanism.rules.settlement import Offers, PaymentRule, Settle, Settlement

__all__ = ["RULES", "Offers", "PaymentRule", "Settle", "Settlement", "rule_named"]

RULES = {
    "paper": PaymentRule(paper.settle, scores_every_round=True, clips_reports=False),
    "earned": PaymentRule(
        earned.settle,
        needs_reserve=True,
        has_price=True,
        repricer=earned.repricer,
        bounds=earned_bounds.bounds,
    ),
}


def rule_named(name: str, custom: Settle | None = None) -> PaymentRule:
    """A built-in rule, or else the user's own, whose function is `custom`."""
    return RULES.get(name) or PaymentRule(custom)
