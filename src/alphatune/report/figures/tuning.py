"""The figures of how tuning went: curves, influence and weights, FedEx, and halving's bracket."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from alphatune.records.state import LedgerState
from alphatune.report.figures.lines import STYLES, Chart, Series, by_round
from alphatune.report.notation import metric_name, model_name, named, percent

_MOST_LANES = 8
"""When more candidates than this drop out together, they share a lane."""


def steering(state: LedgerState) -> list[Chart]:
    """The same few members stand out in both charts. Influence that never changes is left to the tables."""
    terms, rounds, cleared = state.terms, state.tuning_rounds, state.cleared
    if not rounds:
        return []
    weights = "Weights" if rounds[-1].leader is None else "Weights of the leading candidate"
    tables = {"Influence": [r.influence for r in rounds], weights: [r.weights for r in rounds]}
    if all(r.influence == rounds[0].influence for r in rounds):
        del tables["Influence"]
    names = sorted({*cleared.took_part, *cleared.trained})
    paths = {title: {name: [row[name] for row in rows] for name in names} for title, rows in tables.items()}
    leading = _leading(*paths.values())
    return [
        by_round(title, _series(path, leading), terms.rounds, shares=True) for title, path in paths.items()
    ]


def learning(state: LedgerState) -> list[Chart]:
    terms, metric = state.terms, state.terms.tuning.objective
    losses = [
        Series(model_name(terms, model), style, curve)
        for style, model in ((1, "fedavg"), (0, "delivered"))
        if (curve := state.curves.get(f"{model} training loss"))
    ]
    charts = [by_round("Mean training loss", losses, terms.rounds)] if losses else []
    if curve := state.curves.get("delivered objective"):
        title = f"Mean validation {metric_name(metric.name)}, delivered model"
        charts.append(by_round(title, [Series("delivered", 0, curve)], terms.rounds))
    return charts


def fedex(state: LedgerState) -> list[Chart]:
    charts = []
    for key, values in state.terms.training.searched.items() if state.tuning_rounds else ():
        paths = {f"{v:g}": [r.theta[key][j] for r in state.tuning_rounds] for j, v in enumerate(values)}
        series = _series(paths, _leading(paths))
        charts.append(by_round(f"training.{key}", series, state.terms.rounds, shares=True))
    return charts


def _leading(*charts: Mapping[str, Sequence[float]]) -> list[str]:
    rankings = [sorted(paths, key=lambda label: -sum(paths[label])) for paths in charts]
    in_turn = dict.fromkeys(label for rank in zip(*rankings, strict=True) for label in rank)
    return list(in_turn)[:STYLES]


def _series(paths: Mapping[str, Sequence[float]], leading: Sequence[str]) -> list[Series]:
    """The crowd comes first, so that it is drawn underneath."""
    styles: dict[str, int | None] = {label: None for label in paths if label not in leading}
    styles |= {label: style for style, label in enumerate(leading)}
    return [Series(label, style, dict(enumerate(paths[label], start=1))) for label, style in styles.items()]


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
