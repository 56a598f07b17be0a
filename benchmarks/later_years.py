"""Whether the test loss that a market reports is what its models get on later years.

    python -m benchmarks.later_years

Six airlines hand in their bird strikes up to the end of a year, through `init` with nothing edited. Their
personal models are then scored on the next two years, beside LightGBM on each airline's own rows, tuned on
the latest quarter of them. The share of flights that are disrupted moves from year to year, and every loss
with it, so each of four years takes a turn as the last.
"""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import alphatune
from benchmarks import harness
from benchmarks.cases import DATA

LABEL = "disrupted"
LAST_YEARS = ("1993", "1994", "1995", "1996")


def airlines(last: int) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Each airline's earlier rows in the order of their dates, and its later rows."""
    found = {}
    for file in sorted((DATA / "bird_strikes").glob("*.csv")):
        rows = pd.read_csv(file).sort_values("date", key=pd.to_datetime, kind="stable")
        years = pd.to_datetime(rows["date"]).dt.year
        found[file.stem] = rows[years <= last], rows[years.between(last + 1, last + 2)]
    return found


def loss(chance: Any, labels: pd.Series) -> float:
    return float(-np.log(np.where(labels, chance, 1 - np.asarray(chance))).mean())


def measure(last: int, seed: int) -> dict[str, list[float]]:
    """By airline, the reported loss, the loss on later years, and that of its own trees."""
    tables = airlines(last)
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{name}.csv") for name in tables]
        for file, (early, _) in zip(files, tables.values(), strict=True):
            early.to_csv(file, index=False)
        path = alphatune.init(files, LABEL, Path(scratch, "market.toml"))
        result = alphatune.run(alphatune.Market.from_toml(path, {"seed": seed}), Path(scratch, "run"))
        return {
            name: [
                result.scores[name]["personal"]["loss"],
                loss(result.predict(later, member=name)["probability_1"], later[LABEL]),
                own_trees(early, later),
            ]
            for name, (early, later) in tables.items()
        }


def own_trees(early: pd.DataFrame, later: pd.DataFrame) -> float:
    rows = pd.concat([early, later])
    dates = pd.to_datetime(rows.pop("date"))
    labels, cut = rows.pop(LABEL), len(early) * 3 // 4
    rows = rows.assign(month=dates.dt.month, year=dates.dt.year)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    tried = []
    for leaves, fewest in product((3, 7, 15), (5, 20)):
        settings = {"objective": "binary", "num_leaves": leaves, "min_data_in_leaf": fewest}
        settings |= {"learning_rate": 0.03, "feature_fraction": 0.6, "num_threads": 1, "verbose": -1}
        train, held_out = (lightgbm.Dataset(rows[a:b], labels[a:b]) for a, b in ((0, cut), (cut, len(early))))
        stop = lightgbm.early_stopping(50, verbose=False)
        trial = lightgbm.train(settings, train, 1000, valid_sets=[held_out], callbacks=[stop])
        tried.append((trial.best_score["valid_0"]["binary_logloss"], trial.best_iteration, settings))
    _, trees, settings = min(tried, key=lambda each: each[0])
    model = lightgbm.train(settings, lightgbm.Dataset(rows[: len(early)], labels[: len(early)]), trees)
    return loss(model.predict(rows[len(early) :]), later[LABEL])


def main() -> None:
    args = harness.arguments(__doc__, LAST_YEARS)
    runs = [
        [
            harness.remembered(
                args.out / "later-years" / f"{last}-{seed}.json", partial(measure, int(last), seed)
            )
            for seed in args.seeds
        ]
        for last in args.cases
    ]
    figures = np.array([[[*run.values()] for run in by_seed] for by_seed in runs]).mean(axis=1)
    rows = {
        f"Up to {last}": by_airline.mean(axis=0) for last, by_airline in zip(args.cases, figures, strict=True)
    }
    rows |= dict(zip(runs[0][0], figures.mean(axis=0), strict=True)) | {"All": figures.mean(axis=(0, 1))}
    harness.print_table(
        ["Mean loss", "Reported", "On later years", "Own LightGBM on later years"],
        ([name, *(f"{figure:.3f}" for figure in row)] for name, row in rows.items()),
    )


if __name__ == "__main__":
    main()
