"""Whether the test loss that a market reports is what its models get on later years.

    python -m benchmarks.later_years

Six airlines hand in their bird strikes up to the end of 1995, through `init` with nothing edited. Their
personal models are then scored on 1996 and 1997, beside LightGBM on each airline's own rows, tuned on its
latest quarter of them. Standard errors are over rows, and the seeds' losses are averaged.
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

LABEL, LAST_YEAR = "disrupted", 1995
SPLITS = {"by date": {}, "at random": {"task.time": ""}}


def airlines() -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Each airline's earlier rows in the order of their dates, and its later rows."""
    found = {}
    for file in sorted((DATA / "bird_strikes").glob("*.csv")):
        rows = pd.read_csv(file).sort_values("date", key=pd.to_datetime, kind="stable")
        is_early = pd.to_datetime(rows["date"]).dt.year <= LAST_YEAR
        found[file.stem] = rows[is_early], rows[~is_early]
    return found


def losses(chance: Any, labels: pd.Series) -> list[float]:
    return (-np.log(np.where(labels, chance, 1 - np.asarray(chance)))).tolist()


def market(seed: int, keys: dict[str, Any]) -> dict[str, Any]:
    tables = airlines()
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{name}.csv") for name in tables]
        for file, (early, _) in zip(files, tables.values(), strict=True):
            early.to_csv(file, index=False)
        path = alphatune.init(files, LABEL, Path(scratch, "market.toml"))
        result = alphatune.run(alphatune.Market.from_toml(path, keys | {"seed": seed}), Path(scratch, "run"))
        return {
            name: {
                "reported": result.scores[name]["personal"]["loss"],
                "error": result.score_errors[name]["personal"]["loss"],
                "later": losses(result.predict(later, member=name)["probability_1"], later[LABEL]),
            }
            for name, (_, later) in tables.items()
        }


def own_trees(early: pd.DataFrame, later: pd.DataFrame) -> list[float]:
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
    return losses(model.predict(rows[len(early) :]), later[LABEL])


def main() -> None:
    args = harness.arguments(__doc__, SPLITS)
    trees = {name: np.mean(own_trees(*pair)) for name, pair in airlines().items()}
    for split in args.cases:
        folder = args.out / "later-years" / split
        runs = [
            harness.remembered(folder / f"{s}.json", partial(market, s, SPLITS[split])) for s in args.seeds
        ]
        figures = {}
        for name in trees:
            later = np.mean([run[name]["later"] for run in runs], axis=0)
            reported, error = (np.mean([run[name][key] for run in runs]) for key in ("reported", "error"))
            figures[name] = [reported, error, later.mean(), later.std() / len(later) ** 0.5, trees[name]]
        table = np.array([*figures.values()])
        figures["mean"] = np.where([0, 1, 0, 1, 0], np.linalg.norm(table, axis=0), table.sum(axis=0)) / len(
            table
        )
        harness.print_table(
            [f"Split {split}", "Reported", "On later years", "Own LightGBM on later years"],
            (
                [n, f"{f[0]:.3f} ± {f[1]:.3f}", f"{f[2]:.3f} ± {f[3]:.3f}", f"{f[4]:.3f}"]
                for n, f in figures.items()
            ),
        )


if __name__ == "__main__":
    main()
