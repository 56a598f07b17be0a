"""The arithmetic behind one member's payment, and behind the bids that it might make."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from alphatune.mechanism import money
from alphatune.mechanism.rules import impartial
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
    claims = zip(state.terms.members, state.appraisal.benefit, division(state).shares[0], strict=True)
    return [PotShare(name, sum(row), share) for name, row, share in claims]


def quotes(state: LedgerState, name: str) -> list[Quote]:
    """Sample bids around N reserves, the scale at which a bid starts to rule, when nobody else bids."""
    terms, reserve = state.terms, state.terms.rules.reserve_units
    n, k = len(terms.members), terms.members.index(name)
    found = []
    for bid in (0, reserve, n * reserve, 3 * n * reserve, 10 * n * reserve, 100 * n * reserve):
        payment = bid - money.apportion(bid, division(state).shares[k])[k]
        offered, paid = (money.to_decimal(units, terms.rules.decimals) for units in (bid, payment))
        found.append(Quote(offered, _lone_influence(state, k, bid), paid))
    return found


def _lone_influence(state: LedgerState, k: int, bid: int) -> float:
    """`Appraisal.influence` for a lone bid, from its value with none. Asking it afresh costs N² fractions."""
    terms, resting = state.terms, Fraction(division(state).influence_without_bids[k])
    reserves = Fraction(bid, terms.rules.reserve_units)
    gained = reserves * resting if terms.rules.payment == "paper" else reserves / len(terms.members)
    return float((resting + gained) / (1 + gained))


def _item(state: LedgerState, given: Help) -> Item:
    names, divided = state.terms.members, division(state)
    k = names.index(given.helped)
    share, divisor = divided.shares[k][names.index(given.helper)], divided.divisors[k]
    for_help = money.as_recorded(given.benefit) / divisor if given.benefit > 0 else Fraction()
    nothing, bids_are_in = money.to_decimal(0, state.terms.rules.decimals), len(state.bids) == len(names)
    paid = divided.transfers.get((given.helped, given.helper), nothing) if bids_are_in else None
    return Item(given, share, float(divisor), share - for_help, paid)
