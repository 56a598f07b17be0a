"""How well the previews forecast each member's gain: `python -m benchmarks.forecast`.

A gain is the fall in test loss from a member's own model to its final one. Under an odd seed the model is for
sale and everyone buys it, so the free sample is a short pilot. Under an even seed the market is free. In a
`shuffled` case every member but the largest has shuffled its labels, so that sharing can help little. A
table shows medians, since a gain has no lower bound and one small member can outweigh all the others.
"""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import alphatune
from alphatune.records.forecasts import forecast
from alphatune.records.store import read_state
from alphatune.report.forecast import SLIGHT
from alphatune.tasks import headline
from alphatune.terms import Metric
from benchmarks import harness
from benchmarks.cases import Case
from benchmarks.forecast_tables import REPORTED


def shuffled(table: str, seed: int) -> Case:
    case, rng = REPORTED[table](seed), np.random.default_rng(seed)
    label, largest = (
        case.keys["task.label"],
        max(case.members, key=lambda name: len(case.members[name]["data"])),
    )
    for own in (own for name, own in case.members.items() if name != largest):
        own["data"] = own["data"].assign(**{label: rng.permutation(own["data"][label].to_numpy())})
    return case


CASES: dict[str, Callable[[int], Case]] = REPORTED | {
    f"{table}-shuffled": partial(shuffled, table) for table in ("colleges", "telecom")
}


def figures(market: alphatune.Market, **offers: Any) -> list[dict[str, Any]]:
    """For each member, the forecast and what came true, in loss and in the table's leading metric."""
    with tempfile.TemporaryDirectory() as folder:
        result = alphatune.run(market, Path(folder) / "run", workers=1, **offers)
        state = read_state(result.directory)
    metric, found = Metric.named(headline(state.agreed.data_schema)), []
    for name, scores in result.scores.items():
        own, final = (scores[model] for model in ("solo", "personal"))
        if not (made := forecast(state, name)):
            continue
        found.append(
            {
                "loss": asdict(made.gain) | {"real": 1 - final["loss"] / own["loss"]},
                "signs": asdict(made.signs),
            }
        )
        if metric.name in made.improvements and None not in (own[metric.name], final[metric.name]):
            real = metric.as_loss(own[metric.name] - final[metric.name])
            found[-1]["metric"] = asdict(made.improvements[metric.name]) | {"real": real}
    return found


def _run(name: str, seed: int) -> list[dict[str, Any]]:
    case = CASES[name](seed)
    if seed % 2:
        return figures(case.market({"rules.price": "100"}), limits=dict.fromkeys(case.members, 1000))
    return figures(case.market())


def _held(members: list[dict[str, Any]], key: str) -> str:
    held = [own[key]["low"] <= own[key]["real"] <= own[key]["high"] for own in members if key in own]
    return f"{sum(held)} of {len(held)}"


def row(name: str, members: list[dict[str, Any]]) -> list[str]:
    medians = [
        np.median([own["loss"][key] for own in members]) for key in ("expected", "low", "high", "real")
    ]
    slight = sum(own["loss"]["expected"] < SLIGHT for own in members)
    return [
        name,
        *(f"{each:z.0%}" for each in medians),
        _held(members, "loss"),
        _held(members, "metric"),
        str(slight),
    ]


def main() -> None:
    given = harness.arguments(__doc__, CASES)
    by_table: dict[str, list[dict[str, Any]]] = {name: [] for name in given.cases}
    for seed in given.seeds:
        for name, members in by_table.items():
            members += harness.remembered(
                given.out / "forecast" / f"{name}-{seed}.json", partial(_run, name, seed)
            )
    ranked = sorted(by_table.items(), key=lambda each: -np.median([own["loss"]["real"] for own in each[1]]))
    everyone = [own for members in by_table.values() for own in members]
    told = [own for own in everyone if own["loss"]["expected"] < SLIGHT]
    header = ["Table", "Forecast", "Low", "High", "Real gain", "Range held", "In its metric", "Told no"]
    harness.print_table(
        header, (row(*each) for each in [*ranked, ("all", everyone), *[("told no", told)] * bool(told)])
    )
    pairs = [
        [(own["loss"]["expected"], own["loss"]["real"]) for own in members] for members in by_table.values()
    ]
    by_member, of_tables = np.concatenate(pairs), np.array([np.median(each, axis=0) for each in pairs])
    print(
        f"\nCorrelation: {np.corrcoef(by_member.T)[0, 1]:.2f} by member, "
        f"{np.corrcoef(of_tables.T)[0, 1]:.2f} by table."
    )


if __name__ == "__main__":
    main()
