"""What a payment rule is given and returns, what must hold of its answer, and how withdrawal is settled."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from alphatune.mechanism.vectors import Vector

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
    benefit_by_round: Mapping[int, Matrix] = field(default_factory=dict)
    rounds: int = 1
    tau_alpha: float = 1.0
    tau_pay: float = 1.0
    withdrawn: frozenset[int] = frozenset()
    """The indices of members who have left. Only a rule with a price is shown any."""
    limits: Mapping[int, int] = field(default_factory=dict)
    """By index, the most that a member will pay in all, where it has said so."""
    price: int = 0
    """The least price of a licence, or 0 if the terms set none."""
    entry: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """By the index of a member that lacks the earlier model, what it would owe each member for that."""

    def most(self, k: int) -> int:
        """The most that any rule may charge member k."""
        return self.limits.get(k, self.bids[k])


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
    """The indices of members without a licence, who do not steer and receive no later model."""
    influence_by_round: Sequence[Sequence[float]] = ()
    """The influence in each round of tuning, for a rule under which it changes."""
    price: int = 0
    """The price of a licence, which is 0 in a free market."""
    limits: Sequence[int] = ()
    """The limits that the rule used, if they are not the bids."""

    @classmethod
    def of_transfers(
        cls, transfers: Sequence[Sequence[int]], influence: Sequence[float], **rest: Any
    ) -> Self:
        """The settlement in which member k pays member i `transfers[k][i]`."""
        return cls(net_payments(transfers), influence, transfers, **rest)


Settle = Callable[[Offers], Settlement]


def within_bids(offers: Offers, settlement: Settlement) -> list[tuple[int, int]]:
    """Nobody pays more than its bid, or receives more than the others' bids."""
    total = sum(offers.bids)
    return [(bid - total, bid) for bid in offers.bids]


@dataclass(frozen=True)
class PaymentRule:
    """A rule's function, and what the rest of the market must know of it. A custom rule has the defaults."""

    settle: Settle | None
    """None for a custom rule whose code is not at hand."""
    scores_every_round: bool = False
    """Whether it reads benefit at every round and settles on the last, and not on a mean of rounds."""
    clips_reports: bool = True
    """Whether tuning bounds reports, and steering bounds updates, so that inflating one buys no control."""
    needs_reserve: bool = False
    has_price: bool = False
    """Whether it reads limits, asks and `rules.price`."""
    repricer: Callable[[Offers], Callable[[Vector], Sequence[int]]] | None = None
    """How it pays for another benefit matrix, if not simply by settling again."""
    bounds: Callable[[Offers, Settlement], list[tuple[int, int]]] = within_bids
    """The least and the most that it can have each member pay, whatever the benefit."""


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
    for k, (name, payment) in enumerate(zip(offers.members, settlement.payments, strict=True)):
        if payment > offers.most(k):
            yield f"{name} would pay more than its {'limit' if k in offers.limits else 'bid'}"
    if transfers is not None and min(map(min, transfers)) < 0:
        yield "a transfer is negative"
    if transfers is not None and net_payments(transfers) != list(settlement.payments):
        yield "the transfers do not add up to the payments"
    trades = settlement.left_out != everyone
    if not settlement.left_out | settlement.not_training <= everyone:
        yield "it names a member that there is not"
    if not trades and settlement.not_training != everyone:
        yield "a member would train, but nobody would take the model"
    if trades and settlement.not_training == everyone and not offers.entry:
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
