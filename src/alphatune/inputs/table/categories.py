"""Agreeing a column of categories: which values and spellings have inputs, and whether others are hashed."""

from collections import Counter
from collections.abc import Mapping

from alphatune.problems import Problems
from alphatune.schema import MAX_CATEGORIES, MAX_FEATURES, ColumnProfile, Feature, Profile, fold, natural
from alphatune.schema.spelling import MISSING
from alphatune.wording import by_member

_FEWEST_BUCKETS, _MOST_BUCKETS = 256, 8192
_BUCKETS_PER_CODE = 4
_MEANINGFUL_GAPS = {"-", "na", "none", "nil"}
"""The words for a missing cell that are also common as values, such as a negative test or North America."""


def agree_category(name: str, profiles: Mapping[str, Profile], problems: Problems) -> Feature:
    views = {member: profile.columns[name] for member, profile in profiles.items()}
    held = {member: set(view.categories) for member, view in views.items() if view.categories}
    categories = set().union(*held.values())
    buckets = _buckets(name, profiles, len(categories))
    if len(categories) > MAX_CATEGORIES:
        categories = set()
    several = [values for values in held.values() if len(values) > 1]
    richest = max(several, key=len) if several else set()
    if not buckets and any(values.isdisjoint(richest) for values in several):
        listing = by_member({member: "/".join(sorted(values)[:5]) for member, values in held.items()})
        problems.warn(
            f"Column {name!r} has different values by member: {listing}. "
            "If they mean the same, spell them alike."
        )
    return Feature(
        name=name,
        kind="category",
        categories=tuple(sorted(categories, key=natural)),
        spellings=_spellings(list(views.values())) if categories else (),
        buckets=buckets,
        missing=tuple(sorted({text for view in views.values() for text in view.missing} - categories)),
        flag_missing=any(view.has_missing for view in views.values()),
    )


def _buckets(name: str, profiles: Mapping[str, Profile], categories: int) -> int:
    """The number of buckets, or 0 if nothing is hashed. Most values are rare at any small member."""
    views = [(profile.columns[name], profile.rows.train) for profile in profiles.values()]
    has_most_rows = 2 * sum(rows for view, rows in views if view.many) >= sum(rows for _, rows in views)
    has_unknown_codes = any(view.kind == "number" for view, _ in views)
    if not (has_most_rows or has_unknown_codes) and 0 < categories <= MAX_CATEGORIES:
        return 0
    codes = max(view.many for view, _ in views)
    if categories > MAX_CATEGORIES or has_unknown_codes:
        codes = max(codes, 1 << categories.bit_length())
    return min(max(_BUCKETS_PER_CODE * codes, _FEWEST_BUCKETS), _MOST_BUCKETS)


def with_room_for_buckets(features: tuple[Feature, ...]) -> tuple[Feature, ...]:
    """The features, with fewer buckets where many hashed columns would pass the limit on inputs."""
    most = _MOST_BUCKETS
    while sum(feature.width for feature in features) > MAX_FEATURES and most > _FEWEST_BUCKETS:
        most //= 2
        features = tuple(each.model_copy(update={"buckets": min(each.buckets, most)}) for each in features)
    return features


def _spellings(views: list[ColumnProfile]) -> tuple[str, ...]:
    """The spellings that get an input of their own, beside that of the category to which they fold.

    Those are the ones that most members write beside a rival, and any that is unlikely to be a slip.
    """
    writers = Counter(word for view in views for word in {*map(_word, view.spellings)})
    holders = Counter(word for view in views for word in (*view.categories, *[""] * view.has_missing))
    written = {text for view in views for text in view.spellings}
    apart = {
        _word(text) for text in written if 2 * writers[_word(text)] > holders[_word(text)] or _is_meant(text)
    }
    return tuple(sorted(text for text in written if _word(text) in apart))


def _word(text: str) -> str:
    return "" if fold(text) in MISSING else fold(text)


def _is_meant(text: str) -> bool:
    """Whether a spelling is like AA or AaBb, and not like MALE or Male."""
    if not _word(text):
        return fold(text) in _MEANINGFUL_GAPS
    return len(text) <= 2 or text not in (text.lower(), text.upper(), text.title(), text.capitalize())
