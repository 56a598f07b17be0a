"""The members' files that are timed. Each function writes them with a market file, and returns that."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks import tables
from benchmarks.cases import ADULT_COLUMNS, DATA, warped_digits

MEMBERS = 20


def wide_tables(folder: Path) -> Path:
    """700 rows of 196 numbers for each member, 13 MB in all: the pixels of warped digits."""
    for path, pixels, labels in _digits(folder, 700):
        frame = pd.DataFrame(pixels.reshape(len(labels), -1).astype(float).round(2)).add_prefix("p")
        frame.assign(label=labels).to_csv(path.with_suffix(".csv"), index=False)
    return _market(folder)


def images(folder: Path) -> Path:
    """320 warped digits of 14 by 14 pixels for each member."""
    for path, pixels, labels in _digits(folder, 320):
        np.savez(path, x=pixels, y=labels)
    return _market(folder)


def census(folder: Path) -> Path:
    """Six members share 10,000 rows of Adult, which has two classes."""
    table = pd.read_csv(DATA / "adult" / "adult.data", names=ADULT_COLUMNS, skipinitialspace=True)
    table = table.sample(10_000, random_state=1).rename(columns={"income": "label"})
    return _written(folder, [table.iloc[member::6] for member in range(6)])


def diamonds(folder: Path) -> Path:
    """Six members share 10,000 prices of diamonds, which have little noise and so get many trees."""
    frames = [own["data"].rename(columns={"price": "label"}) for own in tables.diamonds(1).members.values()]
    return _written(folder, frames, 'task.kind = "regression"\n')


def long_tables(folder: Path, counts: Sequence[int] = (250_000,) * 4) -> Path:
    """Members with so many rows of eight numbers, one of them with gaps, two categories and a date."""
    random, frames = np.random.default_rng(0), []
    for count in counts:
        frame = pd.DataFrame(random.normal(size=(count, 8)).round(4)).add_prefix("x")
        frame["label"] = np.where(frame.sum(axis=1) + random.normal(size=count) > 0, "yes", "no")
        frame["x0"] = frame["x0"].mask(random.random(count) < 0.1)
        frame["region"] = random.choice(["north", "south", "east", "west"], count)
        frame["plan"] = random.choice([f"plan {letter}" for letter in "abcdefghij"], count)
        frame["joined"] = np.datetime64("2020-01-01") + random.integers(0, 1500, count)
        frames.append(frame)
    return _written(folder, frames)


def _written(folder: Path, frames: Sequence[pd.DataFrame], keys: str = "") -> Path:
    folder.mkdir()
    for member, frame in enumerate(frames):
        frame.to_csv(folder / f"m{member:02}.csv", index=False)
    return _market(folder, keys)


def _digits(folder: Path, rows: int) -> Iterator[tuple[Path, NDArray[Any], NDArray[Any]]]:
    draw = warped_digits(random := np.random.default_rng(0))
    folder.mkdir()
    for member in range(MEMBERS):
        labels = random.integers(10, size=rows)
        yield folder / f"m{member:02}", draw(labels, "data").numpy() * 0.3 + 0.2, labels


def _market(folder: Path, keys: str = "") -> Path:
    members = "".join(f'members.{file.stem}.data = "{file.name}"\n' for file in sorted(folder.iterdir()))
    (path := folder / "market.toml").write_text(
        f'{keys}rules.reserve = "1"\n{members}members.m00.bid = "100"\n'
    )
    return path
