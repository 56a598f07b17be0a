"""What the terms say of free text: which columns hold it, and which inputs each becomes."""

import math
from collections.abc import Iterator

from alphatune.schema import Feature, TextEncoder, fold
from alphatune.terms.task import TaskTerms

_ALONE, _BESIDE_OTHERS = 2.5, 1.0
_FEWEST_CLASSES = 4


def text_columns(task: TaskTerms) -> set[str]:
    """The folded names in `task.text`, and those that a pinned schema reads as text."""
    pinned = task.pinned_schema.text_features if task.pinned_schema else ()
    return {*map(fold, task.text), *(feature.name for feature in pinned)}


def text_feature(
    name: str, task: TaskTerms, encoder: TextEncoder | None, classes: int, alone: bool
) -> Feature:
    """The inputs of a text column, which depend on nobody's texts. `alone` is whether all inputs are text.

    A softmax's curvature falls with the number of classes, so the vector's length grows with its root. Beside
    other columns it is shorter, or the model would learn the texts by heart before it had learnt those.
    """
    length = (_ALONE if alone else _BESIDE_OTHERS) * math.sqrt(max(classes, _FEWEST_CLASSES))
    size = encoder.width if encoder else task.buckets
    return Feature(name=name, kind="free_text", size=size, scale=1 / length)


def text_problems(task: TaskTerms) -> Iterator[str]:
    if task.facts.is_language_model:
        return
    columns = text_columns(task)
    if task.encoder and not columns:
        yield 'task.encoder: there is no text for it to embed; name the columns, as in text = ["note"]'
    if task.buckets != TaskTerms().buckets and (task.encoder or not columns):
        yield "task.buckets: only hashed words have buckets, which needs task.text and no task.encoder"
    others = {
        "ignore": task.ignore,
        "categorical": task.categorical,
        "group": [task.group or ""],
        "weight": [task.weight or ""],
        "ranges": task.ranges,
        "categories": task.categories,
    }
    for name in task.text:
        for key in (key for key, names in others.items() if fold(name) in map(fold, names)):
            yield f'task.text: "{name}" is also in task.{key}; remove it from one of them'
