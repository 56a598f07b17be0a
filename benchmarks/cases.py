"""The markets on which methods are measured. A case's seed draws its rows, and its market's seed too."""

import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch.nn import functional

import alphatune

DATA = Path(os.environ.get("ALPHATUNE_DATA", Path(__file__).parents[2] / "shared" / "data"))
RESERVE = 100
SPLITS = ("data", "validation", "test")
HELD_OUT = (200, 500)
CIFAR_SIDE = 16
ADULT_COLUMNS = [
    "age",
    "workclass",
    "fnlwgt",
    "education",
    "education-num",
    "marital-status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital-gain",
    "capital-loss",
    "hours-per-week",
    "native-country",
    "income",
]

Labels = np.ndarray
Source = Callable[[Labels, str], torch.Tensor]
"""Gives a new image for each label, from the pool of one split."""


@dataclass(frozen=True)
class Case:
    seed: int
    members: dict[str, dict[str, Any]]
    buyer: str
    keys: dict[str, Any] = field(default_factory=dict)

    def market(self, overrides: dict[str, Any] | None = None) -> alphatune.Market:
        market = alphatune.Market(seed=self.seed, members=self.members, rules={"reserve": RESERVE})
        return market.replace(self.keys | (overrides or {}))

    def bids(self, reserves_per_member: float = 10) -> dict[str, int]:
        return {self.buyer: round(reserves_per_member * len(self.members) * RESERVE)}


def warped_digits(rng: np.random.Generator) -> Source:
    """scikit-learn's 1,797 digits, turned, stretched, shifted and blurred by noise into 14×14 images.

    The originals are first divided among the splits, so no test image is a warp of a training image.
    """
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32)[:, None]
    split_of = rng.choice(SPLITS, len(images), p=[0.6, 0.2, 0.2])

    def draw(labels: Labels, split: str) -> torch.Tensor:
        pools = [np.flatnonzero((digits.target == label) & (split_of == split)) for label in range(10)]
        chosen, n = images[[rng.choice(pools[label]) for label in labels]], len(labels)
        angle, zoom = rng.uniform(-0.3, 0.3, n), rng.uniform(1.1, 1.4, n)
        cos, sin, shift = zoom * np.cos(angle), zoom * np.sin(angle), rng.uniform(-0.2, 0.2, (2, n))
        maps = torch.tensor(
            np.array([[cos, -sin, shift[0]], [sin, cos, shift[1]]]).transpose(2, 0, 1)
        ).float()
        grid = functional.affine_grid(maps, [n, 1, 14, 14], align_corners=False)
        warped = functional.grid_sample(chosen, grid, align_corners=False)
        return (warped + torch.tensor(rng.normal(0, 0.15, warped.shape)).float() - 0.2) / 0.3

    return draw


@cache
def cifar_table(name: str) -> pd.DataFrame:
    return pd.read_parquet(DATA / "cifar10" / f"{name}.parquet")


def cifar_pixels(cells: Iterable[dict[str, Any]], side: int) -> torch.Tensor:
    opened = (Image.open(io.BytesIO(cell["bytes"])) for cell in cells)
    pixels = np.stack([image.convert("RGB").resize((side, side)) for image in opened])
    return (torch.tensor(pixels).permute(0, 3, 1, 2).contiguous() / 255 - 0.47) / 0.25


def cifar(rng: np.random.Generator) -> Source:
    """CIFAR-10 at half its side, drawn without replacement."""
    table = cifar_table("train")
    encoded = table["img"].tolist()
    unused = [iter(rng.permutation(np.flatnonzero(table["label"] == label))) for label in range(10)]

    def draw(labels: Labels, split: str) -> torch.Tensor:
        return cifar_pixels((encoded[next(unused[label])] for label in labels), CIFAR_SIDE)

    return draw


def _member(
    source: Source,
    rng: np.random.Generator,
    rows: int,
    mix: Sequence[float],
    corrupt: Callable[[Labels], Labels] = lambda labels: labels,
) -> dict[str, Any]:
    drawn = [rng.choice(10, size, p=mix) for size in (rows, *HELD_OUT)]
    return {split: (source(y, split), corrupt(y)) for split, y in zip(SPLITS, drawn, strict=True)}


def _evenly(classes: Sequence[int]) -> list[float]:
    return [(label in classes) / len(classes) for label in range(10)]


def _keys(images: Callable[..., Source]) -> dict[str, Any]:
    return {"task.model": "cnn", "rounds": 24} if images is cifar else {"task.model": "mlp", "rounds": 30}


def small_buyer(images: Callable[..., Source], seed: int) -> Case:
    """A buyer with 100 rows of five classes, among seven sellers with 1,000 each."""
    rng = np.random.default_rng(seed)
    member, wanted = partial(_member, images(rng), rng), _evenly(range(5))
    members = {
        "buyer": member(100, wanted),
        "same": member(1000, wanted),
        "irrelevant": member(1000, _evenly(range(5, 10))),
        "all": member(1000, _evenly(range(10))),
        "noisy": member(
            1000, wanted, lambda y: np.where(rng.random(len(y)) < 0.6, rng.integers(5, size=len(y)), y)
        ),
        "flipped": member(1000, wanted, lambda y: (y + 1) % 5),
        "first-two": member(1000, _evenly(range(2))),
        "last-three": member(1000, _evenly(range(2, 5))),
    }
    return Case(seed, members, "buyer", _keys(images))


def dirichlet(images: Callable[..., Source], count: int, seed: int) -> Case:
    """Class mixes drawn from Dirichlet(0.5) for a few members, or Dirichlet(0.3) for many small ones."""
    rng = np.random.default_rng(seed)
    source, (alpha, fewest, most) = images(rng), (0.5, 300, 1200) if count < 20 else (0.3, 100, 200)
    members = {
        f"m{i:02}": _member(
            source, rng, int(rng.integers(fewest, most)), rng.dirichlet([alpha] * 10).tolist()
        )
        for i in range(count)
    }
    return Case(seed, members, "m00", _keys(images))


def sizes(images: Callable[..., Source], seed: int) -> Case:
    """A buyer with 100 rows, and four sellers like it with 60 to 1,800."""
    rng = np.random.default_rng(seed)
    member = partial(_member, images(rng), rng, mix=_evenly(range(10)))
    sellers = {f"rows-{rows}": member(rows) for rows in (60, 200, 600, 1800)}
    return Case(seed, {"buyer": member(100), **sellers}, "buyer", _keys(images))


def label_noise(images: Callable[..., Source], seed: int) -> Case:
    """A buyer with 100 rows, and four sellers of 600 with none to three quarters of their labels redrawn."""
    rng = np.random.default_rng(seed)
    member = partial(_member, images(rng), rng, mix=_evenly(range(10)))

    def redraw(percent: int, labels: Labels) -> Labels:
        return np.where(100 * rng.random(len(labels)) < percent, rng.integers(10, size=len(labels)), labels)

    sellers = {
        f"noise-{percent}": member(600, corrupt=partial(redraw, percent)) for percent in range(0, 100, 25)
    }
    return Case(seed, {"buyer": member(100), **sellers}, "buyer", _keys(images))


def disjoint(images: Callable[..., Source], seed: int) -> Case:
    """The paper's setting: three members with no class in common."""
    rng = np.random.default_rng(seed)
    source, held = images(rng), {"a": range(3), "b": range(3, 6), "c": range(6, 10)}
    members = {name: _member(source, rng, 1000, _evenly(classes)) for name, classes in held.items()}
    return Case(seed, members, "a", _keys(images))


def adult(seed: int) -> Case:
    """12,000 rows of Adult by workclass: six owners, of whom one holds three quarters."""
    table = pd.read_csv(DATA / "adult" / "adult.data", names=ADULT_COLUMNS, skipinitialspace=True)
    owners = table.sample(12_000, random_state=seed).groupby("workclass")
    members = {
        str(name): {"data": rows.drop(columns="workclass")}
        for name, rows in owners
        if name != "?" and len(rows) > 50
    }
    return Case(seed, members, "State-gov", {"task.label": "income", "rounds": 30})


CASES: dict[str, Callable[[int], Case]] = {
    "small-buyer": partial(small_buyer, warped_digits),
    "dirichlet-6": partial(dirichlet, warped_digits, 6),
    "dirichlet-20": partial(dirichlet, warped_digits, 20),
    "dirichlet-50": partial(dirichlet, warped_digits, 50),
    "adult": adult,
    "disjoint": partial(disjoint, warped_digits),
    "cnn-small-buyer": partial(small_buyer, cifar),
    "cnn-dirichlet-6": partial(dirichlet, cifar, 6),
    "cnn-disjoint": partial(disjoint, cifar),
}
