"""The halving bracket: how long each candidate lasted."""

from dataclasses import dataclass
from itertools import groupby

from alphatune.records.state import LedgerState
from alphatune.report.notation import named, percent

_MOST_LANES = 8
"""When more candidates than this drop out together, they share a lane."""


@dataclass(frozen=True)
class Lane:
    candidates: str
    weights: str
    last_round: int
    won: bool = False


def bracket(state: LedgerState) -> list[Lane]:
    """The lanes, with the winner's first. There are none under steering, or without a trade."""
    rounds = state.tuning_rounds
    if not rounds or (winner := rounds[-1].leader) is None:
        return []
    dropped = sorted((-t, index) for t, record in enumerate(rounds, start=1) for index in record.eliminated)
    lanes = [Lane(f"#{winner + 1}", _describe(state, winner), len(rounds), won=True)]
    for negated, group in groupby(dropped, key=lambda pair: pair[0]):
        indices = [index for _, index in group]
        if len(indices) > _MOST_LANES:
            lanes.append(Lane(f"{len(indices)} more", "", -negated))
        else:
            lanes += [Lane(f"#{index + 1}", _describe(state, index), -negated) for index in indices]
    return lanes


def _describe(state: LedgerState, index: int) -> str:
    if index == 0 and not state.terms.tuning.weights:
        return "FedAvg's weights"
    weights = zip(state.terms.members, state.tuning_rounds[0].candidates[index], strict=True)
    heaviest = sorted(weights, key=lambda pair: -pair[1])[:2]
    # A candidate that leans to one member has no second heaviest worth naming.
    even = 1 / len(state.terms.members)
    leaning = [
        f"{percent(weight, 0)} {named([name])}" for name, weight in heaviest if weight > even * (1 + 1e-9)
    ]
    return ", ".join(leaning) or "equal weights"
