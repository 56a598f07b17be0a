"""What is owed once the absent sellers have forfeited the rounds that they did not serve."""

from alphatune.mechanism import forfeits, money
from alphatune.records import attendance, clearing
from alphatune.records.state import Bills, LedgerState


def after_absences(state: LedgerState) -> Bills | None:
    """The bills, or None if they are just what the rule decided."""
    terms, names = state.terms, state.terms.members
    served = {
        names.index(name): attendance.share_served(state, name)
        for name in sorted(state.absent.keys() & state.cleared.trained)
    }
    if not served:
        return None
    decided = clearing.from_entry(terms, state.cleared)
    if not (lost := forfeits.forfeits(clearing.offers_in(state), decided, served)):
        return None
    written = {
        names[i]: {
            payer: money.format_units(units, terms.rules.decimals)
            for payer, units in zip(names, kept, strict=True)
            if units
        }
        for i, kept in lost.items()
    }
    return Bills(clearing.as_entry(terms, forfeits.after(decided, lost)), written)
