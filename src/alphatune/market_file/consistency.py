"""Combinations of keys that are each valid and cannot work together."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from alphatune.inputs.table.features import text_problems
from alphatune.mechanism.rules import RULES
from alphatune.methods import APPRAISALS, TUNINGS, appraisal_of, tuning_of
from alphatune.schema import MAX_IMAGE_SIZE, fold
from alphatune.schema.formulas import could_run
from alphatune.tasks import KINDS
from alphatune.terms.keys import MAX_MEMBERS, Terms
from alphatune.terms.party import OPERATOR
from alphatune.terms.task import TaskTerms
from alphatune.terms.values import choices_in_place_of, is_import_path, is_one_line
from alphatune.wording import suggestion

MAX_NAME_LENGTH = 100
_OWN_CODE = "package.module:function"
_NAMES: dict[tuple[str, str], Collection[str]] = {
    ("task", "kind"): KINDS,
    ("rules", "payment"): [*RULES, _OWN_CODE],
    ("appraisal", "method"): [*APPRAISALS, _OWN_CODE],
    ("tuning", "method"): TUNINGS,
}
_NO_LONGER_OFFERED = {
    ("payment", "impartial"): (
        '"impartial" is no longer offered, since it charged the whole bid whether or not anyone helped. '
        'Remove this key or set it to "earned", under which a bid is the most that a member pays'
    )
}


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
    if terms.rules.fee and OPERATOR in terms.members:
        yield f'members: "{OPERATOR}" would be confused with the payee of rules.fee; rename it'
    yield from _task(terms)
    yield from _metrics(terms)
    yield from _training(terms)
    yield from appraisal_of(terms).problems(terms)
    yield from tuning_of(terms).problems(terms)


def _task(terms: Terms) -> Iterator[str]:
    task = terms.task
    built_in = KINDS[task.kind].models
    if task.model and task.model not in built_in and not is_import_path(task.model):
        hint = suggestion(task.model, [*built_in, "package.module:factory"])
        yield f'task.model: there is no model "{task.model}"; {hint}'
    if task.loss and not is_import_path(task.loss):
        yield f'task.loss: "{task.loss}" is not an import path such as "package.module:function"'
    if task.classes and not KINDS[task.kind].has_classes:
        yield f"task.classes: a {task.kind} has no classes; remove them or change task.kind"
    for name in filter(could_run, task.classes or ()):
        yield f"task.classes: a spreadsheet would run {name!r} in a file of predictions; give it another name"
    if (task.image_size or 0) > MAX_IMAGE_SIZE:
        yield f"task.image_size: {task.image_size:,} is past the limit of {MAX_IMAGE_SIZE:,}"
    yield from target_problems(task)
    yield from text_problems(task)


def target_problems(task: TaskTerms) -> Iterator[str]:
    kind, names = KINDS[task.kind], [fold(name) for name in task.label_columns]
    if not isinstance(task.label, str) and not kind.several_labels:
        yield (
            f'task.label: {task.kind} takes one column; for several, set task.kind = "multilabel" if each '
            'is a yes or no, or "regression" if each is a number'
        )
    if len(set(names)) < len(names):
        yield f"task.{'event' if task.event else 'label'}: a column is named twice among the labels"
    if task.weight and fold(task.weight) in names:
        yield "task.weight: it names a label; to weight the classes, set training.class_weights"
    if task.positive and not kind.has_classes:
        yield f"task.positive: {task.kind} has no classes; remove this key"
    for name, other in KINDS.items():
        for key in (key for key in other.own_keys if other is not kind and getattr(task, key)):
            yield f'task.{key}: only the kind "{name}" has this key; set task.kind = "{name}", or remove it'
    yield from kind.problems(task)


def _metrics(terms: Terms) -> Iterator[str]:
    scored = {"appraisal": terms.appraisal, "tuning": terms.tuning, "tuning.fedex": terms.tuning.fedex}
    for section, keys in scored.items():
        natural = "maximize" if keys.objective.maximize else "minimize"
        if is_import_path(keys.metric):
            if keys.direction is None:
                yield f'{section}.direction: a custom metric needs "minimize" or "maximize"'
        elif keys.metric not in KINDS[terms.task.kind].metrics:
            hint = suggestion(keys.metric, [*KINDS[terms.task.kind].metrics, "package.module:function"])
            yield f'{section}.metric: {terms.task.kind} has no metric "{keys.metric}"; {hint}'
        elif keys.direction not in (None, natural):
            yield f'{section}.direction: {keys.metric} is always "{natural}"; remove this key'


def _training(terms: Terms) -> Iterator[str]:
    training = terms.training
    if training.steps and training.epochs != (1,):
        yield "training.steps: a round is either a number of steps or of epochs; remove one of the keys"
    if training.class_weights and not KINDS[terms.task.kind].has_classes:
        yield f"training.class_weights: a {terms.task.kind} has no classes; remove this key"


def unknown_names(keys: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Each complaint about a name that is in no table of methods, with the table and the key that hold it."""
    found = {}
    for (section, key), known in _NAMES.items():
        name = table.get(key) if isinstance(table := keys.get(section), Mapping) else None
        if not isinstance(name, str) or (_OWN_CODE in known and is_import_path(name)):
            continue
        if (word := name.strip().lower()) not in known:
            reason = _NO_LONGER_OFFERED.get((key, word)) or choices_in_place_of(word, known)
            found[f"{section}.{key}: {reason}"] = section, key
    return found
