"""The distribution of a label for which the terms name none, chosen from what the members disclose."""

from collections.abc import Sequence

from alphatune.schema import Distribution, LabelShape, Target
from alphatune.tasks.regression import titles

_LARGE = 30
"""Whole numbers are large when their mean, with each weighted by its own size, is beyond this."""
_SOME_ZEROS, _MOSTLY_ZEROS = 0.1, 0.5
_WIDE = 0.7
"""The deviation of a small count is at least this share of its mean. That of a rating is usually less."""


def usual_distribution(
    label: Target, held: Sequence[tuple[int, LabelShape]], has_exposure: bool
) -> Distribution:
    """Poisson for a count, and Tweedie for an amount that is mostly zero or has an exposure.

    `held` has each member's number of training rows, and the shape of its labels.
    """
    if not held or label.mean <= 0 or any(shape.has_negative for _, shape in held):
        return "normal"
    zeros = sum(rows * shape.zeros for rows, shape in held) / max(1, sum(rows for rows, _ in held))
    is_whole, size = all(shape.is_whole for _, shape in held), label.mean + label.scale**2 / label.mean
    if is_whole and _is_count(label, size, zeros, has_exposure):
        return "poisson"
    is_flag = is_whole and _is_zero_or_one(size)
    return "tweedie" if has_exposure or (zeros >= _MOSTLY_ZEROS and not is_flag) else "normal"


def _is_count(label: Target, size: float, zeros: float, has_exposure: bool) -> bool:
    if titles.names_count(label.name):
        return True
    if titles.names_amount(label.name):
        return False
    if size > _LARGE:
        return has_exposure and zeros < _MOSTLY_ZEROS
    is_skewed = zeros >= _SOME_ZEROS and label.scale >= _WIDE * label.mean and not _is_zero_or_one(size)
    return has_exposure or is_skewed or titles.names_events(label.name)


def _is_zero_or_one(size: float) -> bool:
    return size < 1 + 1e-9
