"""The agreement as a whole: the form of the inputs, the target, and a pinned schema."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from alphatune.coordinator.agreement.classes import agree_classes
from alphatune.coordinator.agreement.features import agree_features, check_named_columns, column_names
from alphatune.coordinator.agreement.findings import Findings, by_member, some
from alphatune.coordinator.agreement.pinned import mismatches
from alphatune.coordinator.agreement.ramps import with_ramps
from alphatune.coordinator.agreement.scaling import differ_in_unit, pooled
from alphatune.errors import InputError
from alphatune.schema import COMMON, MAX_IMAGE_SIZE, MAX_PREPARED_BYTES, Profile, Schema
from alphatune.terms import TaskTerms

SMALL_VALIDATION = 30
DEFAULT_IMAGE_SIZE = 64


@dataclass(frozen=True)
class Agreement:
    schema: Schema
    warnings: tuple[str, ...]


def agree(profiles: Mapping[str, Profile], task: TaskTerms) -> Agreement:
    """The schema, or an `InputError` with every real difference between the members."""
    profiles = dict(sorted(profiles.items()))
    findings = Findings()
    check_named_columns(profiles, task, findings)
    if task.pinned_schema:
        findings.problems.extend(mismatches(profiles, task, task.pinned_schema))
    fields = (
        {} if task.pinned_schema else _inputs(profiles, task, findings) | _target(profiles, task, findings)
    )
    if findings.problems:
        raise InputError(*findings.problems)
    schema = task.pinned_schema or Schema(kind=task.kind, label=task.label, columns=task.columns, **fields)
    _check_memory(profiles, schema)
    return Agreement(schema, (*findings.warnings, *_cautions(profiles)))


def _inputs(profiles: Mapping[str, Profile], task: TaskTerms, findings: Findings) -> dict[str, Any]:
    forms = {member: profile.form for member, profile in profiles.items()}
    if len(set(forms.values())) > 1:
        findings.problems.append(f"The data is {by_member(forms)}. All members must bring the same form.")
        return {}
    if "images" in forms.values():
        return _images(profiles, task, findings)
    if "tensors" in forms.values():
        return _tensors(profiles, findings)
    features = with_ramps(agree_features(profiles, findings), profiles, task.ramps)
    return {"features": features, "input_shape": (sum(feature.width for feature in features),)}


def _images(profiles: Mapping[str, Profile], task: TaskTerms, findings: Findings) -> dict[str, Any]:
    views = [profile.images for profile in profiles.values() if profile.images]
    usual = [
        statistics.median_low(sides) for sides in zip(*((v.height, v.width) for v in views), strict=True)
    ]
    size = [task.image_size] * 2 if task.image_size else usual
    if not task.image_size and max(usual) > DEFAULT_IMAGE_SIZE:
        size = [max(1, side * DEFAULT_IMAGE_SIZE // max(usual)) for side in usual]
        findings.warnings.append(
            f"Images of about {usual[1]} by {usual[0]} pixels are reduced to {size[1]} by {size[0]}. "
            "Set `task.image_size` to keep more detail."
        )
    if max(size) > MAX_IMAGE_SIZE:
        findings.problems.append(f"task.image_size: {max(size):,} is past the limit of {MAX_IMAGE_SIZE:,}.")
    if others := column_names(profiles):
        findings.warnings.append(
            f"The model is given only the images, not {some(map(repr, others))}. "
            "Add those columns to `task.ignore` to confirm."
        )
    depth = 3 if any(view.colour for view in views) else 1
    scaling = [pooled(view.channels[channel] for view in views if view.channels) for channel in range(depth)]
    means, scales = zip(*scaling, strict=True)
    return {"is_image": True, "input_shape": (depth, *size), "channel_means": means, "channel_scales": scales}


def _tensors(profiles: Mapping[str, Profile], findings: Findings) -> dict[str, Any]:
    views = {member: profile.tensors for member, profile in profiles.items() if profile.tensors}
    listing = {member: f"{view.dtype} of shape {view.shape}" for member, view in views.items()}
    if len(set(listing.values())) > 1:
        findings.problems.append(f"The inputs are {by_member(listing)}. Make them alike.")
    first = views[min(views)]
    return {"input_shape": first.shape, "input_dtype": first.dtype}


def _target(profiles: Mapping[str, Profile], task: TaskTerms, findings: Findings) -> dict[str, Any]:
    if task.kind == "classification":
        classes = agree_classes(profiles, task, findings)
        return {"classes": tuple(classes), "class_counts": tuple(classes.values())}
    known = {member: profile.target for member, profile in profiles.items() if profile.target}
    if not any(part.variance for part in known.values()) and len({part.mean for part in known.values()}) < 2:
        findings.problems.append(
            f"task.label: {task.label!r} has no scale, as it varies in fewer than {COMMON} training rows "
            "of every member. Check the label, or add rows."
        )
    if differ_in_unit(known.values()):
        means = by_member({member: f"{part.mean:.3g}" for member, part in known.items()})
        findings.warnings.append(f"The label averages {means}. Check that the unit is the same.")
    mean, scale = pooled(known.values())
    return {"target_mean": mean, "target_scale": scale}


def _check_memory(profiles: Mapping[str, Profile], schema: Schema) -> None:
    sizes = {
        name: sum(dict(profile.rows).values()) * schema.bytes_per_row for name, profile in profiles.items()
    }
    problems = [
        f"member {name}: its prepared rows would take {size / 2**30:,.0f} GiB, past the limit of "
        f"{MAX_PREPARED_BYTES // 2**30}. Use fewer columns, a smaller `task.image_size`, or a torch data set."
        for name, size in sizes.items()
        if size > MAX_PREPARED_BYTES
    ]
    if problems:
        raise InputError(*problems)


def _cautions(profiles: Mapping[str, Profile]) -> list[str]:
    counts = {name: profile.rows.validation for name, profile in profiles.items()}
    small = [f"{name} ({rows})" for name, rows in counts.items() if rows < SMALL_VALIDATION]
    cautions = [
        f"member {name}: its file is not Unicode and was read as {profile.guessed_encoding}. "
        "Set the member's `encoding` to confirm or correct that."
        for name, profile in profiles.items()
        if profile.guessed_encoding
    ]
    if small:
        cautions.append(
            f"Validation rows are few at {some(small)}. With under "
            f"{SMALL_VALIDATION}, the benefit that a member measures is too noisy to support a payment."
        )
    return cautions
