"""Counting a member's repeated rows as the model sees them, so that a new record number does not hide one."""

import hashlib

from alphatune.member.learner import Learner
from alphatune.member.learning.runtime import seeded

_AT_ONCE = 512


def repetition(learner: Learner) -> float:
    """Its rows over its distinct rows, in the source that its training rows come from.

    Validation and test rows that were set aside from that source count too, or copies would hide among them.
    """
    data, seen, count = learner.data, set(), 0
    for split, places in data.splits.items():
        if places[0] > data.splits["train"][-1]:
            continue
        rows = data.rows(learner.schema, split, learner.network.device)
        count += len(rows)
        with seeded(0):
            for part in (slice(start, start + _AT_ONCE) for start in range(0, len(rows), _AT_ONCE)):
                targets, _ = learner.loss.take_apart(rows.targets[part])
                pairs = zip(rows.take(part).cpu().numpy(), targets.cpu().numpy(), strict=True)
                seen |= {hashlib.sha256(x.tobytes() + y.tobytes()).digest() for x, y in pairs}
    return count / len(seen)
