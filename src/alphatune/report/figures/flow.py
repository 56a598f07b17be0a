"""The flow of money: spending on the left, earnings on the right, and ribbons as wide as the amounts."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from alphatune.records import payments
from alphatune.report.view import MarketView

_MOST_NODES = 10
_MOST_RIBBONS = 20
"""More would be a tangle, so the money is then drawn as if it went through one pot."""
_THICKNESS = 130
"""The thickness of all the money together, in pixels."""
_GAP = 6
_LINE, _LETTERS_IN_LINE = 18, 16
"""The height of a line of a label, and about how many letters fit one on a phone."""

Party = str | int
"""A member, or how many members are drawn as one."""


@dataclass(frozen=True)
class Node:
    label: str
    money: Decimal
    top: float
    thickness: float

    @property
    def middle(self) -> float:
        return self.top + self.thickness / 2


@dataclass(frozen=True)
class Ribbon:
    left: float
    right: float
    """The heights of its upper edge at either end."""
    thickness: float
    start: int
    end: int
    """How far across it reaches, in percent."""


@dataclass(frozen=True)
class Flow:
    bidders: list[Node]
    receivers: list[Node]
    ribbons: list[Ribbon]
    height: float
    pot: Node | None


def flow(view: MarketView) -> Flow | None:
    """There is no flow when nothing was spent."""
    spent, earned = ({name: pair[side] for name, pair in view.spent_and_earned.items()} for side in (0, 1))
    if not (total := sum(spent.values(), Decimal())):
        return None
    payers, payees = _parties(spent), _parties(earned)
    sides = _pooled(spent, payers), _pooled(earned, payees)
    height = max(_height(side, total) for side in sides)
    left, right = (_stack(side, total, height) for side in sides)
    has_pot = view.state.cleared.transfers is None
    if has_pot or len(left) * len(right) > _MOST_RIBBONS:
        pot = Node("the pot" if has_pot else "in all", total, (height - _THICKNESS) / 2, _THICKNESS)
        ribbons = _ribbons({(k, 0): node.money for k, node in left.items()}, left, {0: pot}, total, 0, 50)
        ribbons += _ribbons(
            {(0, i): node.money for i, node in right.items()}, {0: pot}, right, total, 50, 100
        )
        return Flow([*left.values()], [*right.values()], ribbons, height, pot)
    paid: dict[tuple[Party, Party], Decimal] = defaultdict(Decimal)
    for payer, payee, money in payments.transfers(view.state.billed):
        paid[payers[payer], payees[payee]] += money
    return Flow([*left.values()], [*right.values()], _ribbons(paid, left, right, total, 0, 100), height, None)


def _parties(amounts: Mapping[str, Decimal]) -> dict[str, Party]:
    """Whom each member is drawn as, the largest amount first."""
    ranked = sorted((name for name in amounts if amounts[name]), key=lambda name: -amounts[name])
    rest = set(ranked[_MOST_NODES - 1 :] if len(ranked) > _MOST_NODES else [])
    return {name: len(rest) if name in rest else name for name in ranked}


def _pooled(amounts: Mapping[str, Decimal], parties: Mapping[str, Party]) -> dict[Party, Decimal]:
    pooled: dict[Party, Decimal] = defaultdict(Decimal)
    for name, party in parties.items():
        pooled[party] += amounts[name]
    return pooled


def _thickness(money: Decimal, total: Decimal) -> float:
    return _THICKNESS * float(money / total)


def _room(party: Party, money: Decimal, total: Decimal) -> float:
    """A label is never cut, so it needs a line for its amount and enough for its name."""
    lines = 1 + math.ceil(len(str(party)) / _LETTERS_IN_LINE)
    return max(_thickness(money, total), _LINE * lines) + _GAP


def _height(amounts: Mapping[Party, Decimal], total: Decimal) -> float:
    return sum(_room(party, money, total) for party, money in amounts.items())


def _stack(amounts: Mapping[Party, Decimal], total: Decimal, height: float) -> dict[Party, Node]:
    nodes, top = {}, (height - _height(amounts, total)) / 2
    for party, money in amounts.items():
        thickness, room = _thickness(money, total), _room(party, money, total)
        label = party if isinstance(party, str) else f"{party} others"
        nodes[party] = Node(label, money, top + (room - thickness) / 2, thickness)
        top += room
    return nodes


def _ribbons(
    paid: Mapping[tuple[Party, Party], Decimal],
    left: Mapping[Party, Node],
    right: Mapping[Party, Node],
    total: Decimal,
    start: int,
    end: int,
) -> list[Ribbon]:
    ribbons, arriving = [], {payee: node.top for payee, node in right.items()}
    for payer, node in left.items():
        leaving = node.top
        for payee in (payee for payee in right if (payer, payee) in paid):
            thickness = _thickness(paid[payer, payee], total)
            ribbons.append(Ribbon(leaving, arriving[payee], thickness, start, end))
            leaving += thickness
            arriving[payee] += thickness
    return ribbons
