"""A member's sources as tables that fit each other and the task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column
from alphatune.data.readers import read_source
from alphatune.data.splits import SHARES, Split
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.reading import FormReader, form_of, reader_for
from alphatune.problems import Problems, each
from alphatune.schema import fold
from alphatune.tasks import KINDS
from alphatune.tasks.labels import labels_for
from alphatune.terms import MemberConfig, TaskTerms

_KEYS: dict[Split, str] = {"train": "data", "validation": "validation", "test": "test"}


def readings(
    config: MemberConfig, task: TaskTerms, folder: Path, rows_apart: bool = False
) -> dict[Split, Reading]:
    """How to read the source of each split for which the member gives one."""
    is_text = KINDS[task.kind].labels_are_inputs
    reading = Reading(
        task.label_columns[0],
        task.columns,
        config.encoding,
        config.delimiter,
        config.decimal,
        config.sheet,
        features=task.label_columns if is_text else (),
        ignored=tuple(map(fold, task.ignore)),
        other_labels=task.label_columns[1:],
        weight=task.weight,
        by_line=is_text,
        folder=folder,
        rows_apart=rows_apart,
        rename=config.rename,
        missing=config.missing,
        dates=config.dates,
        categories=known_categories(task),
    )
    return {
        split: reading for split, key in _KEYS.items() if split == "train" or getattr(config, key) is not None
    }


def known_categories(task: TaskTerms) -> dict[str, tuple[str, ...]]:
    """The values that the terms expect in each column of which they speak, and none for a number."""
    times = task.label_columns[:1] if task.event or KINDS[task.kind].is_standardised else ()
    known: dict[str, tuple[str, ...]] = dict.fromkeys(
        map(fold, [*times, *task.ranges, task.weight or "", task.exposure or ""]), ()
    )
    known |= {fold(name): values for name, values in task.categories.items()}
    known |= {fold(task.event): ("censored", "alive", "dead")} if task.event else {}
    if schema := task.pinned_schema:
        known |= {feature.name: feature.categories for feature in schema.features}
    classes = [word for words in (task.classes or {}).values() for word in words]
    if classes := classes or list(schema.classes if schema else ()):
        known[fold(task.label_columns[0])] = tuple(classes)
    return known


def read_sources(name: str, config: MemberConfig, how: Mapping[Split, Reading]) -> dict[Split, Table]:
    """The table of each split. Where `data` names its own splits, they serve unless another is given."""

    def read(split: Split) -> Table:
        return read_source(getattr(config, _KEYS[split]), how[split], f"member {name}", _KEYS[split])

    given = dict(zip(how, each(read, how), strict=True))
    tables = {
        **given["train"].parts,
        **{split: table.parts.get(split, table) for split, table in given.items()},
    }
    return {split: tables[split] for split in SHARES if split in tables}


def layout(tables: Sequence[Table], task: TaskTerms) -> tuple[FormReader, list[str]]:
    """The form of the inputs and the names of the other columns, on which all the sources must agree."""
    ignored = [fold(name) for name in task.ignore]
    first, problems = tables[0], Problems()
    form = form_of(first, ignored)
    set_apart = {*map(fold, task.set_apart), *ignored}
    names = [name for name in first.titles if name not in set_apart]
    for table in tables:
        if absent := [label for label in task.label_columns if fold(label) not in table.titles]:
            is_event = task.event and absent[0] == task.label_columns[-1]
            key = "event" if is_event else "label"
            remedy = f"Check `task.{key}`, or name the columns in `task.columns` if there is no header."
            problems.add(table.lacks(absent[0], f"the {key}", remedy))
        elif task.weight and fold(task.weight) not in table.titles:
            problems.add(table.lacks(task.weight, "`task.weight`"))
        elif task.exposure and fold(task.exposure) not in table.titles:
            problems.add(table.lacks(task.exposure, "`task.exposure`"))
        elif task.group and fold(task.group) not in table.titles:
            problems.add(table.lacks(task.group, "`task.group`"))
        elif form_of(table, ignored) != form:
            problems.add(f"{table.origin}: it does not hold {form}, as {first.origin} does. Make them alike.")
        elif reader_for(form).reads_cells:
            lacking = [name for name in names if name not in table.titles]
            problems.add(*(table.lacks(name, "which the training data has") for name in lacking))
    problems.refuse()
    return reader_for(form), names


def without_unlabelled(table: Table, task: TaskTerms, decimal: str | None, problems: Problems) -> Table:
    """The table less its rows without a label. A warning says how many those were."""
    names = [fold(label) for label in task.label_columns]
    columns = [Column(name, cells, [table]) for name, cells in read_cells([table], names, decimal).items()]
    lacking = labels_for(task.kind).lacking(columns, task)
    if lacking.all():
        raise InputError(f"{table.origin}: no row has a label. Check `task.label`.")
    if lacking.any():
        first = table.frame.index[int(np.argmax(lacking))]
        problems.warn(
            f"{table.origin}: {lacking.sum():,} of {len(table):,} rows have no label and are left out. "
            f"The first is {first if isinstance(first, str) else f'row {first}'}."
        )
    return replace(table, frame=table.frame[~lacking]) if lacking.any() else table
