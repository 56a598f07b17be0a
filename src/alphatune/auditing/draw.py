"""Drawing a member's tasks, and the chance that the draw misses a cheat.

The draw is stratified, so that a cheat in all tasks of one kind is caught for certain. Within a stratum it
takes the indices with the lowest SHA-256 of this JSON array, written without spaces or ASCII escapes:

    ["alphatune-draw-1", challenge, ledger hash, member, stratum's number, index]
"""

import heapq
import json
import math
from collections.abc import Sequence
from fractions import Fraction

from alphatune.records.files import sha256


def allot(sizes: Sequence[int], tasks: int) -> list[int]:
    """How many tasks each stratum gets. The next always goes to the one with the least share drawn."""
    counts = [0] * len(sizes)
    for _ in range(min(tasks, sum(sizes))):
        counts[min(range(len(sizes)), key=lambda i: (counts[i] / sizes[i], -sizes[i]))] += 1
    return counts


def draw(challenge: str, ledger_hash: str, member: str, sizes: Sequence[int], tasks: int) -> list[list[int]]:
    """The indices that are drawn in each stratum."""

    def rank(stratum: int, index: int) -> str:
        fields = ["alphatune-draw-1", challenge, ledger_hash, member, stratum, index]
        return sha256(json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode())

    return [
        sorted(index for _, index in heapq.nsmallest(count, ((rank(i, p), p) for p in range(sizes[i]))))
        for i, count in enumerate(allot(sizes, tasks))
    ]


def escape(sizes: Sequence[int], drawn: Sequence[int], share: float) -> float:
    """The chance that the draw misses a cheat in `share` of the tasks, who picks the safest ones.

    With n of N tasks drawn in a stratum, a cheat's task number j from 0 there is missed with chance
    (N − n − j) / (N − j), given that its others were. That falls with j, so the cheat takes the
    largest factors.
    """
    count = math.ceil(Fraction(str(share)) * sum(sizes))
    factors = (
        max(size - n - j, 0) / (size - j) for size, n in zip(sizes, drawn, strict=True) for j in range(size)
    )
    return math.prod(heapq.nlargest(count, factors))
