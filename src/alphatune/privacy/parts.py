"""Dividing a private member's rows into parts, so that a row's part never depends on another row.

The splits and every pilot's folds are unions of parts. Their true sizes depend on the rows and stay at home.
All that is sent or used is their expected size, which follows from the number of rows in each source.
"""

import hashlib
import hmac
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.splits import SHARES, Split
from alphatune.rows.batches import Rows
from alphatune.schema import Schema

_AT_ONCE = 512
_THIRDS = 3
_TELLING, _LARGE, _MANY = 4, 10, 8
"""A record has 4 points. A fraction gives 2, a whole number from 10 gives 1, and 8 values of an array 4."""

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """A member's parts. It is public."""

    given: Mapping[Split, int]
    """The number of rows in each of the member's sources."""

    def of_split(self, split: Split) -> Parts:
        """As without privacy, pilots take thirds of the training rows unless validation rows are named."""
        count = _THIRDS if split == "train" and "validation" not in self.given else 1
        return tuple(f"{split}-{number + 1}" for number in range(count))

    def fold(self, pilot: int) -> tuple[Parts, Parts]:
        """The parts that a pilot trains on, and those that it validates on.

        Every pilot gets all the named validation rows. Each of k pilots would get a k-th of them without
        privacy, and that would leave √k times the noise on the benefit.
        """
        train, validation = self.of_split("train"), self.of_split("validation")
        if "validation" in self.given:
            return train, validation
        held_out = train[(pilot - 1) % _THIRDS] if pilot else validation[0]
        return tuple(part for part in train + validation if part != held_out), (held_out,)

    def around(self, parts: Parts) -> Parts:
        """All the parts that pilots use of the source in which these lie."""
        source = self.source_of(parts)
        return tuple(part for part in self.shares(source) if part not in self.of_split("test"))

    def source_of(self, parts: Parts) -> Split:
        return next(source for source in self.given if parts[0] in self.shares(source))

    def shares(self, source: Split) -> dict[str, float]:
        """The chance that a row of this source lies in each part."""
        splits = [
            split for split in SHARES if split == source or (source == "train" and split not in self.given)
        ]
        whole = sum(SHARES[split] for split in splits)
        return {
            part: SHARES[split] / whole / len(self.of_split(split))
            for split in splits
            for part in self.of_split(split)
        }

    def expected_rows(self, parts: Parts, sample: float = 1.0) -> int:
        sizes = {
            part: share * rows
            for source, rows in self.given.items()
            for part, share in self.shares(source).items()
        }
        return max(1, round(sample * sum(sizes[part] for part in parts)))


def _batches(rows: Rows) -> Iterator[slice]:
    return (slice(start, start + _AT_ONCE) for start in range(0, len(rows), _AT_ONCE))


def are_records(rows: Rows, schema: Schema) -> NDArray[Any]:
    """Whether each row, judged alone, says so much that an equal row is a copy of it and no coincidence."""
    inputs = (rows.take(batch).flatten(1).double().numpy() for batch in _batches(rows))
    return np.concatenate([_points(batch, schema) >= _TELLING for batch in inputs])


def _points(inputs: NDArray[Any], schema: Schema) -> NDArray[Any]:
    if not schema.features:
        return np.asarray(_points_of_numbers(inputs, 0.0, 1.0) + _points_of_array(inputs))
    points, start = np.zeros(len(inputs), int), 0
    for feature in schema.features:
        own, start = inputs[:, start : start + feature.width], start + feature.width
        if feature.kind == "number":
            points += _points_of_numbers(own[:, :1], feature.mean, feature.scale)
        elif feature.kind == "free_text":
            points += _points_of_array(own)
    return points


def _points_of_numbers(scaled: NDArray[Any], mean: float, scale: float) -> NDArray[Any]:
    """A scaled zero may be a missing cell, and earns nothing."""
    numbers = np.where(scaled == 0, 0.0, scaled * scale + mean)
    is_fraction = np.abs(numbers - numbers.round()) > 1e-5 * scale
    return np.asarray(np.where(is_fraction, 2, np.abs(numbers.round()) >= _LARGE).sum(axis=1))


def _points_of_array(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(_TELLING * (np.count_nonzero(values, axis=1) >= _MANY))


def row_hashes(rows: Rows) -> list[bytes]:
    """A hash of each row as the model receives it."""
    return [
        hashlib.sha256(x.tobytes() + y.tobytes()).digest()
        for batch in _batches(rows)
        for x, y in zip(rows.take(batch).numpy(), rows.targets[batch].numpy(), strict=True)
    ]


def lots(hashes: list[bytes], units: NDArray[Any], key: bytes, is_record: NDArray[Any]) -> NDArray[Any]:
    """Two numbers in [0, 1) for each row, from a keyed hash of its unit, which is the row or its group.

    Identical units that hold a record are copies, and draw the same lots. Others are numbered, or a table of
    few columns would fall into a few lumps. Taking one of them away is then the same as taking away the last,
    which moves no other.
    """
    contents: dict[int, list[bytes]] = {}
    for unit, row in zip(units.tolist(), hashes, strict=True):
        contents.setdefault(unit, []).append(row)
    seen, drawn, recorded = Counter[bytes](), {}, set(units[is_record].tolist())
    for unit, rows in contents.items():
        seen[content := b"".join(sorted(rows))] += unit not in recorded
        drawn[unit] = hmac.digest(key, seen[content].to_bytes(8) + content, "sha256")[:8]
    words = np.frombuffer(b"".join(map(drawn.__getitem__, units.tolist())), ">u4")
    return np.asarray(words.reshape(-1, 2) / 2**32)


def deal(drawn: NDArray[Any], shares: Mapping[str, float]) -> NDArray[Any]:
    """The name of each row's part, given one of its lots."""
    return np.asarray(
        np.array([*shares])[
            np.searchsorted(np.cumsum([*shares.values()])[:-1], drawn * sum(shares.values()), "right")
        ]
    )
