"""The kinds of task, by the name that `task.kind` gives. `tasks.kind` says what each must provide."""

from alphatune.schema import Schema
from alphatune.tasks import classification, custom, language, multilabel, regression, survival
from alphatune.tasks.kind import ANY_LOSS, TaskKind
from alphatune.terms import TaskTerms, Terms

KINDS: dict[str, TaskKind] = {
    "classification": classification.KIND,
    "regression": regression.KIND,
    "multilabel": multilabel.KIND,
    "survival": survival.KIND,
    "language": language.KIND,
    "custom": custom.KIND,
}


def scored_metrics(terms: Terms, schema: Schema) -> tuple[str, ...]:
    """The metrics that a member's models are scored by: the kind's own, and those that the terms name."""
    kind = KINDS[schema.kind]
    suited = (name for name in kind.metrics if name not in kind.undefined_metrics(schema))
    return tuple(dict.fromkeys([*suited, terms.appraisal.metric, terms.tuning.metric]))


def headline(schema: Schema) -> str:
    return KINDS[schema.kind].headline(schema)


def loss_meaning(task: TaskTerms) -> str:
    return ANY_LOSS if task.loss else KINDS[task.kind].loss_meaning
