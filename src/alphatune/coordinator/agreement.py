"""One schema for all members, agreed from their profiles or pinned, and the overview that `check` prints."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from alphatune.inputs import FORMS
from alphatune.inputs.table.features import check_named_columns, column_names
from alphatune.problems import Problems
from alphatune.schema import MAX_PREPARED_BYTES, SMALL_VALIDATION, Feature, Profile, Schema, fold
from alphatune.tasks import KINDS
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles, pooled
from alphatune.wording import by_member, listed, quoted

_AFRESH = "remove `task.start_from` to start afresh"
_MOVED = 3.0
"""A column is reported once its mean has moved by so many of its earlier deviations."""
_START_REMEDY = (
    "`task.start_from` pins the earlier model's columns and classes. Mend the data, put a new label into "
    f"an earlier class with `task.classes`, or {_AFRESH}."
)


@dataclass(frozen=True)
class Agreement:
    schema: Schema
    warnings: tuple[str, ...]


def agree(profiles: Profiles, task: TaskTerms) -> Agreement:
    """The schema, or an `InputError` with every real difference between the members."""
    profiles = dict(sorted(profiles.items()))
    problems = Problems()
    check_named_columns(profiles, task, problems)
    if task.id and not any(fold(task.id) in profile.ignored for profile in profiles.values()):
        problems.add(f"task.id: no member has a column {quoted(task.id)}. Correct it or remove it.")
    kind = task.kind_for(any(profile.target_array for profile in profiles.values()))
    if schema := task.pinned_schema:
        _check_pinned(profiles, kind, schema, bool(task.start), problems)
        for warning in start_warnings(profiles, task, schema) if task.start else ():
            problems.warn(warning)
        schema = schema.model_copy(update=KINDS[kind].renewed(profiles, schema))
    else:
        fields = _inputs(profiles, task, problems) | KINDS[kind].agreement.agree(profiles, task, problems)
        problems.refuse()
        schema = Schema(kind=kind, label=task.label_columns[0], columns=task.columns, **fields)
    if identifier := task.id or schema.id or _identifier(profiles):
        schema = schema.model_copy(update={"id": identifier})
    _check_sizes(profiles, schema, problems)
    problems.refuse()
    return Agreement(schema, (*problems.warnings, *_cautions(profiles)))


def _identifier(profiles: Profiles) -> str | None:
    """The column that every member takes for an identifier, if there is just one."""
    held = [{n for n, view in p.columns.items() if view.kind == "identifier"} for p in profiles.values()]
    shared = set.intersection(*held)
    return shared.pop() if len(shared) == 1 else None


def _inputs(profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
    forms = {member: profile.form for member, profile in profiles.items()}
    form, *others = set(forms.values())
    if others:
        problems.add(f"The data is {by_member(forms)}. All members must bring the same form.")
        return {}
    return FORMS[form].agreement.agree(profiles, task, problems)


def _check_pinned(profiles: Profiles, kind: str, schema: Schema, is_start: bool, problems: Problems) -> None:
    key = "task.start_from" if is_start else "task.schema"
    remedy = _START_REMEDY if is_start else "Mend the data, or remove `task.schema` to agree a new one."
    if schema.kind != kind:
        problems.add(f"{key}: it is for {schema.kind}, but `task.kind` is {kind}. Change one of them.")
        return
    for member, profile in profiles.items():
        for mismatch in _mismatches(profile, schema):
            problems.add(f"member {member}: {mismatch}. {remedy}")


def _mismatches(profile: Profile, schema: Schema) -> Iterator[str]:
    yield from KINDS[schema.kind].agreement.mismatches(profile, schema)
    if profile.form == schema.form:
        yield from FORMS[schema.form].agreement.mismatches(profile, schema)
    else:
        yield f"its data is {profile.form}, and the pinned schema is for {schema.form}"


def start_warnings(profiles: Profiles, task: TaskTerms, schema: Schema) -> Iterator[str]:
    """Where the members' data or the keys have moved away from the schema of an earlier model."""
    known = {feature.name for feature in schema.features}
    if new := [name for name in column_names(profiles) if name not in known]:
        yield (
            f"The earlier model has no input for {listed(map(quoted, new))}, so it is left out. Add it to "
            f"`task.ignore` to confirm, or {_AFRESH}."
        )
    for feature in schema.features:
        yield from _changes(profiles, feature)
    flagged = None if schema.positive is None else fold(schema.classes[schema.positive])
    differs = {
        "positive": task.positive and fold(task.positive) != flagged,
        "horizons": task.horizons and set(task.horizons) != set(schema.horizons),
        "image_size": task.image_size and task.image_size != max(schema.input_shape),
        "image_bits": task.image_bits and set(task.image_bits) != set(schema.image_bits.floats),
    }
    for key in (key for key in differs if differs[key]):
        yield f"`task.{key}` has no effect, as the earlier model's is kept. Remove it, or {_AFRESH}."


def _changes(profiles: Profiles, feature: Feature) -> Iterator[str]:
    views = [
        profile.columns[feature.name] for profile in profiles.values() if feature.name in profile.columns
    ]
    column = f"Column {quoted(feature.name)}"
    if unseen := sorted({value for view in views for value in view.categories} - set(feature.categories)):
        yield (
            f"{column} has new values, which the earlier model has no inputs for and treats as rare ones: "
            f"{listed(map(quoted, unseen))}. If they matter, {_AFRESH}."
        )
    moments = [view.moments for view in views if view.moments]
    if (
        moments
        and feature.kind == "number"
        and abs(pooled(moments)[0] - feature.mean) > _MOVED * feature.scale
    ):
        yield (
            f"{column} averages {pooled(moments)[0]:.3g}, and averaged {feature.mean:.3g} for the earlier "
            "model. Check that the unit is the same."
        )


def _check_sizes(profiles: Profiles, schema: Schema, problems: Problems) -> None:
    sparse = 0 if schema.encoder else sum(feature.size for feature in schema.text_features)
    sparse += sum(feature.buckets for feature in schema.features)
    bytes_per_row = (math.prod(schema.input_shape) - sparse) * FORMS[schema.form].bytes_per_input
    for name, profile in profiles.items():
        size = sum(dict(profile.rows).values()) * bytes_per_row
        if size > MAX_PREPARED_BYTES:
            problems.add(
                f"member {name}: its prepared rows would take {size / 2**30:,.0f} GiB, past the limit of "
                f"{MAX_PREPARED_BYTES // 2**30}. Use fewer columns, fewer `task.ramps`, a smaller "
                "`task.image_size`, or a torch data set."
            )


def _cautions(profiles: Profiles) -> list[str]:
    counts = {name: profile.rows.validation for name, profile in profiles.items()}
    small = [f"{name} ({rows})" for name, rows in counts.items() if rows < SMALL_VALIDATION]
    caution = (
        f"Validation rows are few at {listed(small)}. With under "
        f"{SMALL_VALIDATION}, the benefit that a member measures is too noisy to support a payment."
    )
    return [caution] if small else []


@dataclass(frozen=True)
class Overview:
    members: list[str]
    rows: Comparison
    targets: list[Comparison]
    inputs: list[Comparison]

    @property
    def header(self) -> list[str]:
        """The titles of a comparison's cells."""
        return ["", "agreed", *self.members]

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """The whole overview as a header and rows of text."""
        return self.header, [row.cells for row in (self.rows, *self.targets, *self.inputs)]


def describe(profiles: Profiles, schema: Schema) -> Overview:
    return Overview(
        members=sorted(profiles),
        rows=Comparison.of("rows", "train/validation/test", profiles, _counts),
        targets=KINDS[schema.kind].agreement.compare(profiles, schema),
        inputs=FORMS[schema.form].agreement.compare(profiles, schema),
    )


def _counts(profile: Profile) -> str:
    return f"{profile.rows.train:,}/{profile.rows.validation:,}/{profile.rows.test:,}"
