"""The arithmetic behind one member's payment, and behind the bids that it might make."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from alphatune.mechanism import money
from alphatune.mechanism.rules import impartial, paper
from alphatune.records.state import LedgerState
from alphatune.report.shares import Help, division, help_between, helpers_of


@dataclass(frozen=True)
class Item:
    """The part of one member's bid that goes to another under the impartial rule."""

    help: Help
    share: Fraction
    divisor: float
    """The share is any positive benefit over this, plus the equal part."""
    equal_part: Fraction
    paid: Decimal | None
    """None before the bids are in."""


@dataclass(frozen=True)
class Account:
    """A member's dealings under the impartial rule, the largest first."""

    outgoing: list[Item]
    incoming: list[Item]
    help: float
    noise_floor: float
    eligible: int
    """How many of the others share what the help leaves of the noise floor."""


@dataclass(frozen=True)
class PotShare:
    """A member's claim on the pot under the paper's rule."""

    member: str
    benefit: float
    share: Fraction


@dataclass(frozen=True)
class Quote:
    bid: Decimal
    influence: float
    payment: Decimal


@dataclass(frozen=True)
class Explanation:
    """The working that a member's pages show, which depends on the rule."""

    account: Account | None = None
    pot: list[PotShare] | None = None
    quotes: Callable[[], list[Quote]] = list


def account(state: LedgerState, name: str) -> Account:
    names, benefit, error = state.terms.members, state.appraisal.benefit, state.appraisal.error
    k = names.index(name)
    incoming = [_item(state, help_between(state, k, other)) for other in range(len(names)) if other != k]
    return Account(
        outgoing=[_item(state, given) for given in helpers_of(state, name)],
        incoming=sorted(incoming, key=lambda item: (-(item.paid or 0), -item.share)),
        help=float(sum(impartial.help_given(benefit, k))),
        noise_floor=float(impartial.noise_floor(benefit, error, k)),
        eligible=len(impartial.eligible(benefit, error, k)),
    )


def pot(state: LedgerState) -> list[PotShare]:
    claims = zip(state.terms.members, state.appraisal.benefit, division(state).pot_shares, strict=True)
    return [PotShare(name, sum(row), share) for name, row, share in claims]


def explanation(state: LedgerState, name: str) -> Explanation:
    """A custom rule has no working to show, and neither has a market from which a member withdrew."""
    explain = None if state.withdrawn else _BY_RULE.get(state.terms.rules.payment)
    return explain(state, name) if explain else Explanation()


def _by_help(state: LedgerState, name: str) -> Explanation:
    k, reserve = state.terms.members.index(name), state.terms.rules.reserve_units

    def quote(bids: list[int]) -> tuple[float, int]:
        return impartial.influence_of(k, bids, reserve, division(state).share_sums[k]), bids[k]

    return Explanation(account=account(state, name), quotes=lambda: _quotes(state, k, quote))


def _by_pot(state: LedgerState, name: str) -> Explanation:
    k, reserve, divided = state.terms.members.index(name), state.terms.rules.reserve_units, division(state)

    def quote(bids: list[int]) -> tuple[float, int]:
        influence = paper.influence_from_shares(bids, reserve, divided.influence_shares)
        return influence[k], bids[k] - money.apportion(bids[k], divided.pot_shares)[k]

    return Explanation(pot=pot(state), quotes=lambda: _quotes(state, k, quote))


_BY_RULE = {"impartial": _by_help, "paper": _by_pot}


def _quotes(state: LedgerState, k: int, quote: Callable[[list[int]], tuple[float, int]]) -> list[Quote]:
    """Sample bids around N reserves, the scale at which a bid starts to rule, when nobody else bids."""
    rules, n = state.terms.rules, len(state.terms.members)
    found = []
    for reserves in (0, 1, n, 3 * n, 10 * n, 100 * n):
        bid = reserves * rules.reserve_units
        influence, payment = quote([bid * (i == k) for i in range(n)])
        found.append(
            Quote(money.to_decimal(bid, rules.decimals), influence, money.to_decimal(payment, rules.decimals))
        )
    return found


def _item(state: LedgerState, given: Help) -> Item:
    names, divided = state.terms.members, division(state)
    k = names.index(given.helped)
    share, divisor = divided.shares[k][names.index(given.helper)], divided.divisors[k]
    for_help = money.as_recorded(given.benefit) / divisor if given.benefit > 0 else Fraction()
    nothing, bids_are_in = money.to_decimal(0, state.terms.rules.decimals), state.recorded.cleared is not None
    paid = divided.transfers.get((given.helped, given.helper), nothing) if bids_are_in else None
    return Item(given, share, float(divisor), share - for_help, paid)
