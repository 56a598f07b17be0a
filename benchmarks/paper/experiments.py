"""The markets of the paper's section 4, with our own splits, network and search space."""

import logging
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import alphatune
from benchmarks.cases import cifar_pixels, cifar_table
from benchmarks.harness import remembered

PRESETS = ("paper", "recommended")
RESERVES = {"paper": "0.01", "recommended": "1.00"}
CLASSES = {2: [range(5), range(5, 10)], 3: [range(3), range(3, 6), range(6, 10)]}
SEARCH_SPACE = {"lr": [0.05, 0.025, 0.1], "weight_decay": [0.0, 0.001]}

Bids = tuple[int, ...]


@dataclass(frozen=True)
class Size:
    train: int
    validation: int
    test: int
    side: int
    channels: tuple[int, ...]
    rounds: int


SIZES = {
    "small": Size(4_000, 1_000, 3_000, side=16, channels=(16, 32), rounds=20),
    "full": Size(40_000, 10_000, 10_000, side=32, channels=(32, 64, 64), rounds=60),
}


def auctions(count: int) -> list[Bids]:
    """Equal bids, each member alone bidding 10, and the first alone bidding 20 and 50."""
    lone = [*((member, 10) for member in range(count)), (0, 20), (0, 50)]
    return [(10,) * count, *(tuple(bid * (i == member) for i in range(count)) for member, bid in lone)]


def label(bids: Bids) -> str:
    return ":".join(map(str, bids))


def measure(size: Size, out: Path, preset: str, count: int, seed: int) -> list[dict[str, Any]]:
    """One row for each set of bids and member. One appraisal serves all the bids."""
    logging.getLogger("alphatune").setLevel(logging.ERROR)  # or each market warns that the classes differ
    members = cache(partial(_configs, size, count, seed))
    folder = out / f"{count}-members" / f"seed-{seed}" / preset

    def run(bids: Bids) -> dict[str, Any]:
        market = alphatune.Market(
            preset=preset,
            seed=seed,
            rounds=size.rounds,
            task={"model": "cnn", "model_options": {"channels": list(size.channels)}},
            training=SEARCH_SPACE,
            rules={"reserve": RESERVES[preset]},
            members=members(),
        )
        appraisal = alphatune.appraise(market, folder / "appraisal").directory
        with tempfile.TemporaryDirectory() as scratch:
            result = alphatune.run(market, scratch, dict(zip(members(), bids, strict=True)), appraisal)
        return result.model_dump(mode="json")

    rows = []
    for bids in auctions(count):
        result = remembered(folder / f"{label(bids).replace(':', '-')}.json", partial(run, bids))
        shared = {"members": count, "seed": seed, "preset": preset, "bids": label(bids)}
        rows += [shared | {"bid": bid} | _of_member(result, i) for i, bid in enumerate(bids)]
    return rows


def _of_member(result: dict[str, Any], index: int) -> dict[str, Any]:
    name = result["members"][index]
    scores, helps = result["scores"][name], result["benefit"][index]
    return {
        "member": name,
        "influence": result["influence"][name],
        "payment": float(result["payments"][name]),
        **{f"benefit to {other}": value for other, value in zip(result["members"], helps, strict=True)},
        **{f"{model} {key}": own[key] for model, own in scores.items() if own for key in ("accuracy", "f1")},
    }


def _configs(size: Size, count: int, seed: int) -> dict[str, dict[str, Any]]:
    rng = np.random.default_rng(seed)
    pool = cifar_table("train").sample(size.train + size.validation, random_state=rng)
    tables = {
        "data": pool[: size.train],
        "validation": pool[size.train :],
        "test": cifar_table("test").sample(size.test, random_state=rng),
    }
    return {
        str(index): {key: _tensors(t[t["label"].isin(held)], size.side) for key, t in tables.items()}
        for index, held in enumerate(CLASSES[count], start=1)
    }


def _tensors(table: pd.DataFrame, side: int) -> tuple[torch.Tensor, np.ndarray]:
    return cifar_pixels(table["img"], side), table["label"].to_numpy()
