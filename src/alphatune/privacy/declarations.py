"""Reading a private member's data against what the terms declare, and the profile that says no more."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import canonical
from alphatune.errors import InputError
from alphatune.inputs.images.depths import undeclared_bits
from alphatune.inputs.reading import reader_for
from alphatune.market_file.privacy import PRIVATE_FORMS, SPAN, declared_ranges
from alphatune.problems import Problems
from alphatune.rows.batches import Rows
from alphatune.rows.member_data import MemberData, open_data
from alphatune.schema import ColumnProfile, ImageProfile, Profile, RowCounts, Schema, fold
from alphatune.terms import MemberConfig, TaskTerms, Terms
from alphatune.wording import counted, listed, quoted

_NOTICEABLE = 0.1
"""The owner is told when more than this share of a column's cells are in no declared category."""
_OFTEN_OUTSIDE = 0.02
"""The same for cells outside the declared range. A few always are, where a range holds most values."""
_LARGE_GROUP = 2
"""The owner is told when its groups have at least so many rows on average."""


def read(name: str, config: MemberConfig, terms: Terms, folder: Path, problems: Problems) -> MemberData:
    """The data as any member reads it. Its profile describes the rows, and must not leave."""
    task, pinned = terms.task, terms.task.pinned_schema
    classes = task.classes or ({name: (name,) for name in pinned.classes} if pinned else None)
    task = task.model_copy(update={"categorical": (*task.categorical, *task.categories), "classes": classes})
    opened = partial(open_data, name, task=task, seed=terms.seed, folder=folder, rows_apart=True)
    data = opened(config)
    problems.add(*_undeclared(name, data.profile, task))
    if config.decimal:
        return data
    # Labels and groups are cells in every form. The fingerprint may miss a group, so this reading is kept.
    with suppress(InputError):
        plain = opened(config.model_copy(update={"decimal": "."}))
        if plain.profile.fingerprint == data.profile.fingerprint:
            return plain
    problems.add(
        f"members.{name}.decimal: under [privacy] no row may decide how the others are read; set it "
        'to "," if that is the decimal mark'
    )
    return data


def declared_profile(found: Profile, task: TaskTerms) -> Profile:
    """Of what was `found`, the form, the shape of tensors and the encoder are kept. The caller adds more."""
    columns = {
        name: ColumnProfile(kind="number")
        for name in declared_ranges(task)
        if name != fold(task.label_columns[0])
    }
    for name, values in task.categories.items():
        columns[fold(name)] = ColumnProfile(
            kind="category", categories=tuple(dict.fromkeys(map(canonical, values)))
        )
    columns |= {fold(name): ColumnProfile(kind="free_text") for name in task.text}
    if schema := task.pinned_schema:
        columns = {f.name: ColumnProfile(kind=f.kind, categories=f.categories) for f in schema.features}
    side = task.image_size or 1
    return Profile(
        fingerprint="",
        rows=RowCounts(train=0, validation=0, test=0),
        columns=columns if reader_for(found.form).reads_cells else {},
        ignored=tuple(sorted(map(fold, task.ignore))),
        images=ImageProfile(height=side, width=side, colour=True) if found.images else None,
        tensors=found.tensors,
        encoder=found.encoder,
    )


def doubts(name: str, rows: Rows, schema: Schema, task: TaskTerms) -> Iterator[str]:
    """Warnings for the owner alone, of columns that fit their declarations badly."""
    has_cells = len(schema.features) > len(schema.text_features)
    inputs, start = rows.take(slice(None)) if has_cells else None, 0
    for feature in schema.features if has_cells else ():
        assert inputs is not None
        own, start = inputs[:, start : start + feature.width], start + feature.width
        about = f"member {name}: column {quoted(feature.name)}"
        if feature.categories and (count := int((own.sum(dim=1) == 0).sum())) > _NOTICEABLE * len(rows):
            yield f"{about} has no declared category in {counted(count, 'row')}, which count as missing."
        is_ranged = feature.name in declared_ranges(task) and not task.pinned_schema
        count = int((own[:, 0].abs() > 0.50001 * SPAN).sum()) if is_ranged else 0
        if count > _OFTEN_OUTSIDE * len(rows):
            yield (
                f"{about} is outside its range in {counted(count, 'row')}. Privacy holds all the same, but "
                "the model learns less from them."
            )


def large_groups(name: str, unit_of: NDArray[Any]) -> Iterator[str]:
    """A warning for the owner alone. The plan counts rows, since the number of groups is not public."""
    groups = len(np.unique(unit_of))
    if (size := len(unit_of) / groups) >= _LARGE_GROUP:
        yield (
            f"member {name}: its {len(unit_of):,} rows are in {counted(groups, 'group')}, and a group adds "
            f"no more to a sum than one row could. Its noise weighs up to {size:,.0f} times what the plan "
            "assumes, and its steps are as much shorter unless `privacy.clip` or `training.lr` is raised."
        )


def _undeclared(name: str, found: Profile, task: TaskTerms) -> Iterator[str]:
    declared, schema = declared_profile(found, task).columns, task.pinned_schema
    if found.target_array or found.targets:
        yield f"member {name}: only one class or number for each row has a private form; remove [privacy]"
    elif found.form not in PRIVATE_FORMS:
        yield f"member {name}: {found.form} have no private form; remove [privacy]"
    elif schema and schema.form != found.form:
        yield f"member {name}: its data is {found.form}, and task.schema is for {schema.form}"
    elif schema and not schema.has_encoder_of(found):
        needed = repr(schema.encoder.name) if schema.encoder else "none"
        yield f"member {name}: task.encoder must be the encoder of task.schema, which is {needed}"
    elif found.images and not (task.image_size or schema):
        yield "task.image_size: a private market declares the size of its images, such as 32"
    elif found.images:
        yield from undeclared_bits(name, found.images, task)
    elif reader_for(found.form).reads_cells:
        if lacking := [column for column in declared if column not in found.columns]:
            yield (
                f"member {name}: it has no column {listed(map(quoted, lacking))} as an input. Correct "
                "`task.ranges` or `task.categories`, or take the column out of `task.ignore`"
            )
        others = (
            {}
            if schema
            else {column: view.kind for column, view in found.columns.items() if column not in declared}
        )
        for column, kind in others.items():
            yield _how_to_declare(column, kind)
        if not (declared or others):
            yield "task.ranges: no column is left for the model to learn from"


def _how_to_declare(column: str, kind: str) -> str:
    remedies = {
        "number": f"task.ranges: declare the public bounds of {quoted(column)}, as [LOW, HIGH]",
        "category": f"task.categories: declare the public values of {quoted(column)}, as a list",
        "text": f"task.text: {quoted(column)} looks like free text; name it there",
        "date": f"task.ranges: {quoted(column)} holds dates; write them as numbers and declare their bounds",
    }
    other = f"task.ignore: {quoted(column)} is not declared; give its range or its categories"
    return f"{remedies.get(kind, other)}, or list it in task.ignore"
