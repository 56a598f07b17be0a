"""Combinations of keys that are each valid and cannot work together."""

import unicodedata
from collections.abc import Iterator, Sequence

from alphatune.schema import fold
from alphatune.terms.keys import MAX_MEMBERS, Terms
from alphatune.terms.spelling import suggestion
from alphatune.terms.task import TaskTerms
from alphatune.terms.text import text_problems
from alphatune.terms.values import is_import_path, is_one_line

MAX_NAME_LENGTH = 100


def roster_problems(names: Sequence[str]) -> Iterator[str]:
    if not 2 <= len(names) <= MAX_MEMBERS:
        yield (
            f"members: a market has from 2 to {MAX_MEMBERS} members, and this one has {len(names)}; "
            "give each a [members.NAME] table"
        )
    seen: dict[str, str] = {}
    for name in names:
        yield from name_problems(name)
        twin = seen.setdefault(unicodedata.normalize("NFKC", name).strip().casefold(), name)
        if twin != name:
            yield f'members: "{twin}" and "{name}" would be confused on an invoice; rename one'


def name_problems(name: str) -> Iterator[str]:
    if not is_one_line(name, MAX_NAME_LENGTH):
        yield f"members: {name!r} is not a name; use 1 to {MAX_NAME_LENGTH} printable characters"


def problems(terms: Terms) -> Iterator[str]:
    yield from _task(terms)
    yield from _metrics(terms)
    yield from _training(terms)
    yield from terms.appraisal.facts.problems(terms)
    yield from terms.tuning.facts.problems(terms)


def _task(terms: Terms) -> Iterator[str]:
    task = terms.task
    built_in = task.facts.models
    if task.model and task.model not in built_in and not is_import_path(task.model):
        hint = suggestion(task.model, [*built_in, "package.module:factory"])
        yield f'task.model: there is no model "{task.model}"; {hint}'
    if task.loss and not is_import_path(task.loss):
        yield f'task.loss: "{task.loss}" is not an import path such as "package.module:function"'
    if task.classes and not task.facts.has_classes:
        yield f"task.classes: a {task.kind} has no classes; remove them or change task.kind"
    yield from target_problems(task)
    yield from text_problems(task)


def target_problems(task: TaskTerms) -> Iterator[str]:
    facts, names = task.facts, [fold(name) for name in task.label_columns]
    if not isinstance(task.label, str) and not facts.several_labels:
        yield (
            f'task.label: {task.kind} takes one column; for several, set task.kind = "multilabel" if each '
            'is a yes or no, or "regression" if each is a number'
        )
    if len(set(names)) < len(names):
        yield f"task.{'event' if facts.has_event else 'label'}: a column is named twice among the labels"
    if task.weight and fold(task.weight) in names:
        yield "task.weight: it names a label; to weight the classes, set training.class_weights"
    for key in ("event", "horizons"):
        if getattr(task, key) and not facts.has_event:
            yield f'task.{key}: only survival has this key; set task.kind = "survival", or remove it'
    if task.positive and not facts.has_classes:
        yield f"task.positive: {task.kind} has no classes; remove this key"
    if facts.needs_loss and not task.loss:
        yield f'task.loss: the kind "{task.kind}" has no loss of its own; name one, as in "torch.nn:MSELoss"'
    yield from _language_problems(task)


def _language_problems(task: TaskTerms) -> Iterator[str]:
    if not task.facts.is_language_model:
        for key in (key for key in ("base_model", "max_tokens") if getattr(task, key)):
            yield f'task.{key}: only a language model has this key; set task.kind = "language", or remove it'
        return
    if not task.base_model:
        yield 'task.base_model: name the folder or the hub model to adapt, such as "distilbert/distilgpt2"'
    if len(task.text) > 1:
        yield "task.text: a language model reads one column; join the texts, or choose one"
    if task.label != "label":
        yield "task.label: a language model has no label; name its column in task.text"
    for key in (key for key in ("loss", "encoder") if getattr(task, key)):
        yield f"task.{key}: a language model has its own; remove this key"


def _metrics(terms: Terms) -> Iterator[str]:
    scored = {"appraisal": terms.appraisal, "tuning": terms.tuning, "tuning.fedex": terms.tuning.fedex}
    for section, keys in scored.items():
        natural = "maximize" if keys.objective.maximize else "minimize"
        if is_import_path(keys.metric):
            if keys.direction is None:
                yield f'{section}.direction: a custom metric needs "minimize" or "maximize"'
        elif keys.metric not in terms.task.metrics:
            hint = suggestion(keys.metric, [*terms.task.metrics, "package.module:function"])
            yield f'{section}.metric: {terms.task.kind} has no metric "{keys.metric}"; {hint}'
        elif keys.direction not in (None, natural):
            yield f'{section}.direction: {keys.metric} is always "{natural}"; remove this key'


def _training(terms: Terms) -> Iterator[str]:
    training = terms.training
    if training.steps and training.epochs != (1,):
        yield "training.steps: a round is either a number of steps or of epochs; remove one of the keys"
    if training.class_weights and not terms.task.facts.has_classes:
        yield f"training.class_weights: a {terms.task.kind} has no classes; remove this key"
