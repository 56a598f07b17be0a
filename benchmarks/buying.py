"""What the small buyer gets for paying when every seller asks a price, and what the appraisal costs.

    python -m benchmarks.buying

Each seller asks 100, and the buyer bids 2,000. Without paying it has its solo model, the pilot, and the
better of those two once fine-tuned. The test rows say which of the three was best.

In `banking77` the buyer has 300 of the published training queries, three sellers have 2,000 each, and the
published test queries score it. In a table the buyer is the second largest member. It hands in 100 of its
rows, and the rest score it.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import alphatune
from alphatune.api.result import state_of
from benchmarks import cases, harness
from benchmarks.cases import DATA, Case
from benchmarks.tables import TABLES

ASK, BID = 100, 2000
UNPAID = ("solo", "fedavg", "unpaid")
FEW_ROWS, FEW_QUERIES, MANY_QUERIES = 100, 300, 2000


def banking77(seed: int) -> Case:
    """Which of 77 intents a question to a bank has, from hashed words. PolyAI collected and labelled them."""
    train, test = (pd.read_csv(DATA / "banking77" / f"{name}.csv") for name in ("train", "test"))
    train = train.sample(frac=1, random_state=seed)
    sellers = {
        name: {"data": train[i * MANY_QUERIES : (i + 1) * MANY_QUERIES]} for i, name in enumerate("abc")
    }
    buyer = {"data": train[-FEW_QUERIES:], "test": test}
    return Case(seed, {"buyer": buyer, **sellers}, "buyer", {"task.label": "category", "task.text": "text"})


def with_small_buyer(table: str, seed: int) -> Case:
    case = TABLES[table](seed)
    buyer = sorted(case.members, key=lambda name: len(case.members[name]["data"]))[-2]
    rows = case.members[buyer]["data"].sample(frac=1, random_state=seed)
    members = case.members | {buyer: {"data": rows[:FEW_ROWS], "test": rows[FEW_ROWS:]}}
    return replace(case, members=members, buyer=buyer)


CASES: dict[str, Callable[[int], Case]] = {
    "banking77": banking77,
    **{table: partial(with_small_buyer, table) for table in ("birds", "census", "concrete", "jobs")},
    **{name: cases.CASES[name] for name in ("small-buyer", "cnn-small-buyer")},
}


def buy(case: Case) -> dict[str, Any]:
    asks = {f"members.{name}.ask": ASK for name in case.members if name != case.buyer}
    with tempfile.TemporaryDirectory() as out:
        result = alphatune.run(case.market({"rounds": 30} | asks), out, {case.buyer: BID})
    scores = state_of(result).assessments[case.buyer].scores
    return {
        "loss": {model: row["loss"] for model, row in scores.items()},
        "payments": {name: float(paid) for name, paid in result.payments.items()},
        "trained": result.trained,
        "cost": result.cost["appraisal"],
    }


def measure(name: str, seeds: Sequence[int], out: Path) -> Iterator[list[object]]:
    for seed in seeds:
        case = CASES[name](seed)
        found = harness.remembered(out / name / str(seed) / "buying.json", partial(buy, case))
        unpaid, personal = min(found["loss"][model] for model in UNPAID), found["loss"]["personal"]
        yield [
            name,
            seed,
            f"{unpaid:.3f}",
            f"{personal:.3f}",
            f"{1 - personal / unpaid:.0%}",
            f"{found['payments'][case.buyer]:,.0f}",
            ", ".join(seller for seller in found["trained"] if seller != case.buyer),
            f"{found['cost']:.2f}",
        ]


if __name__ == "__main__":
    args = harness.arguments(__doc__, CASES)
    harness.print_table(
        ["Case", "Seed", "Best unpaid", "Personal", "Lower by", "Paid", "Sellers bought", "Appraisal's cost"],
        (line for name in args.cases for line in measure(name, args.seeds, args.out)),
    )
