"""What a kind of task declares, and what the kinds with several labels share in agreeing them.

A kind is a folder. Its `__init__.py` declares a `TaskKind`, and needs neither rows nor torch. Beside it,
`labels.py` reads a member's labels and `scores.py` has the loss and the metrics.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import Moments, Profile, Schema, fold
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Profiles, SchemaPart
from alphatune.terms.task import BUILT_IN_MODELS
from alphatune.wording import by_member, listed

Disclosed = Mapping[str, Moments | None]
"""What each member discloses of one label."""


Tables = Mapping[str, Mapping[str, Any]]
ANY_LOSS = "Loss measures how wrong a model's predictions are, and is not an amount of money."


@dataclass(frozen=True)
class KindDefaults:
    """Where a kind of task departs from the usual defaults of a market file."""

    rounds: int = 30
    most_pilot_rounds: int | None = None
    always: Tables = field(default_factory=dict)
    """These hold under every preset, as if the user had set them."""
    with_early_stopping: Tables = field(default_factory=dict)
    """These hold for a built-in model whose training stops early."""


def label_keys(schema: Schema) -> dict[str, Any]:
    return {"label": [label.name for label in schema.labels] or schema.label, "event": schema.event}


@dataclass(frozen=True)
class TaskKind:
    """What the terms, the coordinator and the reports need to know of a kind of task."""

    package: str
    """The kind's folder, as a module's name."""
    agreement: SchemaPart
    metrics: tuple[str, ...]
    headline: Callable[[Schema], str]
    """The metric that is shown where there is room for one."""
    loss_meaning: str = ANY_LOSS
    """A sentence that tells a reader of a page what the built-in loss is."""
    undefined_metrics: Callable[[Schema], Collection[str]] = lambda _: ()
    """The metrics that mean nothing under a schema, and are not scored."""
    models: tuple[str, ...] = BUILT_IN_MODELS
    """The built-in models that `task.model` may name."""
    defaults: KindDefaults = field(default_factory=KindDefaults)
    own_keys: tuple[str, ...] = ()
    """The keys of `[task]` that no other kind has."""
    is_implied: Callable[[dict[str, Any]], bool] = lambda _: False
    """Whether the keys of a `[task]` that names no kind can only mean this one."""
    problems: Callable[[TaskTerms], Iterable[str]] = lambda _: ()
    """What is wrong with `[task]` for this kind."""
    inherited_keys: Callable[[Schema], dict[str, Any]] = label_keys
    """The keys of `[task]` that a later market takes from an earlier model's schema."""
    renewed: Callable[[Profiles, Schema], dict[str, Any]] = lambda _, __: {}
    """The fields of a pinned schema that follow the members' rows all the same."""
    labels_are_inputs: bool = False
    """Whether the label's column is itself the input, so that a file of text needs no other."""
    weighs_rows: bool = False
    """Whether each row has a weight, even without `task.weight`."""
    has_base_model: bool = False
    """Whether every process that trains must hold a frozen model of any size."""
    has_classes: bool = False
    several_labels: bool = False
    """Whether `task.label` may list several columns."""
    is_standardised: bool = False
    """Whether the model predicts the labels less their means, over their scales."""
    has_thresholds: bool = False
    has_evidence: bool = False
    """Whether its folder has an `evidence.py`, so that it can have a baseline and be evaluated."""
    has_trees: bool = False
    """Whether boosted trees can learn it, for which its scores must be `WrittenOut`."""


def by_label(profiles: Profiles, problems: Problems) -> dict[str, Disclosed]:
    """Labels come from one list in the terms or are numbered, so members can differ only in how many."""
    names = next(iter(profiles.values())).targets
    if any(list(profile.targets) != list(names) for profile in profiles.values()):
        counts = by_member({member: str(len(profile.targets) or 1) for member, profile in profiles.items()})
        problems.add(f"The number of labels in a row is {counts}. All members must bring the same labels.")
        return {}
    return {name: {member: profile.targets[name] for member, profile in profiles.items()} for name in names}


def moments_of(profile: Profile, name: str) -> Moments | None:
    return next((moments for own, moments in profile.targets.items() if fold(own) == fold(name)), None)


def other_labels(profile: Profile, schema: Schema) -> Iterator[str]:
    """The mismatch of a member whose labels are not those of a pinned schema."""
    if {fold(label.name) for label in schema.labels} != set(map(fold, profile.targets)):
        yield f"the pinned schema is for the labels {listed(map(repr, schema.label_columns))}"
