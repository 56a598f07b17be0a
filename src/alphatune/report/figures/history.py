"""What happened round by round: influence, weights, learning curves and FedEx's choices."""

from collections.abc import Mapping, Sequence

from alphatune.records.state import LedgerState
from alphatune.report.figures.lines import STYLES, Chart, Series, by_round
from alphatune.report.notation import metric_name, model_name


def steering(state: LedgerState) -> list[Chart]:
    """The same few members stand out in both charts, taken in turn from the top of each."""
    terms, rounds = state.terms, state.tuning_rounds
    if not rounds:
        return []
    weights = "Weights" if rounds[-1].leader is None else "Weights of the leading candidate"
    tables = {"Influence": [r.influence for r in rounds], weights: [r.weights for r in rounds]}
    paths = {
        title: {name: [row[name] for row in rows] for name in state.cleared.took_part}
        for title, rows in tables.items()
    }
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
    in_turn = dict.fromkeys(label for place in zip(*rankings, strict=True) for label in place)
    return list(in_turn)[:STYLES]


def _series(paths: Mapping[str, Sequence[float]], leading: Sequence[str]) -> list[Series]:
    """The crowd comes first, so that it is drawn underneath."""
    styles: dict[str, int | None] = {label: None for label in paths if label not in leading}
    styles |= {label: style for style, label in enumerate(leading)}
    return [Series(label, style, dict(enumerate(paths[label], start=1))) for label, style in styles.items()]
