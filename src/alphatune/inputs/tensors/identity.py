"""The parts by which tensors are told apart."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.identity import Part, digests_of, part_of_numbers
from alphatune.inputs.tensors.reading import Tensors
from alphatune.torch_runtime import seeded

_MOST_COLUMNS = 64
_AT_ONCE = 256


def parts(inputs: Tensors) -> list[Part]:
    """A short input counts as a row of a table, since those can be equal by chance."""
    if math.prod(inputs.parts[0].profile.shape) > _MOST_COLUMNS:
        return [Part(digests_of(row.tobytes() for batch in _batches(inputs) for row in batch))]
    columns = np.concatenate([batch.reshape(len(batch), -1) for batch in _batches(inputs)]).T
    return [part_of_numbers(str(index), column.astype(float)) for index, column in enumerate(columns)]


def _batches(inputs: Tensors) -> Iterator[NDArray[Any]]:
    for source, indices in zip(inputs.parts, np.split(inputs.places, inputs.starts[1:-1]), strict=True):
        # A data set may transform its inputs at random. With one seed for each row, copies come out alike.
        size = 1 if source.is_lazy else _AT_ONCE
        for start in range(0, len(indices), size):
            with seeded(0):
                batch = source.fetch(indices[start : start + size])
            yield batch
