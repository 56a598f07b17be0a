"""What is wrong with a member's `baseline` and `private` keys under the terms."""

from collections.abc import Iterator

from alphatune.schema import fold
from alphatune.tasks import KINDS
from alphatune.terms import MemberConfig, Terms
from alphatune.wording import quoted


def problems(name: str, config: MemberConfig, terms: Terms) -> Iterator[str]:
    task = terms.task
    pinned = task.pinned_schema.features if task.pinned_schema else ()
    shared = (*task.set_apart, task.time or "", *task.categorical, *task.text, *task.ranges, *task.categories)
    taken = {*map(fold, shared), *(feature.name for feature in pinned)}
    for key, columns in (("baseline", config.baseline_columns.values()), ("private", config.private)):
        if columns and not KINDS[task.kind].has_evidence:
            yield f"members.{name}.{key}: a task of the kind {task.kind} can have none; remove this key"
        for column in (column for column in columns if fold(column) in taken):
            yield (
                f"members.{name}.{key}: the market itself reads the column {quoted(column)}, so it is not "
                "this member's alone; remove it from this key or from [task]"
            )
    if config.private and not terms.personal.enabled:
        yield (
            f"members.{name}.private: only a personal model uses private columns, and this market makes "
            "none; set personal.enabled = true, or remove the columns from the member's data"
        )
