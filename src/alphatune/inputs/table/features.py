"""Agreeing what each column of a table is, and which inputs it becomes.

The paper puts the knots at quantiles of the data. Here they follow from a column's mean and deviation, so
that members disclose nothing more.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from statistics import NormalDist
from typing import Any

import numpy as np

from alphatune.inputs.table.categories import agree_category, with_room_for_buckets
from alphatune.problems import Problems
from alphatune.schema import (
    COMMON,
    DATE_CYCLES,
    MAX_FEATURES,
    ColumnProfile,
    Feature,
    Moments,
    Notation,
    Profile,
    TextEncoder,
    fold,
    natural,
)
from alphatune.schema.notation import SERIAL_OF_1970, SERIALS
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import differ_in_unit, other_unit, pooled
from alphatune.wording import by_member, listed

Views = Mapping[str, ColumnProfile]
_LEFT_OUT = {
    "identifier": "it looks like names or record numbers (`task.categorical` would keep it)",
    "text": "it is free text, or few of its values repeat",
    "empty": "it is empty",
}

_NORMAL = np.array([NormalDist().inv_cdf((place + 0.5) / 999) for place in range(999)])
_LEAST_MEAN = 0.1
_USUAL_RAMPS, _MOST_NUMBERS_WITH_RAMPS = 10, 100
"""Ramps would make the network of a wider table many times as slow."""
"""In deviations. A column that is never negative has a lower mean only if it is almost always zero."""

_FAR_BELOW, _FAR_ABOVE = 6.0, 20.0
"""Beyond so many deviations, a usual code for missing is one though no member disclosed it. Long tails reach
further above the mean than below it."""
_FAR_DAYS = 3_653.0

_ALONE, _BESIDE_OTHERS = 2.5, 1.0
_FEWEST_CLASSES = 4


def column_names(profiles: Mapping[str, Profile]) -> list[str]:
    """All members' columns in natural order, so that the order of a file's columns does not matter."""
    return sorted({name for profile in profiles.values() for name in profile.columns}, key=natural)


def agree_features(
    profiles: Mapping[str, Profile], task: TaskTerms, encoder: TextEncoder | None, problems: Problems
) -> tuple[Feature, ...]:
    names = column_names(profiles)
    texts = [name for name in names if name in map(fold, task.text)]
    _check_texts(texts, profiles, problems)
    agreed = {name: _agree_column(name, profiles, task, problems) for name in names if name not in texts}
    classes = len({name for profile in profiles.values() for name in profile.classes})
    alone = not any(agreed.values())
    agreed |= {name: text_feature(name, task, encoder, classes, alone) for name in texts}
    features = with_room_for_buckets(tuple(feature for name in names if (feature := agreed[name])))
    if not features and not problems.found:
        has_text = any(view.kind == "text" for each in profiles.values() for view in each.columns.values())
        advice = ["To learn from a column of free text, name it in `task.text`."] * has_text
        problems.add("No column is left for the model to learn from.", *problems.warnings, *advice)
    if (width := sum(feature.width for feature in features)) > MAX_FEATURES:
        problems.add(
            f"The columns make {width:,} inputs, past the limit of {MAX_FEATURES:,}. "
            f"List some in `task.ignore`{', or lower `task.buckets`' if texts and not encoder else ''}."
        )
    return features


def check_named_columns(profiles: Mapping[str, Profile], task: TaskTerms, problems: Problems) -> None:
    """A misspelt name in `task.ignore` would hand the model a column that it must not see."""
    names = column_names(profiles)
    ignored = [name for profile in profiles.values() for name in profile.ignored]
    known = {*names, *ignored, *map(fold, task.set_apart)}
    for key, given in (("ignore", task.ignore), ("categorical", task.categorical)):
        for name in given:
            if fold(name) not in known:
                hint = _hint(name, names)
                problems.add(f"task.{key}: no member has a column {name!r}. Correct it or remove it.{hint}")


def warn_of_unused_columns(profiles: Mapping[str, Profile], inputs: str, problems: Problems) -> None:
    if others := column_names(profiles):
        problems.warn(
            f"The model is given only the {inputs}, not {listed(map(repr, others))}. "
            "Add those columns to `task.ignore` to confirm."
        )


def _check_texts(names: Iterable[str], profiles: Mapping[str, Profile], problems: Problems) -> None:
    for name in names:
        views = {member: profile.columns.get(name) for member, profile in profiles.items()}
        if others := [member for member, view in views.items() if not view or view.kind != "free_text"]:
            problems.add(f"task.text: {name!r} is not read as free text at {listed(others)}.")
        elif blank := [member for member, view in views.items() if view and view.is_blank]:
            problems.warn(f"Column {name!r} is empty at {listed(blank)}, and counts there as missing.")


def _agree_column(
    name: str, profiles: Mapping[str, Profile], task: TaskTerms, problems: Problems
) -> Feature | None:
    views = {member: profile.columns[name] for member, profile in profiles.items() if name in profile.columns}
    if reason := _reason_to_leave_out(views):
        problems.warn(f"Column {name!r} is left out: {reason}. Add it to `task.ignore` to confirm.")
        return None
    if lacking := [member for member in profiles if member not in views]:
        problems.add(_lacking(name, profiles, list(views), lacking))
        return None
    if any(view.kind == "date" for view in views.values()):
        views = {member: with_serials_as_dates(view) for member, view in views.items()}
    kinds = {member: _broad(view.kind) for member, view in views.items() if view.kind != "empty"}
    coded = [view.has_numeric_codes for member, view in views.items() if kinds.get(member) == "words"]
    if len(set(kinds.values())) > 1 and not (all(coded) and "dates" not in kinds.values()):
        problems.add(
            f"Column {name!r} holds {by_member(kinds)}. "
            "Write it the same way everywhere, or list it in `task.categorical` or `task.ignore`."
        )
        return None
    feature = agree_category(name, profiles, problems) if coded else _quantity(name, views, task, problems)
    return feature.model_copy(update={"notation": Notation.at_any(view.notation for view in views.values())})


def _lacking(name: str, profiles: Mapping[str, Profile], holders: list[str], lacking: list[str]) -> str:
    """The refusal of a column that some members lack. They may have it under another name."""
    theirs = [other for other in profiles[lacking[0]].columns if other not in profiles[min(holders)].columns]
    fault = f"Column {name!r} is held by {listed(holders)} but not by {listed(lacking)}."
    if not theirs:
        return (
            f"{fault} Add it, or list it in `task.ignore` or in the `private` key of each member that has it."
        )
    likeliest = get_close_matches(name, theirs, n=1, cutoff=0)[0]
    old, new = (json.dumps(each, ensure_ascii=False) for each in (likeliest, name))
    return (
        f"{fault} Is it {likeliest!r}? Then set `rename = {{ {old} = {new} }}` for the member {lacking[0]}. "
        "Otherwise add it, or list it in `task.ignore`."
    )


def with_serials_as_dates(view: ColumnProfile) -> ColumnProfile:
    """The profile of a member whose dates were saved as a spreadsheet's numbers. Any other is unchanged."""
    if view.kind != "number" or not view.moments or not SERIALS[0] <= view.moments.mean <= SERIALS[1]:
        return view
    moments = view.moments.model_copy(update={"mean": view.moments.mean - SERIAL_OF_1970})
    reach = math.sqrt(3 * moments.variance)  # That of evenly spread dates.
    period = moments.mean - reach, moments.mean + reach
    return ColumnProfile(kind="date", has_missing=view.has_missing, moments=moments, period=period)


def _broad(kind: str) -> str:
    return {"number": "numbers", "date": "dates"}.get(kind, "words")


def _reason_to_leave_out(views: Views) -> str | None:
    """A member too small to disclose any category does not veto a column in which others have some."""
    kinds = {view.kind for view in views.values()}
    for kind in ("unusable", "identifier"):
        if holders := [member for member, view in views.items() if view.kind == kind]:
            return f"at {listed(holders)}, {views[holders[0]].reason or _LEFT_OUT[kind]}"
    if kinds <= {"text", "category", "empty"} and not any(
        view.categories or view.many for view in views.values()
    ):
        return _LEFT_OUT["empty" if kinds == {"empty"} else "text"]
    return None


def _quantity(name: str, views: Views, task: TaskTerms, problems: Problems) -> Feature:
    is_date = any(view.kind == "date" for view in views.values())
    moments = [view.moments for view in views.values()]
    units = {member: view.unit for member, view in views.items() if view.unit}
    if len(set(units.values())) > 1:
        problems.add(f"Column {name!r} is in {by_member(units)}. Convert it to one unit.")
    elif not is_date and differ_in_unit(moments) and name not in map(fold, task.keep):
        means = {member: f"{view.moments.mean:.3g}" for member, view in views.items() if view.moments}
        problems.add(other_unit(f"Column {name!r}", by_member(means), name))
    if empty := [member for member, view in views.items() if view.kind == "empty"]:
        problems.warn(f"Column {name!r} is empty at {listed(empty)}, and counts there as missing.")
    if not any(moments):
        problems.warn(f"Column {name!r} is not scaled: no member has {COMMON} values to go by.")
    mean, scale = pooled(moments)
    fields = _date_fields(views) if is_date else _number_fields(views, mean, scale)
    return Feature(
        name=name,
        mean=mean,
        scale=scale,
        flag_missing=any(view.has_missing for view in views.values()),
        missing=tuple(sorted({code for view in views.values() for code in view.missing})),
        **fields,
    )


def _number_fields(views: Views, mean: float, scale: float) -> dict[str, Any]:
    has_real_codes = any(view.has_real_codes for view in views.values())
    return {
        "kind": "number",
        "flag_infinite": any(view.has_infinite for view in views.values()),
        "codes_beyond": None if has_real_codes else (mean - _FAR_BELOW * scale, mean + _FAR_ABOVE * scale),
    }


def _date_fields(views: Views) -> dict[str, Any]:
    ends = [day for view in views.values() for day in view.period or ()]
    if not ends:
        return {"kind": "date"}
    return {
        "kind": "date",
        "period": (min(ends), max(ends)),
        "codes_beyond": (min(ends) - _FAR_DAYS, max(ends) + _FAR_DAYS),
        "cycles": tuple(cycle for cycle in DATE_CYCLES if any(cycle in v.cycles for v in views.values())),
    }


def _hint(name: str, others: list[str]) -> str:
    close = get_close_matches(fold(name), others, n=1)
    return f" Is it {close[0]!r}?" if close else ""


def with_ramps(
    features: tuple[Feature, ...], profiles: Mapping[str, Profile], ramps: int | None
) -> tuple[Feature, ...]:
    """The features, with ramps on each number that can use them. A very wide table gets fewer, or none."""
    numbers = {
        feature.name
        for feature in features
        if feature.kind == "number" and not _has_two_values(feature.name, profiles)
    }
    if ramps is None:
        ramps = _USUAL_RAMPS if len(numbers) <= _MOST_NUMBERS_WITH_RAMPS else 0
    room = MAX_FEATURES - sum(feature.width for feature in features)
    count = min(ramps, room // len(numbers)) if numbers else 0
    if count < 1:
        return features
    return tuple(
        each.model_copy(update={"knots": _knots(each.mean / each.scale, count)})
        if each.name in numbers
        else each
        for each in features
    )


def _knots(mean: float, ramps: int) -> tuple[float, ...]:
    """Knots between which lie equal shares of a column, given its mean in deviations.

    The column may be bell-shaped, or skewed as amounts and counts are. So the shares are those of an even
    mixture of the normal and the log-normal distribution that have its mean and deviation.
    """
    values = _NORMAL
    if mean >= _LEAST_MEAN:
        variance = math.log1p(mean**-2)
        values = np.concatenate([values, mean * np.expm1(math.sqrt(variance) * _NORMAL - variance / 2)])
    return tuple(np.quantile(values, (np.arange(ramps + 1) + 0.5) / (ramps + 1)).round(6).tolist())


def _has_two_values(name: str, profiles: Mapping[str, Profile]) -> bool:
    """Whether the moments show a constant, two neighbouring integers, or -1 and 1."""
    parts = [part for profile in profiles.values() if (part := profile.columns[name].moments)]
    if not any(part.variance for part in parts) and len({part.mean for part in parts}) <= 2:
        return True
    low = math.floor(min(part.mean for part in parts))
    return any(all(_lies_on(part, *pair) for part in parts) for pair in ((low, low + 1), (-1, 1)))


def _lies_on(part: Moments, low: float, high: float) -> bool:
    """Values between two ends have this variance only if all are at the ends (Bhatia and Davis 2000)."""
    return math.isclose(part.variance, (part.mean - low) * (high - part.mean), abs_tol=1e-9)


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
    if task.base_model:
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
