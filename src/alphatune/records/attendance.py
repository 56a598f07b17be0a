"""What follows from the members that the ledger has dropped as absent. Every party works this out itself."""

import math
from fractions import Fraction

from alphatune.methods import settled_rounds
from alphatune.protocol.federation import Cause
from alphatune.records.state import LedgerState
from alphatune.terms import Terms
from alphatune.wording import counted, duration, listing

_WHEN = {
    "agree": "before the schema was agreed",
    "appraise": "in round {} of the appraisal",
    "solo": "before its preview",
    "commit": "before it made an offer",
    "reveal": "before its offer was opened",
    "tune": "in round {} of tuning",
    "boost": "in round {} of boosting",
    "personal": "while the personal models were made",
    "settle": "at settlement",
}
_WHY: dict[Cause, str] = {
    "away": "it was not connected for {}",
    "late": "its answer was overdue for {}",
    "no-offer": "the {} for offers had passed",
    "not-opened": "it did not open what it had committed to",
    "revoked": "its certificate was revoked",
}
_NAMED = 8


def restarts_appraisal(terms: Terms, t: int) -> bool:
    """Whether an absence in this round starts the appraisal again. A private one would spend twice."""
    return not terms.privacy and t <= settled_rounds(terms)[-1]


def is_retaken(state: LedgerState) -> bool:
    """Whether the round under way was interrupted by an absence, so that some members may have answered."""
    here = state.phase and state.phase.name, state.round
    return any((absence.phase, absence.round) == here for absence in state.absent.values())


def retaken_rounds(state: LedgerState, phase: str) -> set[int]:
    return {absence.round for absence in state.absent.values() if absence.phase == phase}


def trainers(state: LedgerState) -> tuple[str, ...]:
    """The members who train after the offers, and are still there."""
    return tuple(name for name in state.cleared.trained if name not in state.absent)


def licensed(state: LedgerState) -> tuple[str, ...]:
    """The licensed members who are still there."""
    return tuple(name for name in state.cleared.took_part if name not in state.absent)


def influence(state: LedgerState, decided: dict[str, float]) -> dict[str, float]:
    """Who scores the models, and the influence of each, given what the rule decided.

    Those who are there share an absent member's influence. If no licensed member is left, the trainers score
    in proportion to their rows, so that the buyers' model still stops at its best.
    """
    names = licensed(state)
    shares = {name: decided[name] for name in names}
    if len(names) == len(state.cleared.took_part):
        return shares
    if not any(shares.values()):
        shares = {name: state.agreed.rows[name].train for name in names or trainers(state)}
    total = math.fsum(shares.values())
    return {name: share / total for name, share in shares.items()}


def rounds_in_all(state: LedgerState) -> int:
    """The rounds of tuning that the terms give, and those of boosting that were begun."""
    return state.terms.rounds + max([len(state.boosting_rounds), *retaken_rounds(state, "boost")])


def rounds_served(state: LedgerState, name: str) -> int:
    """The whole rounds of tuning and boosting in which a member trained."""
    if name not in state.cleared.trained:
        return 0
    absence = state.absent.get(name)
    if absence and absence.phase in ("tune", "boost"):
        return absence.round - 1 + state.terms.rounds * (absence.phase == "boost")
    return rounds_in_all(state)


def share_served(state: LedgerState, name: str) -> Fraction:
    """The share of what it was due that a seller earns."""
    return Fraction(rounds_served(state, name), rounds_in_all(state)) if name in state.absent else Fraction(1)


def sellers_of_rows(state: LedgerState) -> tuple[str, ...]:
    """The members whose rows the delivered model has learnt from, which are not sold to it again."""
    return tuple(name for name in state.cleared.trained if share_served(state, name))


def reason_to_void(state: LedgerState) -> str | None:
    """Why the market cannot go on without its absent members, if it cannot."""
    if not (state.absent and state.phase):
        return None
    dropped = (
        f"{listing([*state.absent], _NAMED)} {'were' if len(state.absent) > 1 else 'was'} dropped as absent"
    )
    left = state.not_dropped
    if len(left) < 2 and not state.offers:
        return f"{dropped}, which leaves {f'only {left[0]}' if left else 'nobody'}, and a market needs two"
    if state.offers and state.cleared.trained and not (trainers(state) or state.tuning_rounds):
        return f"{dropped}, which leaves nobody to train the model"
    return None


def notice(state: LedgerState, name: str) -> str:
    """What every party is told of an absent member."""
    return f"{sentence(state, name)} {consequence(state, name)}"


def sentence(state: LedgerState, name: str) -> str:
    """When and why an absent member was dropped."""
    absence = state.absent[name]
    when, why = (
        _WHEN[absence.phase].format(absence.round),
        _WHY[absence.cause].format(duration(absence.waited)),
    )
    return f"{name} was dropped {when}, as {why}."


def consequence(state: LedgerState, name: str) -> str:
    """What an absent member's absence means for its bill and its models."""
    absence, sentences = state.absent[name], []
    if absence.withdraws:
        is_restarted = absence.phase == "appraise" and restarts_appraisal(state.terms, absence.round)
        restart = "The appraisal starts again without it. " * (is_restarted and not state.appraised)
        return f"{restart}It counts as withdrawn, and neither pays nor earns."
    if name in state.cleared.trained:
        sentences.append(_earnings(state, name))
    if name in state.cleared.took_part:
        sentences.append("It still owes for its licence, and gets its models when it returns.")
    return " ".join(sentences) or "It had no part in tuning, so its bill stands."


def _earnings(state: LedgerState, name: str) -> str:
    """How many rounds there are in all is known only once boosting has ended."""
    served, rounds = rounds_served(state, name), rounds_in_all(state)
    if served == rounds:
        return "It trained in every round, and earns all that it was due."
    if not served:
        return "It trained in no round, and so earns nothing for training."
    out_of = f", of {rounds:,}" if state.settled else ""
    return f"It earns only for the {counted(served, 'round')} in which it trained{out_of}."
