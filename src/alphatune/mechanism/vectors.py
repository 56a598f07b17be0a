"""Arithmetic on vectors: weights that sum to one, and products that every machine rounds alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


_BITS, _BLOCK, _LEAST_POWER = 20, 2**12, -1022


def normalise_logs(logs: Vector) -> tuple[float, ...]:
    """The logarithms of weights in the same proportions that sum to one."""
    shifted = logs - logs.max()
    return tuple((shifted - np.log(np.exp(shifted).sum())).tolist())


def inner_products(rows: Sequence[Vector], columns: Sequence[Vector]) -> Vector:
    """⟨rows[c], columns[i]⟩ as `[c, i]`, to about six digits of the product of their lengths.

    A matrix product in BLAS is many times faster than a loop, but its rounding depends on the processor, and
    an audit must reproduce a result elsewhere. So each block of each vector is first rounded to whole numbers
    of 20 bits. No sum of 2¹² products of those needs more than a double's 53 bits, so BLAS rounds nothing.
    """
    products = np.zeros((len(rows), len(columns)))
    for start in range(0, len(rows[0]), _BLOCK):
        (left, up), (right, across) = (_whole_numbers(side, start) for side in (rows, columns))
        products += np.ldexp(left @ right.T, up + across.T)
    return products


def whole_product(matrix: NDArray[Any], vector: Sequence[int]) -> NDArray[Any]:
    """`matrix @ vector` exactly, for Python's integers of any size that are not negative.

    It is long multiplication in BLAS, with digits of 24 bits in the matrix and of 16 bits in the vector.
    Again nothing is rounded, as long as the vector has at most 2¹³ entries.
    """
    size = 2 * (max(vector).bit_length() // 16 + 1)
    packed = b"".join(number.to_bytes(size, "little") for number in vector)
    digits = np.frombuffer(packed, "<u2").reshape(len(vector), -1).astype(np.float64)
    product = np.zeros(len(matrix), object)
    for shift in range(0, matrix.max().bit_length(), 24):
        sums = ((matrix >> shift & 0xFFFFFF).astype(np.float64) @ digits).astype("<u8")
        for j in range(4):  # Every fourth sum is 64 bits further on, so those are the words of one number.
            numbers = [int.from_bytes(row.tobytes(), "little") for row in sums[:, j::4]]
            product += np.array(numbers, object) << shift + 16 * j
    return product


def _whole_numbers(vectors: Sequence[Vector], start: int) -> tuple[Vector, NDArray[np.intc]]:
    """A block of each vector as whole numbers, and the power of two that scales them back."""
    block = np.stack([vector[start : start + _BLOCK] for vector in vectors], dtype=np.float64)
    largest = np.maximum(block.max(axis=1, keepdims=True), -block.min(axis=1, keepdims=True))
    power = np.maximum(np.frexp(largest)[1] - _BITS, _LEAST_POWER)
    block *= np.ldexp(1.0, -power)
    return np.rint(block, out=block), power
