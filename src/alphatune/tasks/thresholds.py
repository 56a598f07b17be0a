"""Choosing, on a member's validation rows, the probability from which its own model flags a row.

A well calibrated model seldom puts a rare event above a half, and so would flag almost nothing.
"""

import numpy as np

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.schema.agreed import RARE
from alphatune.schema.thresholds import Aim, Curve, Decision, Point
from alphatune.tasks import KINDS
from alphatune.tasks.binary import sigmoid
from alphatune.tasks.classification.scores import probabilities_of
from alphatune.tasks.measurement import Predictions

_MOST_POINTS = 200
_CALIBRATION_STEPS = 30


def applies_to(schema: Schema) -> bool:
    return KINDS[schema.kind].has_thresholds and (schema.positive is not None or bool(schema.labels))


def decide(validation: Predictions, schema: Schema, aim: Aim) -> Decision | None:
    """Without an aim, what is rare gets the best expected F1, and all else keeps the threshold of a half."""
    if not applies_to(schema) or not np.isfinite(validation.outputs).all():
        return None
    if schema.positive is None:
        probabilities, truths = sigmoid(validation.outputs).T, validation.targets.T
        are_rare = [label.mean < RARE for label in schema.labels]
    else:
        probabilities = probabilities_of(validation.outputs).T[[schema.positive]]
        truths = (validation.targets == schema.positive)[None].astype(float)
        # A private market counts no classes, so there the member goes by its own rows.
        are_rare = [schema.has_rare_class if any(schema.class_counts) else bool(truths.mean() < RARE)]
    weights = np.ones(len(validation.targets)) if validation.weights is None else validation.weights
    labels = [(*label, weights) for label in zip(probabilities, truths, strict=True)]
    curves = tuple(curve(*label) for label in labels)
    if aim.is_set:
        thresholds = [aim.point_on(points).threshold for points in curves]
    else:
        thresholds = [
            best_f1(*label) if is_rare else 0.5 for label, is_rare in zip(labels, are_rare, strict=True)
        ]
    return Decision(thresholds=tuple(thresholds), curves=curves, aim=aim)


def best_f1(probabilities: Vector, truths: Vector, weights: Vector) -> float:
    """The threshold with the best expected F1, once the model's odds are scaled to the rows' own base rate.

    The F1 that the rows really give is jagged when few are positive, and its peak is mostly luck.
    """
    known = weights * ~np.isnan(truths)
    found, odds = np.nansum(known * truths), probabilities / np.maximum(1 - probabilities, 1e-12) + 1e-12
    if 0 < found < known.sum():
        for _ in range(_CALIBRATION_STEPS):
            odds = odds * found / (known * odds / (1 + odds)).sum()
    return Aim().point_on(curve(probabilities, odds / (1 + odds), weights)).threshold


def curve(probabilities: Vector, truths: Vector, weights: Vector) -> Curve:
    """The precision-recall curve, less each point that another beats on both. A truth of NaN is not known.

    Where no row is positive, the model's own probabilities stand in for the truths.
    """
    counted = weights * ~np.isnan(truths)
    if not np.nansum(counted * truths):
        truths, counted = probabilities.clip(min=1e-12), weights
    negated, place = np.unique(-probabilities[counted > 0], return_inverse=True)
    hits, flagged = (np.bincount(place, each[counted > 0]).cumsum() for each in (counted * truths, counted))
    recalls, precisions = hits / hits[-1], np.minimum(hits / flagged, 1)
    # Halfway between two rows' probabilities, a threshold gives neither away and is safe from rounding.
    thresholds = -(negated + np.append(negated[1:], 0)) / 2
    best_later = np.append(np.maximum.accumulate(precisions[::-1])[::-1][1:], 0)
    kept = np.flatnonzero(precisions > best_later)
    kept = kept[np.unique(recalls[kept], return_index=True)[1]]
    kept = kept[np.unique(np.linspace(0, len(kept) - 1, _MOST_POINTS).round().astype(int))]
    return tuple(Point(threshold=thresholds[i], recall=recalls[i], precision=precisions[i]) for i in kept)
