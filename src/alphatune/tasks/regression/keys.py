"""The keys of `[task]` that only a regression has: `distribution` and `exposure`."""

from collections.abc import Iterator
from typing import Any

from alphatune.schema import Schema, fold
from alphatune.tasks.kind import label_keys
from alphatune.tasks.regression import titles
from alphatune.terms import TaskTerms


def problems(task: TaskTerms) -> Iterator[str]:
    for key in (
        key for key, is_set in (("distribution", task.has_log_link), ("exposure", task.exposure)) if is_set
    ):
        if not isinstance(task.label, str):
            yield f"task.{key}: it is for one label; give one, or remove this key"
    if task.has_log_link and task.loss:
        yield 'task.loss: it is given the standardised label, so task.distribution must be "normal"'
    others = {"label": task.label_columns, "weight": [task.weight or ""], "group": [task.group or ""]}
    for key, names in (others | {"categorical": task.categorical, "text": task.text}).items():
        if task.exposure and fold(task.exposure) in map(fold, names):
            yield f'task.exposure: "{task.exposure}" is also in task.{key}; remove it from one of them'
    if schema := task.pinned_schema:
        yield from _pinned_problems(task, schema)


def _pinned_problems(task: TaskTerms, schema: Schema) -> Iterator[str]:
    pinned = "the schema that task.schema or task.start_from pins"
    if task.distribution and task.distribution != schema.distribution:
        yield f'task.distribution: {pinned} has "{schema.distribution}"; remove this key, or start afresh'
    if schema.exposure and fold(task.exposure or "") != schema.exposure.name:
        yield f'task.exposure: {pinned} has an exposure; set this key to "{schema.exposure.name}"'
    elif task.exposure and not schema.exposure:
        yield f"task.exposure: {pinned} has none; remove this key, or start afresh"


def inherited(schema: Schema) -> dict[str, Any]:
    return label_keys(schema) | {
        "distribution": schema.distribution if schema.has_log_link else None,
        "exposure": schema.exposure.name if schema.exposure else None,
    }


def imply_regression(task: dict[str, Any]) -> bool:
    """Whether a key that only a regression has is set, or the label is plainly named as a count."""
    if task.get("distribution") or task.get("exposure"):
        return True
    label, has_classes = task.get("label"), {"classes", "positive", "schema", "loss"} & task.keys()
    return isinstance(label, str) and titles.names_count(label) and not has_classes
