"""What a member decides while its market runs: its offer, or to withdraw. Its node need not run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from alphatune.errors import InputError
from alphatune.market_file.offers import parse_amount, parse_offer
from alphatune.mechanism import money
from alphatune.member import bidding
from alphatune.records import attendance, member_log
from alphatune.records.formats import require_latest
from alphatune.records.member_log import PinnedContract
from alphatune.records.state import LedgerState
from alphatune.records.store import read_appraisal, read_growing
from alphatune.report.offers.confirmation import Confirmation, confirmation
from alphatune.report.offers.outcomes import Outcomes
from alphatune.report.tables import Section
from alphatune.report.view import MarketView
from alphatune.terms.offer import Offer
from alphatune.wording import listing


@dataclass(frozen=True)
class Choice:
    """The choice that is before a member, as its directory stood when it was read."""

    out: Path
    pinned: PinnedContract
    state: LedgerState

    @staticmethod
    def open_in(out: Path) -> "Choice":
        """Raises `InputError` unless `out` holds a market that is under way."""
        pinned, state = require_node(out), read_growing(out)
        if not state.phase:
            raise ended_market(out, state)
        require_latest(out, state)
        if pinned.member in state.absent:
            raise InputError(f"it is too late: {attendance.sentence(state, pinned.member)}")
        if state.appraised:  # The member's own preview is sealed in the ledger, and holds its forecast.
            state.previews = read_appraisal(out, state).previews
        return Choice(out, pinned, state)

    def consider(self, bid: object, limit: object = None, ask: object = None) -> Confirmation:
        terms, name = self.pinned.contract.terms, self.pinned.member
        state = self.preview.state if self.state.appraised else self.state
        return confirmation(terms, state, name, parse_offer(terms, name, bid, limit, ask))

    @cached_property
    def preview(self) -> MarketView:
        """The market as the appraisal left it, with the member's own scores."""
        return MarketView(read_appraisal(self.out, self.state))

    def outcomes(self, offer: Offer, others: str | None = None) -> list[Section]:
        """What the offer would bring, perhaps if each other member offered the amount `others`.

        Nothing can be said before the appraisal, or under a custom rule, whose code only the node imports.
        """
        rules = self.pinned.contract.terms.rules
        theirs = None if others is None else money.units_in(parse_amount("others", others, rules))
        if not (self.state.appraised and self.state.is_latest and rules.rule.settle):
            return []
        found = Outcomes(self.state, self.pinned.member, offer)
        return [*map(found.in_words, found.supposing(theirs))]


def offer(out: Path, bid: object, limit: object = None, ask: object = None, shown: str | None = None) -> str:
    """Place the offer of the member whose node writes to `out`. Returns it in words, with its currency.

    `shown` is the digest of the confirmation that the member read, which must still be the present one.
    """
    choice = Choice.open_in(out)
    considered = choice.consider(bid, limit, ask)
    if shown not in (None, considered.digest) and not bidding.is_placed(out):
        raise InputError("this is not the offer that was shown, or the market has changed; review it again")
    bidding.place(considered.offer, out)
    return f"{considered.offer} {choice.pinned.contract.terms.rules.currency}"


def withdraw(out: Path) -> None:
    """Record that the member whose node writes to `out` leaves the market in place of bidding."""
    Choice.open_in(out)
    bidding.withdraw(out)


def require_node(out: Path) -> PinnedContract:
    if not (pinned := member_log.read_pinned(out)):
        raise InputError(f"{out} is not the --out of a node; start `alphatune member run` first")
    return pinned


def ended_market(out: Path, state: LedgerState) -> InputError:
    """The refusal of a directory whose market is over, which names that market."""
    named = f'"{state.terms.name}"' if state.terms.name else f"of {listing(state.terms.members, 4)}"
    return InputError(
        f"{out} holds the market {named}, which {'is void' if state.voided else 'has settled'} with the "
        f"final hash {state.head.digest[:16]}. `alphatune verify` checks it, and `alphatune member console` "
        "shows it. Give a new market a new --out"
    )
