"""What a private market must declare or change, and the schema that follows from its terms alone.

Each table here lists what has been made private. A new kind, form, method or key is refused until listed.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from typing import Any

import numpy as np

from alphatune.inputs.images.depths import declared_bits
from alphatune.inputs.table.features import text_feature
from alphatune.schema import MAX_CATEGORIES, Feature, Profile, Schema, fold, natural
from alphatune.schema.notation import Notation
from alphatune.tasks import KINDS
from alphatune.terms.keys import Terms
from alphatune.terms.member_config import MemberConfig
from alphatune.terms.task import TaskTerms

_KINDS = ("classification", "regression")
_APPRAISALS = ("in-run",)
_TUNINGS = ("steer",)
_FREE_KEYS = {
    "task": "label kind model model_options hidden loss columns ignore categorical classes group image_size "
    "id image_bits ramps ranges categories positive text encoder buckets pinned_schema start time "
    "held_out_from keep distribution",
    "training": "optimizer lr lr_decay schedule momentum weight_decay proximal clip epochs steps batch_size "
    "class_weights server server_lr server_momentum server_beta2 server_epsilon threads",
    "appraisal": "metric direction method probes permutations curvature rounds folds sample lr_factor",
}
"""The keys that may be set. Any other in these tables must keep the value that turns it off."""
_REASONS = {
    "task.scaling": "robust scaling lets one row move the others, and `task.ranges` sets the scale instead",
    "task.missing_labels": "the number of rows would show how many have a label; delete the others first",
    "task.weight": "weights are scaled by their mean over the rows",
    "task.exposure": "rows weigh as much as their exposure, scaled by its mean over the rows",
    "training.early_stopping": "it needs the members' scores, which stay at home",
}

SPAN = 4.0
"""A declared range is scaled to run from -2 to 2."""
_YEAR_FIRST = re.compile(r"\s*(\d{4})([-/]|\.(?=\d+\.))(\d\d?)(?:\2(\d\d?))?(?!\d)")
_PIXEL_MEAN, _PIXEL_SCALE = 0.5, 0.25


def problems(terms: Terms) -> Iterator[str]:
    """What is wrong with a private market's terms. A member adds what its data shows, for one list."""
    yield from _methods(terms)
    yield from _other_keys(terms)
    yield from _labels(terms.task)
    yield from _columns(terms.task)
    yield from _periods(terms.task)


def limit_problems(task: TaskTerms) -> Iterator[str]:
    """The declarations that are past a limit, which are refused before any data is read."""
    for name, values in task.categories.items():
        if len(values) > MAX_CATEGORIES:
            yield f'task.categories: "{name}" has more than {MAX_CATEGORIES:,} values; list the common ones'


def budget_problems(terms: Terms, configs: Mapping[str, MemberConfig | None]) -> Iterator[str]:
    """A member's own budget can only be stricter than the market's, and some keys need a budget."""
    if terms.task.held_out_from and not terms.privacy:
        yield "task.held_out_from: needs a private market, as others hold out the latest rows; remove it"
    for name, config in configs.items():
        for key in ("epsilon", "delta"):
            own, common = getattr(config, key, None), getattr(terms.privacy, key, None)
            if own and not common:
                yield f"members.{name}.{key}: needs a private market; add [privacy] with its epsilon"
            elif own and common and own > common:
                yield f"members.{name}.{key}: {own:g} is looser than privacy.{key} = {common:g}; lower it"


def _methods(terms: Terms) -> Iterator[str]:
    chosen = {
        "task.kind": (terms.task.kind, _KINDS),
        "appraisal.method": (terms.appraisal.method, _APPRAISALS),
        "tuning.method": (terms.tuning.method, _TUNINGS),
        "tuning.metric": (terms.tuning.metric, ("loss",)),
    }
    for key, (value, private) in chosen.items():
        if value not in private:
            allowed = " or ".join(f'"{name}"' for name in private)
            yield f'{key}: "{value}" has no private form; set it to {allowed}, or remove [privacy]'
    for key in terms.training.searched:
        yield f"training.{key}: FedEx needs scores, which [privacy] keeps at home; give one value"
    if isinstance(terms.training.class_weights, str):
        yield (
            "training.class_weights: balancing counts the rows of each class, which [privacy] forbids; "
            "state the weights, such as { yes = 3 }"
        )


def _other_keys(terms: Terms) -> Iterator[str]:
    for table, free in _FREE_KEYS.items():
        keys = getattr(terms, table)
        for name, field in type(keys).model_fields.items():
            if name not in free.split() and getattr(keys, name) != field.get_default(
                call_default_factory=True
            ):
                reason = _REASONS.get(f"{table}.{name}", "it has no private form")
                yield f"{table}.{name}: {reason}; remove this key, or [privacy]"


def _labels(task: TaskTerms) -> Iterator[str]:
    if len(task.label_columns) > 1:
        yield "task.label: several labels have no private form; give one, or remove [privacy]"
    if task.has_log_link:
        yield (
            "task.distribution: a count or an amount is scaled by its mean, which [privacy] keeps at home; "
            'use "normal", with a range from 0 and any exposure as an input, or remove [privacy]'
        )
    if task.kind not in _KINDS or task.pinned_schema:
        return
    if KINDS[task.kind].has_classes and len(task.classes or ()) < 2:
        yield (
            "task.classes: a private market declares two classes or more, since a rare one would give a row "
            'away; write them as classes = { no = "no", yes = "yes" }'
        )
    if task.positive and (
        len(task.classes or ()) != 2 or fold(task.positive) not in map(fold, task.classes or ())
    ):
        yield "task.positive: it must name one of two classes in task.classes"
    if not KINDS[task.kind].has_classes and fold(task.label_columns[0]) not in map(fold, task.ranges):
        yield (
            f'task.ranges: a private market declares the range of its label; add "{task.label}" = [LOW, HIGH]'
        )


def _columns(task: TaskTerms) -> Iterator[str]:
    declared = [*map(fold, task.ranges), *map(fold, task.categories)]
    for name in sorted({name for name in declared if declared.count(name) > 1}):
        yield f'task.ranges and task.categories: the column "{name}" is declared twice; keep one'
    for name in task.categorical:
        if fold(name) in map(fold, task.ranges):
            yield f'task.categorical: "{name}" has a range; list its values in task.categories instead'
    for feature in task.pinned_schema.features if task.pinned_schema else ():
        if feature.kind not in ("number", "category", "free_text"):
            yield (
                f'task.schema: "{feature.name}" is a {feature.kind}, which has no private form, as one row '
                "can decide how the others are read; give it as a number"
            )


def _periods(task: TaskTerms) -> Iterator[str]:
    example = 'such as ["2024-01-01", "2024-07-01"] or [2023, 2024]'
    if task.held_out_from and not task.time:
        yield "task.held_out_from: needs task.time, the column that dates the rows"
    elif task.time and not task.held_out_from:
        yield (
            "task.held_out_from: a private market declares when its validation rows and its test rows begin, "
            f"{example}"
        )
    elif task.time and not (len(starts := held_out_starts(task)) == 2 and starts[0] < starts[1]):
        yield f"task.held_out_from: give two dates or two numbers, the earlier first, {example}"


def held_out_starts(task: TaskTerms) -> list[float]:
    """The times at which the held-out periods begin. There are none unless all are dates or all numbers."""
    days = [day for written in task.held_out_from if (day := day_of(written)) is not None]
    try:
        return days if len(days) == len(task.held_out_from) else [*map(float, task.held_out_from)]
    except ValueError:
        return []


def day_of(written: str) -> float | None:
    """The number of the calendar day of a date that begins with its year, or None for any other text."""
    if not (found := _YEAR_FIRST.match(written)):
        return None
    try:
        return date(int(found[1]), int(found[3]), int(found[4] or 1)).toordinal()
    except ValueError:
        return None


def declared_schema(task: TaskTerms, profile: Profile) -> Schema:
    """The schema for a private member's profile, which holds only declarations and the shape of tensors."""
    if task.pinned_schema:
        return task.pinned_schema.model_copy(update={"id": task.id or task.pinned_schema.id})
    if KINDS[task.kind].has_classes:
        classes = tuple(sorted(task.classes or (), key=natural))
        targets: dict[str, Any] = {"classes": classes, "class_counts": (0,) * len(classes)}
        targets["positive_class"] = next((c for c in classes if fold(c) == fold(task.positive or "")), None)
    else:
        low, high = declared_ranges(task)[fold(task.label_columns[0])]
        mean, scale = _scaling(low, high)
        targets = {"target_mean": mean, "target_scale": scale, "never_negative": low >= 0}
    inputs = PRIVATE_FORMS[profile.form](task, profile)
    return Schema(
        kind=task.kind, label=task.label_columns[0], columns=task.columns, id=task.id, **inputs, **targets
    )


def declared_ranges(task: TaskTerms) -> dict[str, tuple[float, float]]:
    return {fold(name): bounds for name, bounds in task.ranges.items()}


def _scaling(low: float, high: float) -> tuple[float, float]:
    return (low + high) / 2, (high - low) / SPAN


def _declared_table(task: TaskTerms, profile: Profile) -> dict[str, Any]:
    """Every number has a flag for a missing cell, since whether any is missing would give a row away."""
    ranges, features = declared_ranges(task), []
    knots = tuple(np.linspace(-SPAN / 2, SPAN / 2, task.ramps + 1).tolist()) if task.ramps else ()
    alone = all(view.kind == "free_text" for view in profile.columns.values())
    for name in sorted(profile.columns, key=natural):
        if name in ranges:
            (low, high), (mean, scale) = ranges[name], _scaling(*ranges[name])
            features.append(
                Feature(
                    name=name,
                    kind="number",
                    mean=mean,
                    scale=scale,
                    flag_missing=True,
                    knots=knots,
                    notation=Notation(),
                    codes_beyond=(low - (high - low), high + (high - low)),
                )
            )
        elif profile.columns[name].kind == "free_text":
            features.append(text_feature(name, task, profile.encoder, len(task.classes or ()), alone))
        else:
            features.append(
                Feature(
                    name=name,
                    kind="category",
                    categories=profile.columns[name].categories,
                    notation=Notation(),
                )
            )
    width = sum(feature.width for feature in features)
    return {"features": tuple(features), "input_shape": (width,), "encoder": profile.encoder}


def _declared_images(task: TaskTerms, profile: Profile) -> dict[str, Any]:
    return {
        "is_image": True,
        "input_shape": (3, task.image_size, task.image_size),
        "channel_means": (_PIXEL_MEAN,) * 3,
        "channel_scales": (_PIXEL_SCALE,) * 3,
        "image_bits": declared_bits(task),
    }


def _declared_tensors(task: TaskTerms, profile: Profile) -> dict[str, Any]:
    assert profile.tensors
    return {"input_shape": profile.tensors.shape, "input_dtype": profile.tensors.dtype}


PRIVATE_FORMS: Mapping[str, Callable[[TaskTerms, Profile], dict[str, Any]]] = {
    "table": _declared_table,
    "images": _declared_images,
    "tensors": _declared_tensors,
}
"""The input forms whose rows are each prepared without a look at any other."""
