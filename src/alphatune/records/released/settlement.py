"""What a payment rule of formats 1 and 2 was given and returned, and what had to hold of its answer."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

Matrix = Sequence[Sequence[float]]
Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class Offers:
    """All that a payment rule may read. Money is in minor units, and every list follows `members`."""

    members: Sequence[str]
    bids: Sequence[int]
    asks: Sequence[int]
    reserve: int
    benefit: Matrix
    """`benefit[i][k]` is how much the data of member i helps member k."""
    error: Matrix
    """The standard error of each benefit."""
    benefit_by_round: Mapping[int, Matrix]
    rounds: int = 1
    tau_alpha: float = 1.0
    tau_pay: float = 1.0
    withdrawn: frozenset[int] = frozenset()
    """The indices of members who have left. Only a rule that takes asks is shown any."""


@dataclass(frozen=True)
class Settlement:
    """What a payment rule decides. Money is in minor units, and every list follows `Offers.members`."""

    payments: Sequence[int]
    """A positive payment pays, and a negative one receives. They sum to zero."""
    influence: Sequence[float]
    """How much each member's validation score counts in tuning. It sums to one."""
    transfers: Sequence[Sequence[int]] | None = None
    """`transfers[k][i]` is what member k pays member i. It is None for a rule with one pot."""
    not_training: frozenset[int] = frozenset()
    """The indices of members who do not train after the appraisal."""
    left_out: frozenset[int] = frozenset()
    """The indices of members who also do not steer, and receive no later model."""
    influence_by_round: Sequence[Sequence[float]] = ()
    """The influence in each round of tuning, for a rule under which it changes."""

    @classmethod
    def of_transfers(
        cls, transfers: Sequence[Sequence[int]], influence: Sequence[float], **rest: Any
    ) -> Self:
        """The settlement in which member k pays member i `transfers[k][i]`."""
        return cls(net_payments(transfers), influence, transfers, **rest)


Settle = Callable[[Offers], Settlement]


def net_payments(transfers: Sequence[Sequence[int]]) -> list[int]:
    received = map(sum, zip(*transfers, strict=True))
    return [sum(paid) - got for paid, got in zip(transfers, received, strict=True)]


def faults(offers: Offers, settlement: Settlement) -> Iterator[str]:
    """Every way in which a settlement could not be invoiced or tuned by, the most basic first."""
    everyone, transfers = frozenset(range(len(offers.members))), settlement.transfers
    shares = [settlement.influence, *settlement.influence_by_round]
    amounts = [settlement.payments, *(() if transfers is None else transfers)]
    if any(
        len(row) != len(everyone) for row in (*shares, *amounts, *([] if transfers is None else [transfers]))
    ):
        yield "it does not have one payment, influence and row of transfers for each member"
        return
    if len(settlement.influence_by_round) not in (0, offers.rounds):
        yield "it does not have an influence for each round"
    if any(set(map(type, row)) != {int} for row in amounts):
        yield "an amount is not an int, which counts minor units such as cents"
    if sum(settlement.payments):
        yield "the payments do not sum to zero"
    for name, payment, bid in zip(offers.members, settlement.payments, offers.bids, strict=True):
        if payment > bid:
            yield f"{name} would pay more than its bid"
    if transfers is not None and min(map(min, transfers)) < 0:
        yield "a transfer is negative"
    if transfers is not None and net_payments(transfers) != list(settlement.payments):
        yield "the transfers do not add up to the payments"
    trades = settlement.left_out != everyone
    if not settlement.left_out <= settlement.not_training <= everyone:
        yield "a member that is left out would train"
    if trades and settlement.not_training == everyone:
        yield "members take part, but nobody would train"
    for row in shares:
        if not (math.isclose(math.fsum(row), trades, abs_tol=1e-9) and min(row) >= 0):
            yield "influence is not a list of shares that sum to one"
        if any(row[i] for i in settlement.left_out & everyone):
            yield "a member that is left out has influence"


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
    """Settle as if those who stay were the only members. With fewer than two there is no trade."""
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
