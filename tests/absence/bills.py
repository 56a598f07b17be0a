"""Checks on the bills of a market that has lost a member."""

from decimal import ROUND_DOWN, Decimal

import alphatune


def is_sound(result, the_market=None):
    """Whether the payments balance and verify and, given the market, whether all its steps replay."""
    assert sum(result.payments.values()) == 0
    assert all("/privacy, " in line for line in alphatune.verify(result.directory).unchecked)
    return the_market is None or alphatune.audit(result.directory, the_market, tasks=2).passed


def share_of(amount, served, rounds):
    return (amount * served / rounds).quantize(Decimal("0.01"), ROUND_DOWN)
