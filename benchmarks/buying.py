"""What the small buyer gets for paying when every seller asks a price, and what the appraisal costs.

    python -m benchmarks.buying

Each seller asks 100, and the buyer bids 2,000. Without paying it has its solo model, the pilot, and the
better of those two once fine-tuned. The test rows say which of the three was best.
"""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import alphatune
from alphatune.api.result import state_of
from benchmarks import harness
from benchmarks.cases import CASES, Case

ASK, BID = 100, 2000
UNPAID = ("solo", "fedavg", "unpaid")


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
    args = harness.arguments(__doc__, ["small-buyer", "cnn-small-buyer"])
    harness.print_table(
        ["Case", "Seed", "Best unpaid", "Personal", "Lower by", "Paid", "Sellers bought", "Appraisal's cost"],
        (line for name in args.cases for line in measure(name, args.seeds, args.out)),
    )
