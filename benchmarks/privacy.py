"""What privacy costs on Adult: the buyer's model, and how steady the payments are.

    python -m benchmarks.privacy --seeds 1 2 3

A buyer with 150 training rows bids. One of the four sellers has shuffled its labels. A case is a budget, the
buyer's validation rows and each seller's training rows. "none" is the same market with its defaults and no
`[privacy]`, and "noiseless" is the private market with its noise set to zero. The noise is secret and new in
every run, so the figures move when they are made again.
"""

import re
import tempfile
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch

import alphatune
from alphatune.data.splits import SHARES
from alphatune.learners.network import fine_tuning
from alphatune.privacy.sums import SecretStream
from benchmarks import harness
from benchmarks.cases import ADULT_COLUMNS, DATA

_SIZES = [
    *((budget, 1000, 4000) for budget in ("none", "noiseless", 8, 3, 1)),
    (3, 200, 4000),
    (3, 1000, 400),
]
CASES = {"/".join(map(str, case)): case for case in _SIZES}
BUYER_ROWS, TEST_ROWS = 150, 4000
SELLERS = ("a", "b", "c", "shuffled")
BID = 1000
_SHOWN = {
    "AUC alone": ("solo", "auc"),
    "AUC delivered": ("delivered", "auc"),
    "Loss delivered": ("delivered", "loss"),
    "Loss personal": ("personal", "loss"),
}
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


def market(seed: int, budget: float | str, validation_rows: int, seller_rows: int) -> alphatune.Market:
    frame, categories = adult()
    rng = np.random.default_rng(seed)
    ends = np.cumsum(
        [
            *[round(seller_rows * sum(SHARES.values()) / SHARES["train"])] * len(SELLERS),
            BUYER_ROWS,
            TEST_ROWS,
            validation_rows,
        ]
    )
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
    keys = {} if budget == "none" else {"privacy": {"epsilon": 3 if budget == "noiseless" else budget}}
    return alphatune.Market(
        seed=seed,
        members=members,
        task=task,
        rules={"reserve": 10},
        personal={"trees": False},
        **keys,
    )


def measure(seed: int, *case: Any) -> dict[str, Any]:
    silence = mock.patch.object(SecretStream, "normal", lambda _, count: torch.zeros(count).double())
    noise = silence if case[0] == "noiseless" else nullcontext()
    with tempfile.TemporaryDirectory() as folder, _without_the_sellers_own_models(), noise:
        result = alphatune.run(market(seed, *case), folder, workers=1)
    return {
        "scores": result.scores["buyer"],
        "earned": [-float(result.payments[name]) / BID for name in SELLERS],
    }


def warned_of(case: tuple[Any, ...]) -> str:
    """What `check` says that noise will swamp. That follows from the sizes alone, so any seed will do."""
    if isinstance(case[0], str):
        return ""
    warnings = " ".join(alphatune.check(market(0, *case)).agreed.warnings)
    signs = {"model": "swamp the model", "payments": "swamp the payments of .*buyer"}
    return ", ".join(subject for subject, sign in signs.items() if re.search(sign, warnings))


def _without_the_sellers_own_models() -> AbstractContextManager[Any]:
    """They take half of the time, and play no part in the buyer's models or in any payment."""

    def for_the_buyer(train: Any) -> Any:
        return lambda trainer, *rest: train(trainer, *rest) if trainer.name == "buyer" else None

    patches = {name: for_the_buyer(getattr(fine_tuning, name)) for name in ("train_alone", "fine_tune")}
    return mock.patch.multiple(fine_tuning, **patches)


def summary(runs: list[dict[str, Any]]) -> list[str]:
    earned = np.array([run["earned"] for run in runs]) + 0.0
    honest, shuffled = earned[:, :-1], earned[:, -1]
    return [
        *(
            f"{np.mean([run['scores'][model][metric] for run in runs]):.3f}"
            for model, metric in _SHOWN.values()
        ),
        f"{honest.mean():.0%} ± {100 * honest.std(ddof=1):.0f}",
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
        return [*CASES[case], *summary(runs), warned_of(CASES[case])]

    sizes = ["ε", "Buyer's validation rows", "A seller's rows"]
    pay = ["An honest seller earns", "Shuffled labels earn (most)"]
    header = [*sizes, *_SHOWN, *pay, "`check` warns of"]
    harness.print_table(header, map(row, given.cases))


if __name__ == "__main__":
    main()
