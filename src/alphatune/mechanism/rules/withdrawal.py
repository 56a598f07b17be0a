"""Settling by a rule that knows nothing of withdrawal, as if those who withdrew had never been members."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from alphatune.mechanism.rules.base import Matrix, Offers, Settle, Settlement

Number = TypeVar("Number", int, float)


def without_withdrawn(offers: Offers) -> Offers:
    staying = [i for i in range(len(offers.members)) if i not in offers.withdrawn]

    def narrowed(matrix: Matrix) -> Matrix:
        return [[matrix[i][k] for k in staying] for i in staying]

    return replace(
        offers,
        members=[offers.members[i] for i in staying],
        bids=[offers.bids[i] for i in staying],
        asks=[offers.asks[i] for i in staying],
        benefit=narrowed(offers.benefit),
        error=narrowed(offers.error),
        benefit_by_round={t: narrowed(matrix) for t, matrix in offers.benefit_by_round.items()},
        withdrawn=frozenset(),
    )


def among_those_who_stay(settle: Settle, offers: Offers) -> Settlement:
    """With fewer than two members left there is no trade."""
    n, gone = len(offers.members), offers.withdrawn
    staying = [i for i in range(n) if i not in gone]
    if len(staying) < 2:
        return Settlement([0] * n, [0.0] * n, not_training=frozenset(range(n)), left_out=frozenset(range(n)))

    def widened(values: Sequence[Number], nothing: Number) -> list[Number]:
        known = dict(zip(staying, values, strict=True))
        return [known.get(i, nothing) for i in range(n)]

    theirs = settle(without_withdrawn(offers))
    paid = dict(zip(staying, theirs.transfers or (), strict=False))
    return Settlement(
        payments=widened(theirs.payments, 0),
        influence=widened(theirs.influence, 0.0),
        transfers=[widened(paid[k], 0) if k in paid else [0] * n for k in range(n)] if paid else None,
        not_training=gone | {staying[i] for i in theirs.not_training},
        left_out=gone | {staying[i] for i in theirs.left_out},
        influence_by_round=[widened(row, 0.0) for row in theirs.influence_by_round],
    )
