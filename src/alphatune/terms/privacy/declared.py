"""The schema of a private market. It follows from the terms alone, so agreeing it releases nothing."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from alphatune.schema import Feature, Profile, Schema, fold, natural
from alphatune.terms.task import TaskTerms
from alphatune.terms.text import text_feature

SPAN = 4.0
"""A declared range is scaled to run from -2 to 2."""
_PIXEL_MEAN, _PIXEL_SCALE = 0.5, 0.25


def declared_schema(task: TaskTerms, profile: Profile) -> Schema:
    """The schema for a private member's profile, which holds only declarations and the shape of tensors."""
    if task.pinned_schema:
        return task.pinned_schema
    if task.facts.has_classes:
        classes = tuple(sorted(task.classes or (), key=natural))
        targets: dict[str, Any] = {"classes": classes, "class_counts": (0,) * len(classes)}
        targets["positive_class"] = next((c for c in classes if fold(c) == fold(task.positive or "")), None)
    else:
        mean, scale = _scaling(*declared_ranges(task)[fold(task.label_columns[0])])
        targets = {"target_mean": mean, "target_scale": scale}
    inputs = PRIVATE_FORMS[profile.form](task, profile)
    return Schema(kind=task.kind, label=task.label_columns[0], columns=task.columns, **inputs, **targets)


def declared_ranges(task: TaskTerms) -> dict[str, tuple[float, float]]:
    return {fold(name): bounds for name, bounds in task.ranges.items()}


def _scaling(low: float, high: float) -> tuple[float, float]:
    return (low + high) / 2, (high - low) / SPAN


def _table(task: TaskTerms, profile: Profile) -> dict[str, Any]:
    """Every number has a flag for a missing cell, since whether any is missing would give a row away."""
    ranges, features = declared_ranges(task), []
    knots = tuple(np.linspace(-SPAN / 2, SPAN / 2, task.ramps + 1).tolist()) if task.ramps else ()
    alone = all(view.kind == "free_text" for view in profile.columns.values())
    for name in sorted(profile.columns, key=natural):
        if name in ranges:
            mean, scale = _scaling(*ranges[name])
            features.append(
                Feature(name=name, kind="number", mean=mean, scale=scale, flag_missing=True, knots=knots)
            )
        elif profile.columns[name].kind == "free_text":
            features.append(text_feature(name, task, profile.encoder, len(task.classes or ()), alone))
        else:
            features.append(Feature(name=name, kind="category", categories=profile.columns[name].categories))
    width = sum(feature.width for feature in features)
    return {"features": tuple(features), "input_shape": (width,), "encoder": profile.encoder}


def _images(task: TaskTerms, profile: Profile) -> dict[str, Any]:
    return {
        "is_image": True,
        "input_shape": (3, task.image_size, task.image_size),
        "channel_means": (_PIXEL_MEAN,) * 3,
        "channel_scales": (_PIXEL_SCALE,) * 3,
    }


def _tensors(task: TaskTerms, profile: Profile) -> dict[str, Any]:
    assert profile.tensors
    return {"input_shape": profile.tensors.shape, "input_dtype": profile.tensors.dtype}


PRIVATE_FORMS: Mapping[str, Callable[[TaskTerms, Profile], dict[str, Any]]] = {
    "table": _table,
    "images": _images,
    "tensors": _tensors,
}
"""The input forms whose rows are each prepared without a look at any other."""
