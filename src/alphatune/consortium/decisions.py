"""What a member decides while its market runs: its offer, or to withdraw. Its node need not run."""

from pathlib import Path

from alphatune.errors import InputError
from alphatune.market_file.offers import parse_offer
from alphatune.member import bidding
from alphatune.records import member_log
from alphatune.records.formats import require_latest
from alphatune.records.member_log import PinnedContract
from alphatune.records.state import LedgerState
from alphatune.records.store import read_growing
from alphatune.report import notices
from alphatune.wording import listing


def offer(out: Path, bid: object, limit: object = None, ask: object = None) -> str:
    """Place the offer of the member whose node writes to `out`. Returns it in words, with its currency."""
    pinned = _open_market(out)
    terms = pinned.contract.terms
    bidding.place(placed := parse_offer(terms, pinned.member, bid, limit, ask), out)
    return f"{placed} {terms.rules.currency}"


def cautions(out: Path) -> list[str]:
    """What the member must know of an offer in this market."""
    return notices.about_offers(_open_market(out).contract.terms)


def withdraw(out: Path) -> None:
    """Record that the member whose node writes to `out` leaves the market in place of bidding."""
    _open_market(out)
    bidding.withdraw(out)


def ended_market(out: Path, state: LedgerState) -> InputError:
    """The refusal of a directory whose market is over, which names that market."""
    named = f'"{state.terms.name}"' if state.terms.name else f"of {listing(state.terms.members, 4)}"
    return InputError(
        f"{out} holds the market {named}, which {'is void' if state.voided else 'has settled'} with the "
        f"final hash {state.head.digest[:16]}. `alphatune verify` checks it. Give a new market a new --out"
    )


def _open_market(out: Path) -> PinnedContract:
    if not (pinned := member_log.read_pinned(out)):
        raise InputError(f"{out} is not the --out of a node; start `alphatune member run` first")
    state = read_growing(out)
    if not state.phase:
        raise ended_market(out, state)
    require_latest(out, state)
    return pinned
