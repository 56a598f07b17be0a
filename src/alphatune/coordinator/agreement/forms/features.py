"""Agreeing what each column of a table is, and whether the model sees it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from alphatune.coordinator.agreement.scaling import differ_in_unit, pooled
from alphatune.problems import Problems, by_member, listed
from alphatune.schema import (
    COMMON,
    MAX_CATEGORIES,
    MAX_FEATURES,
    ColumnProfile,
    Feature,
    Profile,
    TextEncoder,
    fold,
    natural,
)
from alphatune.terms import TaskTerms
from alphatune.terms.text import text_feature

Views = Mapping[str, ColumnProfile]
_LEFT_OUT = {
    "identifier": "it looks like names or record numbers (`task.categorical` would keep it)",
    "text": "it is free text, or few of its values repeat",
    "empty": "it is empty",
}


def column_names(profiles: Mapping[str, Profile]) -> list[str]:
    """All members' columns in natural order, so that the order of a file's columns does not matter."""
    return sorted({name for profile in profiles.values() for name in profile.columns}, key=natural)


def agree_features(
    profiles: Mapping[str, Profile], task: TaskTerms, encoder: TextEncoder | None, problems: Problems
) -> tuple[Feature, ...]:
    names = column_names(profiles)
    texts = [name for name in names if name in map(fold, task.text)]
    _check_texts(texts, profiles, problems)
    agreed = {name: _agree_column(name, profiles, problems) for name in names if name not in texts}
    classes = len({name for profile in profiles.values() for name in profile.classes})
    alone = not any(agreed.values())
    agreed |= {name: text_feature(name, task, encoder, classes, alone) for name in texts}
    features = tuple(feature for name in names if (feature := agreed[name]))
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


def _agree_column(name: str, profiles: Mapping[str, Profile], problems: Problems) -> Feature | None:
    views = {member: profile.columns[name] for member, profile in profiles.items() if name in profile.columns}
    if reason := _reason_to_leave_out(views):
        problems.warn(f"Column {name!r} is left out: {reason}. Add it to `task.ignore` to confirm.")
        return None
    if lacking := [member for member in profiles if member not in views]:
        theirs = [
            other for other in profiles[lacking[0]].columns if other not in profiles[min(views)].columns
        ]
        problems.add(
            f"Column {name!r} is held by {listed(views)} but not by {listed(lacking)}. "
            f"Add it, rename it, or list it in `task.ignore`.{_hint(name, theirs)}"
        )
        return None
    kinds = {member: _broad(view.kind) for member, view in views.items() if view.kind != "empty"}
    if len(set(kinds.values())) > 1:
        problems.add(
            f"Column {name!r} holds {by_member(kinds)}. "
            "Write it the same way everywhere, or list it in `task.categorical` or `task.ignore`."
        )
        return None
    return (_category if "words" in kinds.values() else _quantity)(name, views, problems)


def _broad(kind: str) -> str:
    return {"number": "numbers", "date": "dates"}.get(kind, "words")


def _reason_to_leave_out(views: Views) -> str | None:
    """A member too small to disclose any category does not veto a column in which others have some."""
    kinds = {view.kind for view in views.values()}
    for kind in ("unusable", "identifier"):
        if holders := [member for member, view in views.items() if view.kind == kind]:
            return f"at {listed(holders)}, {views[holders[0]].reason or _LEFT_OUT[kind]}"
    if kinds <= {"text", "category", "empty"} and not any(view.categories for view in views.values()):
        return _LEFT_OUT["empty" if kinds == {"empty"} else "text"]
    return None


def _category(name: str, views: Views, problems: Problems) -> Feature:
    held = {member: set(view.categories) for member, view in views.items() if view.categories}
    categories = sorted(set().union(*held.values()), key=natural)
    if len(categories) > MAX_CATEGORIES:
        problems.add(
            f"Column {name!r} has {len(categories):,} categories, past the limit of {MAX_CATEGORIES:,}. "
            "Merge some, or list it in `task.ignore`."
        )
    several = [values for values in held.values() if len(values) > 1]
    richest = max(several, key=len) if several else set()
    if any(values.isdisjoint(richest) for values in several):
        listing = by_member({member: "/".join(sorted(values)[:5]) for member, values in held.items()})
        problems.warn(
            f"Column {name!r} has different values by member: {listing}. "
            "If they mean the same, spell them alike."
        )
    flag = any(view.has_missing for view in views.values())
    return Feature(name=name, kind="category", categories=tuple(categories), flag_missing=flag)


def _quantity(name: str, views: Views, problems: Problems) -> Feature:
    is_date = any(view.kind == "date" for view in views.values())
    moments = [view.moments for view in views.values()]
    units = {member: view.unit for member, view in views.items() if view.unit}
    if len(set(units.values())) > 1:
        problems.add(f"Column {name!r} is in {by_member(units)}. Convert it to one unit.")
    elif not is_date and differ_in_unit(moments):
        means = {member: f"{view.moments.mean:.3g}" for member, view in views.items() if view.moments}
        problems.warn(f"Column {name!r} averages {by_member(means)}. Check that the unit is the same.")
    if empty := [member for member, view in views.items() if view.kind == "empty"]:
        problems.warn(f"Column {name!r} is empty at {listed(empty)}, and counts there as missing.")
    if not any(moments):
        problems.warn(f"Column {name!r} is not scaled: no member has {COMMON} values to go by.")
    mean, scale = pooled(moments)
    flag = any(view.has_missing for view in views.values())
    return Feature(name=name, kind="date" if is_date else "number", mean=mean, scale=scale, flag_missing=flag)


def _hint(name: str, others: list[str]) -> str:
    close = get_close_matches(fold(name), others, n=1)
    return f" Is it {close[0]!r}?" if close else ""
