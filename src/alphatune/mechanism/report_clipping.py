"""Bounds on a member's reports in tuning, so that inflating a report buys no control."""

import statistics

import numpy as np

from alphatune.mechanism.vectors import Vector

BOUND = 3


def bound_vectors(reports: Vector) -> Vector:
    """Centre each member's row, and shrink it until its range is at most three times the usual one."""
    centred: Vector = reports - reports.mean(axis=1, keepdims=True)
    return centred * _shrinkage(np.ptp(reports, axis=1))[:, None]


def bound_scalars(reports: Vector, centre: float) -> Vector:
    """A lone number has no range, so its distance from `centre` is bounded instead."""
    return centre + (reports - centre) * _shrinkage(np.abs(reports - centre))


def _shrinkage(sizes: Vector) -> Vector:
    """The usual size is the lower median. If that is zero it would silence everyone, so it is then
    taken among the members who said anything."""
    spoken = sizes[sizes > 0]
    if not spoken.size:
        return np.ones_like(sizes)
    limit = BOUND * float(statistics.median_low(sizes) or statistics.median_low(spoken))
    return limit / np.maximum(sizes, limit)
