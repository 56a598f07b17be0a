"""The coordinator's steps from the opening of bids to the rule's decision."""

from alphatune.coordinator.context import Step
from alphatune.coordinator.steps import Turn
from alphatune.mechanism import money
from alphatune.protocol.federation import Withheld
from alphatune.protocol.messages import Commit, Reveal
from alphatune.records import formats
from alphatune.records.entries import Bidding, Voided


def offer(turn: Turn) -> Step:
    """An appraisal in an older format goes on in it, unless the terms or a trial need a newer one."""
    terms, is_trial = turn.context.terms, turn.context.is_trial
    stays = turn.state.format.holds(terms) and not is_trial
    return Step([Bidding(terms=terms, trial=is_trial).entry()], format=None if stays else formats.LATEST)


def commit(turn: Turn) -> Step:
    answers = turn.exchange().ask_all(turn.members, Commit(market=str(turn.state.market)))
    return Step([answered.entry() for answered in answers])


def reveal(turn: Turn) -> Step:
    """Bids may have been seen by now, so a commitment that is not opened ends the market for good."""
    state = turn.state
    request = Reveal(market=str(state.market), commitments=state.commitments)
    try:
        answers = list(turn.exchange().ask_all(turn.members, request))
    except Withheld as error:
        return Step([Voided(reason=str(error)).entry()])
    for answered in answers:
        name, bid = answered.member, answered.answer
        try:
            money.parse(bid.amount, state.terms.rules.decimals)
            if bid.commitment(request.market, name) != state.commitments[name]:
                raise ValueError("it differs from the commitment")
        except ValueError as error:
            return Step([Voided(reason=f"the bid of {name} was refused: {error}").entry()])
    return Step([answered.entry() for answered in answers])


def clear(turn: Turn) -> Step:
    """The ledger's reader applied the rule when the last bid was opened."""
    return Step([turn.state.cleared.entry()])
