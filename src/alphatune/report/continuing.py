"""Saying that a market continues from an earlier model, and what follows from that."""

from collections.abc import Iterator

from alphatune.report.notation import named
from alphatune.terms import Terms
from alphatune.terms.start import Start

_NAMED = 5


def origin(start: Start) -> str:
    market = f"the market “{start.market}”" if start.market else "an earlier market"
    of_market = f"the model that {market} delivered" if start.ledger else "an earlier model file"
    return f"{f'the own model of {start.owner}' if start.owner else of_market} (SHA-256 {start.sha256[:12]}…)"


def description(terms: Terms) -> str:
    """The sentences for the top of a page, which are none if the market starts afresh."""
    if not (start := terms.task.start):
        return ""
    return " ".join(
        [
            f"This market continues from {origin(start)}.",
            f"Tuning starts from it, and {_solo_models(terms, start)}.",
            "The appraisal and the FedAvg model start afresh, so payments are for this market's rows.",
            *_privacy(terms, start),
        ]
    )


def warnings(terms: Terms) -> Iterator[str]:
    if not (start := terms.task.start):
        return
    if others := [name for name in terms.members if not (terms.start_held_by(name) or name in terms.asks)]:
        when = "if no ask is met" if terms.asks else "since nobody asks a price"
        yield (
            f"Without having held the earlier model, {named(others, _NAMED)} will get what it learnt "
            f"for nothing, {when}. To rule that out, remove task.start_from."
        )
    yield from _privacy(terms, start)


def _solo_models(terms: Terms, start: Start) -> str:
    holders = start.holders or ()
    if len(holders) == len(terms.members):
        return "so does every solo model"
    if not holders:
        return "no solo model does"
    return f"so do the solo models of those who hold it: {named(holders, _NAMED)}"


def _privacy(terms: Terms, start: Start) -> Iterator[str]:
    if terms.privacy and start.spent:
        epsilon, delta = terms.privacy.epsilon + start.spent.epsilon, terms.privacy.delta + start.spent.delta
        yield f"With the earlier markets, a row may have spent up to ε = {epsilon:g} at δ = {delta:g}."
    elif terms.privacy:
        yield "The privacy budget covers this market alone, and not what the earlier model shows of any row."
