"""What bidding more buys the small buyer, and what cheating gains a seller."""

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import cheats
from benchmarks.cases import CASES, Case
from benchmarks.harness import arguments, default_appraisal, print_table, remembered

RISING = (0, 0.25, 1, 4, 16)
"""Bids, in reserves per member."""
CHEAT = "all"


def run(case: Case, appraisal: Path | None, reserves: float, cheat: cheats.Cheat) -> dict[str, Any]:
    bids = case.bids(reserves)
    with tempfile.TemporaryDirectory() as out:
        result = cheats.run(case.market(), out, cheat, bids, appraisal)
        inputs, labels = case.members[case.buyer]["validation"]
        validation = torch.nn.functional.cross_entropy(result.model()(inputs), torch.tensor(labels))
    return {
        "validation": validation.item(),
        "influence": result.influence[case.buyer],
        "scores": result.scores[case.buyer],
        "shares": {name: -float(paid) / (bids[case.buyer] or 1) for name, paid in result.payments.items()},
        "flags": result.flags,
    }


def measure(case: Case, folder: Path) -> dict[str, Any]:
    honest = default_appraisal(case, folder).directory
    jobs = {str(reserves): (honest, reserves, cheats.honest) for reserves in (*RISING, 2)}
    jobs["inflated"] = honest, 2, cheats.inflating_tuning_reports("flipped")
    jobs["extra-epoch"] = None, 2, cheats.extra_epoch_on_shadows(CHEAT)
    return {
        name: remembered(folder / f"bid-{name}.json", partial(run, case, *job)) for name, job in jobs.items()
    }


def flagged(figures: dict[str, Any], kind: str) -> str:
    return ", ".join(flag["member"] for flag in figures["flags"] if flag["kind"] == kind) or "nobody"


def main() -> None:
    args = arguments(__doc__, ["small-buyer"])
    seeds = [measure(CASES["small-buyer"](seed), args.out / "small-buyer" / str(seed)) for seed in args.seeds]
    means = {
        key: [statistics.mean(s[str(bid)][key] for s in seeds) for bid in RISING]
        for key in ("influence", "validation")
    }
    print_table(
        ["Bid, in reserves per member", *map(str, RISING)],
        [[f"Buyer's {key}", *(f"{value:.3f}" for value in values)] for key, values in means.items()],
    )
    print()
    rows = {
        "Buyer's test loss under FedAvg": lambda s: f"{s['2']['scores']['fedavg']['loss']:.3f}",
        "Delivered, all honest": lambda s: f"{s['2']['scores']['delivered']['loss']:.3f}",
        "Delivered, `flipped` inflating its reports": lambda s: (
            f"{s['inflated']['scores']['delivered']['loss']:.3f}"
        ),
        "Share of the bid to `flipped`": lambda s: f"{abs(s['2']['shares']['flipped']):.0%}",
        "Flagged as harmful": lambda s: flagged(s["2"], "harmful"),
        f"Share to `{CHEAT}`, honest": lambda s: f"{s['2']['shares'][CHEAT]:.0%}",
        f"Share to `{CHEAT}`, an extra epoch on shadows": lambda s: (
            f"{s['extra-epoch']['shares'][CHEAT]:.0%}"
        ),
        "Flagged by the guard then": lambda s: flagged(s["extra-epoch"], "treats-shadows-differently"),
    }
    print_table(["Seed", *map(str, args.seeds)], [[label, *map(cell, seeds)] for label, cell in rows.items()])


if __name__ == "__main__":
    main()
