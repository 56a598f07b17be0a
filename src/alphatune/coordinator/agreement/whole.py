"""The agreement as a whole: the inputs and the targets together, or a schema that the market file pins."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from alphatune.coordinator.agreement import continuing
from alphatune.coordinator.agreement.base import Profiles
from alphatune.coordinator.agreement.forms import FORMS
from alphatune.coordinator.agreement.forms.features import check_named_columns
from alphatune.coordinator.agreement.kinds import KINDS
from alphatune.problems import Problems, by_member, listed
from alphatune.schema import MAX_PREPARED_BYTES, SMALL_VALIDATION, Profile, Schema
from alphatune.terms import TaskTerms


@dataclass(frozen=True)
class Agreement:
    schema: Schema
    warnings: tuple[str, ...]


def agree(profiles: Profiles, task: TaskTerms) -> Agreement:
    """The schema, or an `InputError` with every real difference between the members."""
    profiles = dict(sorted(profiles.items()))
    problems = Problems()
    check_named_columns(profiles, task, problems)
    kind = task.kind_for(any(profile.target_array for profile in profiles.values()))
    if schema := task.pinned_schema:
        _check_pinned(profiles, kind, schema, bool(task.start), problems)
        for warning in continuing.warnings(profiles, task, schema) if task.start else ():
            problems.warn(warning)
    else:
        fields = _inputs(profiles, task, problems) | KINDS[kind].agree(profiles, task, problems)
        problems.refuse()
        schema = Schema(kind=kind, label=task.label_columns[0], columns=task.columns, **fields)
    _check_sizes(profiles, schema, problems)
    problems.refuse()
    return Agreement(schema, (*problems.warnings, *_cautions(profiles)))


def _inputs(profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
    forms = {member: profile.form for member, profile in profiles.items()}
    form, *others = set(forms.values())
    if others:
        problems.add(f"The data is {by_member(forms)}. All members must bring the same form.")
        return {}
    return FORMS[form].agree(profiles, task, problems)


def _check_pinned(profiles: Profiles, kind: str, schema: Schema, is_start: bool, problems: Problems) -> None:
    key = "task.start_from" if is_start else "task.schema"
    remedy = continuing.REMEDY if is_start else "Mend the data, or remove `task.schema` to agree a new one."
    if schema.kind != kind:
        problems.add(f"{key}: it is for {schema.kind}, but `task.kind` is {kind}. Change one of them.")
        return
    for member, profile in profiles.items():
        for mismatch in _mismatches(profile, schema):
            problems.add(f"member {member}: {mismatch}. {remedy}")


def _mismatches(profile: Profile, schema: Schema) -> Iterator[str]:
    yield from KINDS[schema.kind].mismatches(profile, schema)
    if profile.form == schema.form:
        yield from FORMS[schema.form].mismatches(profile, schema)
    else:
        yield f"its data is {profile.form}, and the pinned schema is for {schema.form}"


def _check_sizes(profiles: Profiles, schema: Schema, problems: Problems) -> None:
    for name, profile in profiles.items():
        size = sum(dict(profile.rows).values()) * schema.bytes_per_row
        if size > MAX_PREPARED_BYTES:
            problems.add(
                f"member {name}: its prepared rows would take {size / 2**30:,.0f} GiB, past the limit of "
                f"{MAX_PREPARED_BYTES // 2**30}. Use fewer columns, fewer `task.ramps`, a smaller "
                "`task.image_size`, or a torch data set."
            )


def _cautions(profiles: Profiles) -> list[str]:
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
            f"Validation rows are few at {listed(small)}. With under "
            f"{SMALL_VALIDATION}, the benefit that a member measures is too noisy to support a payment."
        )
    return cautions
