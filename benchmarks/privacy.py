"""What privacy costs on Adult: the buyer's model, and how steady the payments are.

    python -m benchmarks.privacy --seeds 1 2 3

A buyer with 150 training rows bids. Four sellers have 4,000 each, and one of them has shuffled its labels.
A case is a budget and the buyer's validation rows. "none" is the same market with its defaults and no
`[privacy]`. The noise is secret and new in every run, so the figures move a little when they are made again.
"""

import re
import tempfile
from functools import cache, partial

import numpy as np
import pandas as pd

import alphatune
from benchmarks import harness
from benchmarks.cases import ADULT_COLUMNS, DATA

CASES = {f"{budget}/{rows}": (budget, rows) for rows in (200, 1000) for budget in ("none", 1, 3, 8)}
BUYER_ROWS, TEST_ROWS, SELLER_ROWS = 150, 4000, 6667
"""Three fifths of a seller's rows are for training."""
SELLERS = ("a", "b", "c", "shuffled")
BID = 1000
RANGES = {
    "age": [17, 90],
    "education-num": [1, 16],
    "capital-gain": [0, 20_000],
    "capital-loss": [0, 4000],
    "hours-per-week": [1, 99],
}


@cache
def adult() -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The rows, and the categories as the data set's own description lists them."""
    frame = pd.read_csv(DATA / "adult" / "adult.data", names=ADULT_COLUMNS, skipinitialspace=True)
    listed = re.findall(r"^([a-z-]+): (.*, .*)\.$", (DATA / "adult" / "adult.names").read_text(), re.M)
    return frame, {name: values.split(", ") for name, values in listed}


def market(seed: int, budget: float | str, validation_rows: int) -> alphatune.Market:
    frame, categories = adult()
    rng = np.random.default_rng(seed)
    ends = np.cumsum([*[SELLER_ROWS] * len(SELLERS), BUYER_ROWS, TEST_ROWS, validation_rows])
    *sold, own, test, validation, _ = (
        frame.iloc[rows] for rows in np.split(rng.permutation(len(frame)), ends)
    )
    sold[-1] = sold[-1].assign(income=rng.permutation(sold[-1]["income"].to_numpy()))
    members = {name: {"data": rows} for name, rows in zip(SELLERS, sold, strict=True)}
    members["buyer"] = {"data": own, "validation": validation, "test": test, "bid": BID}
    task = {
        "label": "income",
        "classes": {"low": "<=50K", "high": ">50K"},
        "ignore": ["fnlwgt"],
        "ranges": RANGES,
        "categories": categories,
    }
    keys = {} if budget == "none" else {"privacy": {"epsilon": budget}}
    return alphatune.Market(
        edition=2,
        seed=seed,
        members=members,
        task=task,
        rules={"reserve": 10},
        personal={"trees": False},
        **keys,
    )


def measure(seed: int, budget: float | str, validation_rows: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        result = alphatune.run(market(seed, budget, validation_rows), folder, workers=1)
    return {
        "auc": {model: scores["auc"] for model, scores in result.scores["buyer"].items()},
        "earned": {name: -float(result.payments[name]) / BID for name in SELLERS},
    }


def summary(runs: list[dict[str, dict[str, float]]]) -> list[str]:
    earned = np.array([[run["earned"][name] for name in SELLERS] for run in runs])
    honest, shuffled = earned[:, :-1], earned[:, -1]
    return [
        *(
            f"{np.mean([run['auc'][model] for run in runs]):.3f}"
            for model in ("solo", "delivered", "personal")
        ),
        f"{honest.mean():.0%} ± {honest.std(ddof=1):.0%}",
        f"{shuffled.mean():.1%} ({shuffled.max():.1%})",
    ]


def main() -> None:
    given = harness.arguments(__doc__, CASES)

    def row(case: str) -> list[object]:
        folder = given.out / "privacy" / case
        runs = [
            harness.remembered(folder / f"{seed}.json", partial(measure, seed, *CASES[case]))
            for seed in given.seeds
        ]
        return [*CASES[case], *summary(runs)]

    aucs = ["AUC alone", "Delivered", "Personal"]
    header = ["ε", "Validation rows", *aucs, "An honest seller earns", "Shuffled labels earn (most)"]
    harness.print_table(header, map(row, given.cases))


if __name__ == "__main__":
    main()
