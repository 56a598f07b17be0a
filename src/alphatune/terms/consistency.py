"""Combinations of keys that are each valid and cannot work together."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from alphatune.terms import schedule
from alphatune.terms.keys import MAX_MEMBERS, Terms
from alphatune.terms.task import BUILT_IN_MODELS
from alphatune.terms.values import is_import_path

MAX_NAME_LENGTH = 100
MAX_COALITIONS = 5_000


def suggestion(word: str, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(word.lower(), options, n=1)
    return f'did you mean "{close[0]}"?' if close else f"the choices are {', '.join(options)}"


def roster_problems(names: Sequence[str]) -> Iterator[str]:
    if not 2 <= len(names) <= MAX_MEMBERS:
        yield (
            f"members: a market has from 2 to {MAX_MEMBERS} members, and this one has {len(names)}; "
            "give each a [members.NAME] table"
        )
    seen: dict[str, str] = {}
    for name in names:
        controls = any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name)
        if not name.strip() or len(name) > MAX_NAME_LENGTH or controls:
            yield f"members: {name!r} is not a name; use 1 to {MAX_NAME_LENGTH} printable characters"
        twin = seen.setdefault(unicodedata.normalize("NFKC", name).strip().casefold(), name)
        if twin != name:
            yield f'members: "{twin}" and "{name}" would be confused on an invoice; rename one'


def problems(terms: Terms) -> Iterator[str]:
    yield from _task(terms)
    yield from _metrics(terms)
    yield from _training(terms)
    yield from _appraisal(terms)
    yield from _tuning(terms)


def _task(terms: Terms) -> Iterator[str]:
    task = terms.task
    if task.model and task.model not in BUILT_IN_MODELS and not is_import_path(task.model):
        hint = suggestion(task.model, [*BUILT_IN_MODELS, "package.module:factory"])
        yield f'task.model: there is no model "{task.model}"; {hint}'
    if task.loss and not is_import_path(task.loss):
        yield f'task.loss: "{task.loss}" is not an import path such as "package.module:function"'
    if task.classes and not task.facts.has_classes:
        yield f"task.classes: a {task.kind} has no classes; remove them or change task.kind"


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


def _appraisal(terms: Terms) -> Iterator[str]:
    appraisal, training = terms.appraisal, terms.training
    if appraisal.method == "shapley" and not schedule.shapley_is_exhaustive(terms):
        visited = len(terms.members) * appraisal.permutations
    else:
        visited = 2 ** len(terms.members) if appraisal.method == "shapley" else 0
    if visited > MAX_COALITIONS:
        yield (
            f"appraisal.permutations: Shapley appraisal would train up to {visited:,} models, and the limit "
            f'is {MAX_COALITIONS:,}; lower this key or use method "probe"'
        )
    if appraisal.method != "first-order":
        return
    if appraisal.metric != "loss":
        yield f'appraisal.metric: first-order appraisal needs the gradient of "loss", not {appraisal.metric}'
    hyperparameters = training.hyperparameters()
    uncovered = {
        "optimizer": training.optimizer != "sgd",
        "server": training.server != "fedavg",
        "server_lr": training.server == "fedavg" and training.server_lr != 1,
        "momentum": training.optimizer == "sgd" and hyperparameters.momentum,
        "proximal": hyperparameters.proximal,
        "clip": hyperparameters.clip,
    }
    for key in filter(uncovered.get, uncovered):
        yield (
            f"training.{key}: the first-order recursion follows plain SGD steps merged by plain FedAvg; "
            'remove this key or set appraisal.method = "probe"'
        )


def _tuning(terms: Terms) -> Iterator[str]:
    tuning = terms.tuning
    if tuning.method == "steer":
        if ":" in tuning.metric:
            yield (
                "tuning.metric: steering needs a gradient, and a custom metric has none; give it as "
                'task.loss if it is differentiable, or set tuning.method = "halving"'
            )
        if tuning.weights:
            yield 'tuning.weights: only halving chooses among listed weights; set tuning.method = "halving"'
        return
    for place, weights in enumerate(tuning.weights or (), start=1):
        for name in sorted(weights.keys() - set(terms.members)):
            yield f'tuning.weights: candidate {place} names "{name}"; {suggestion(name, terms.members)}'
        if not sum(weights.values()):
            yield f"tuning.weights: candidate {place} gives nobody any weight"
    cuts = tuning.eliminate_after or ()
    if list(cuts) != sorted(set(cuts)):
        yield f"tuning.eliminate_after: {list(cuts)} must be rising"
    try:
        schedule.bracket(terms)
    except ValueError as error:
        yield (
            f"rounds: halving cannot narrow {schedule.candidate_count(terms)} candidates at rate "
            f"{tuning.rate}, as {error}; raise rounds or tuning.rate, or set tuning.eliminate_after"
        )
