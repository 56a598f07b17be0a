"""NumPy archives of inputs and labels, which may name their own splits."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.readers.archives import check_unpacked_size
from alphatune.data.readers.memory import from_arrays
from alphatune.data.splits import SHARES, Split, split_named
from alphatune.data.table import Reading, Table, readable_as
from alphatune.errors import InputError
from alphatune.schema import fold
from alphatune.wording import listed, quoted

_INPUT_ARRAYS = ("x", "inputs", "features", "data", "images")
_LABEL_ARRAYS = ("y", "label", "labels", "target", "targets")


Arrays = tuple[NDArray[Any], NDArray[Any] | None]


def read_npz(origin: str, file: IO[bytes], reading: Reading) -> Table:
    parts = _arrays_by_split(origin, file, reading.label)
    whole = from_arrays(origin, *_joined(origin, parts), reading)
    if not reading.labelled or len(parts) == 1:
        return whole
    return replace(
        whole, parts={split: from_arrays(f"{origin} ({split})", *parts[split], reading) for split in parts}
    )


def npz_arrays(origin: str, file: IO[bytes], label: str) -> Arrays:
    """The inputs, and the labels if there are any, with the rows of the splits in turn."""
    return _joined(origin, _arrays_by_split(origin, file, label))


def _arrays_by_split(origin: str, file: IO[bytes], label: str) -> dict[Split, Arrays]:
    """A name such as `train_images` or `x_test` says which split an array belongs to."""
    with readable_as(origin, "NPZ without pickled objects"), np.load(file, allow_pickle=False) as archive:
        check_unpacked_size(origin, archive.zip)
        arrays = {fold(name): archive[name] for name in archive.files}
    if whole := _inputs_and_labels(arrays, label):
        return {"train": whole}
    named: dict[Split, dict[str, NDArray[Any]]] = {split: {} for split in SHARES}
    for name, array in arrays.items():
        words = re.split("[-_ .]", name)
        for split in filter(None, map(split_named, words)):
            named[split]["_".join(word for word in words if not split_named(word))] = array
    parts = {split: _inputs_and_labels(found, label) for split, found in named.items() if found}
    if "train" not in parts or not all(parts.values()):
        raise InputError(
            f"{origin}: it holds {listed(map(quoted, arrays))}. Name the inputs `x` and the labels `y`, "
            "or by split as `train_x`, `train_y`, `test_x` and so on."
        )
    return {split: part for split, part in parts.items() if part}


def _inputs_and_labels(arrays: Mapping[str, NDArray[Any]], label_name: str) -> Arrays | None:
    if list(arrays) == ["arr_0", "arr_1"]:  # These are the names that `np.savez(file, x, y)` gives.
        return arrays["arr_0"], arrays["arr_1"]
    label = next((name for name in (fold(label_name), *_LABEL_ARRAYS) if name in arrays), None)
    others = [name for name in arrays if name != label]
    inputs = others if len(others) == 1 else [name for name in others if name in _INPUT_ARRAYS]
    return (arrays[inputs[0]], arrays[label] if label else None) if len(inputs) == 1 else None


def _joined(origin: str, parts: Mapping[Split, Arrays]) -> Arrays:
    if len(parts) == 1:
        return parts["train"]
    inputs, labels = zip(*parts.values(), strict=True)
    with readable_as(origin, "splits of one data set"):
        return np.concatenate(inputs), None if any(part is None for part in labels) else np.concatenate(
            labels
        )
