"""Regression, in which each label is a number. The members agree its mean, scale and distribution."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import (
    COMMON,
    Distribution,
    Feature,
    LabelShape,
    Notation,
    Profile,
    Schema,
    Target,
    fold,
)
from alphatune.tasks.kind import Disclosed, TaskKind, by_label, moments_of, other_labels
from alphatune.tasks.regression import keys, titles
from alphatune.tasks.regression.distribution import usual_distribution
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import (
    Comparison,
    Profiles,
    labels_differ_in_unit,
    mean_and_deviation,
    other_unit,
    pooled,
)
from alphatune.wording import by_member, quoted

_OTHER_UNIT = 6
"""Weeks and days are the closest units of exposure that are likely to be mixed."""


class NumberTargets:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        if any(profile.targets for profile in profiles.values()):
            labels = by_label(profiles, problems)
            if task.has_log_link:
                problems.add(
                    "task.distribution: it is for one label, and a row has several. Remove this key."
                )
            targets = (_scaled(n, labels[n], task, problems) for n in labels)
            return {"labels": tuple(_with_floor(target, profiles) for target in targets)}
        disclosed = {member: profile.target for member, profile in profiles.items()}
        target = _scaled(task.label_columns[0], disclosed, task, problems)
        exposure = _exposure(profiles, task, problems)
        distribution, unit = _distribution(target, profiles, task), exposure.mean if exposure else 1.0
        if distribution != "normal":
            _check_log_link(target, profiles, task, problems)
        return {
            "target_mean": target.mean / unit,
            "target_scale": target.scale / unit,
            "never_negative": _is_never_negative(profiles),
            "distribution": distribution,
            "exposure": exposure,
        }

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        return other_labels(profile, schema)  # Any number can be scaled.

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        exposure = schema.exposure
        unit, called = exposure.mean if exposure else 1.0, _CALLED[schema.distribution]
        only = Target(name=schema.label, mean=schema.target_mean * unit, scale=schema.target_scale * unit)
        compared = [
            Comparison.of(t.name, f"{called}: {t.mean:.4g} ± {t.scale:.3g}", profiles, partial(_held, t.name))
            for t in schema.labels or [only]
        ]
        if exposure:
            compared.append(Comparison.of(exposure.name, f"exposure: {unit:.4g}", profiles, _held_exposure))
        return compared


_CALLED = {"normal": "label", "poisson": "Poisson label", "tweedie": "Tweedie label"}


def _held(name: str, profile: Profile) -> str:
    return mean_and_deviation(profile.target or moments_of(profile, name))


def _held_exposure(profile: Profile) -> str:
    return mean_and_deviation(profile.exposure.moments if profile.exposure else None)


def _scaled(name: str, disclosed: Disclosed, task: TaskTerms, problems: Problems) -> Target:
    known = {member: part for member, part in disclosed.items() if part}
    if not any(part.variance for part in known.values()) and len({part.mean for part in known.values()}) < 2:
        problems.add(
            f"task.label: {name!r} has no scale, as it varies in fewer than {COMMON} training rows "
            "of every member. Check the label, or add rows."
        )
    if not task.exposure and fold(name) not in map(fold, task.keep) and labels_differ_in_unit(known.values()):
        means = by_member({member: f"{part.mean:.3g}" for member, part in known.items()})
        problems.add(other_unit(f"The label {name!r}", means, name))
    mean, scale = pooled(known.values())
    return Target(name=name, mean=mean, scale=scale)


def _shape(profile: Profile, name: str | None = None) -> LabelShape | None:
    """The shape of the label with this name, or of the only one."""
    return profile.shapes.get(fold(name)) if name else next(iter(profile.shapes.values()), None)


def _is_never_negative(profiles: Profiles, name: str | None = None) -> bool:
    return all((shape := _shape(p, name)) and not shape.has_negative for p in profiles.values())


def _with_floor(label: Target, profiles: Profiles) -> Target:
    return label.model_copy(update={"never_negative": _is_never_negative(profiles, label.name)})


def _renewed(profiles: Profiles, schema: Schema) -> dict[str, Any]:
    """Whether a prediction may be negative follows the rows of this market, if the members describe them."""
    if not all(profile.shapes for profile in profiles.values()):
        return {}
    if schema.labels:
        return {"labels": tuple(_with_floor(label, profiles) for label in schema.labels)}
    return {"never_negative": _is_never_negative(profiles)}


def _distribution(label: Target, profiles: Profiles, task: TaskTerms) -> Distribution:
    """The user's own loss is given the standardised label."""
    if task.distribution or task.loss:
        return task.distribution or "normal"
    held = [(profile.rows.train, shape) for profile in profiles.values() if (shape := _shape(profile))]
    return usual_distribution(label, held, bool(task.exposure))


def _check_log_link(label: Target, profiles: Profiles, task: TaskTerms, problems: Problems) -> None:
    if label.mean <= 0 and not problems.found:
        problems.add(
            f"task.distribution: it needs a label above 0, and {label.name!r} averages {label.mean:.3g}."
        )
    shared = set.intersection(*(set(profile.columns) for profile in profiles.values()))
    if task.exposure is None and (found := min(filter(titles.names_exposure, shared), default=None)):
        problems.warn(
            f"Column {quoted(found)} is read as an input. If the label grows in proportion to it, set "
            f'`exposure = {quoted(found)}` under [task], and otherwise `exposure = ""`.'
        )


def _exposure(profiles: Profiles, task: TaskTerms, problems: Problems) -> Feature | None:
    if not task.exposure:
        return None
    views = {member: profile.exposure for member, profile in profiles.items() if profile.exposure}
    known = {member: view.moments for member, view in views.items() if view.moments and view.moments.mean > 0}
    if not known:
        problems.add(
            f"task.exposure: no member has enough training rows to say how large {task.exposure!r} is."
        )
        return None
    means = {member: moments.mean for member, moments in known.items()}
    if fold(task.exposure) not in map(fold, task.keep) and _differ_in_unit(means, profiles):
        listing = by_member({member: f"{mean:.3g}" for member, mean in means.items()})
        problems.add(
            f"task.exposure: {quoted(task.exposure)} averages {listing}, and the label does not differ to "
            f"match. Convert it to one unit, or set `keep = [{quoted(task.exposure)}]` under [task] if it is "
            "in one."
        )
    (mean, scale), notation = (
        pooled(known.values()),
        Notation.at_any(view.notation for view in views.values()),
    )
    return Feature(name=fold(task.exposure), kind="number", mean=mean, scale=scale, notation=notation)


def _differ_in_unit(means: dict[str, float], profiles: Profiles) -> bool:
    """A member that insures fleets has larger labels too. One that counts in days has a smaller rate."""
    least, most = min(means, key=means.__getitem__), max(means, key=means.__getitem__)
    factor = means[most] / means[least]
    small, large = (abs(target.mean) if (target := profiles[m].target) else 0.0 for m in (least, most))
    return factor > _OTHER_UNIT and large**2 < factor * small**2


KIND = TaskKind(
    __name__,
    NumberTargets(),
    has_trees=True,
    has_evidence=True,
    metrics=("loss", "deviance", "rmse", "mae", "r2"),
    # Several labels may differ in unit.
    headline=lambda schema: "deviance" if schema.has_log_link else "r2" if schema.labels else "rmse",
    loss_meaning=(
        "Loss is the squared error of the standardised label, or a scaled deviance where one is shown, and "
        "not an amount of money."
    ),
    undefined_metrics=lambda schema: () if schema.has_log_link else ("deviance",),
    own_keys=("distribution", "exposure"),
    is_implied=keys.imply_regression,
    problems=keys.problems,
    inherited_keys=keys.inherited,
    renewed=_renewed,
    several_labels=True,
    is_standardised=True,
)
