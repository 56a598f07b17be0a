"""Classification, in which each row has one of several classes.

Agreeing the classes must tell members with different classes from members with different spellings.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import COMMON, MAX_CLASSES, Profile, Schema, fold, is_number, natural
from alphatune.schema.formulas import could_run
from alphatune.schema.spelling import class_finder, is_genotype
from alphatune.tasks.kind import TaskKind
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles
from alphatune.wording import by_member, listed

_ANSWERS = [
    frozenset(pair.split())
    for pair in ("yes no", "y n", "true false", "t f", "positive negative", "pos neg", "ja nein", "oui non")
]
_REMEDY = "Say which labels make each class in `task.classes`, such as { no = [0, 'No'], yes = [1, 'Yes'] }."


class ClassTargets:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        classes = _agree_classes(profiles, task, problems)
        fields = {"classes": tuple(classes), "class_counts": tuple(classes.values())}
        positive, spellings = _positive(list(classes), task, problems), _spellings(profiles, classes)
        return fields | {"positive_class": positive, "class_spellings": spellings}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        index_of = class_finder(schema.classes)
        if unknown := [name for name in profile.classes if index_of(name) is None]:
            yield f"the pinned schema has no class {listed(map(repr, unknown))}"

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        def counts(profile: Profile) -> str:
            return listed((f"{name}: {rows:,}" for name, rows in profile.classes.items()), 4)

        return [Comparison.of(schema.label, f"label: {listed(schema.classes, 10)}", profiles, counts)]


def is_padded(written: str, number: str) -> bool:
    """Whether the text is the number with a plus sign or zeros in front."""
    return written != number and re.fullmatch(rf"\+?0*{re.escape(number)}", written) is not None


def _spellings(profiles: Profiles, classes: Mapping[str, int]) -> dict[str, str]:
    """A class is spelt as the member with most of it spells it."""
    padded = {name for profile in profiles.values() for name in profile.class_spellings}
    found = {
        name: max(profiles.values(), key=lambda each: each.classes.get(name, 0)).class_spellings.get(
            name, name
        )
        for name in classes
        if name in padded
    }
    return {name: written for name, written in found.items() if is_padded(written, name)}


def _positive(classes: list[str], task: TaskTerms, problems: Problems) -> str | None:
    if task.positive is None:
        return None
    index = class_finder(classes)(task.positive)
    found = None if index is None else classes[index]
    if found is None or len(classes) > 2:
        problems.add(
            f"task.positive: it must name one of two classes, and they are {listed(map(repr, classes))}. "
            "Correct it, or merge the classes into two in `task.classes`."
        )
    return found


def _agree_classes(profiles: Mapping[str, Profile], task: TaskTerms, problems: Problems) -> dict[str, int]:
    """Training rows by class, in natural order. A class is spelt as the member with most of it spells it."""
    spelling, apart = {name: name for name in task.classes or ()}, _told_apart_by_case(profiles)
    counts: Counter[str] = Counter()
    held = [item for profile in profiles.values() for item in profile.classes.items()]
    for name, rows in sorted(held, key=lambda item: (-item[1], item[0])):
        counts[spelling.setdefault(name if task.classes or fold(name) in apart else fold(name), name)] += rows
    classes = {name: counts[name] for name in sorted(spelling.values(), key=natural)}
    if not task.classes:
        _compare_labels(profiles, problems)
    if formulas := [name for name in classes if could_run(name)]:
        problems.add(
            f"task.label: a spreadsheet would run the class {listed(map(repr, formulas))} in a file of "
            f"predictions. Name every class in `task.classes`, as in {{ other = {formulas[0]!r}, ... }}."
        )
    if not 2 <= len(counts) <= MAX_CLASSES:
        problems.add(
            f"task.label: a market needs 2 to {MAX_CLASSES:,} classes, and the members together have "
            f"{len(counts):,}: {listed(map(repr, counts))}."
        )
    if rare := [name for name, rows in classes.items() if rows < COMMON]:
        problems.warn(
            f"Fewer than {COMMON} training rows have the class {listed(map(repr, rare))}. "
            "If that is a misspelling, correct it or merge it in `task.classes`."
        )
    return classes


def _told_apart_by_case(profiles: Mapping[str, Profile]) -> set[str]:
    """The folded labels whose spellings are different classes: genotypes, and an alphabet's letters."""
    labels = {name for profile in profiles.values() for name in profile.classes}
    is_alone = len({*map(fold, labels)}) == 1
    apart = {
        fold(name)
        for name in filter(is_genotype, labels)
        if is_alone or not (name.isupper() or name.islower())
    }
    for profile in profiles.values():
        apart |= {word for word, count in Counter(map(fold, profile.classes)).items() if count > len(word)}
    return apart


def _compare_labels(profiles: Mapping[str, Profile], problems: Problems) -> None:
    sets = {frozenset(map(fold, profile.classes)) for profile in profiles.values()}
    labels = frozenset().union(*sets)
    listing = by_member({name: "/".join(list(profile.classes)[:10]) for name, profile in profiles.items()})
    if _have_two_codes(sets - {frozenset()}):
        problems.add(f"The members seem to write the same labels differently: {listing}. {_REMEDY}")
    # A member that uses every label shows that they are all one code.
    elif labels not in sets and any(itertools.starmap(_may_be_two_codes, itertools.permutations(sets, 2))):
        problems.warn(
            f"The members' labels differ, and make {len(labels)} classes: {listing}. "
            "If some mean the same, merge them in `task.classes`."
        )


def _have_two_codes(sets: Set[frozenset[str]]) -> bool:
    """Whether two members clearly write the same labels differently, without going through every pair.

    That is numbers against words, yes and no against anything else, 0 and 1 against -1 and 1 or against 1
    and 2, or punctuation.
    """
    numbers = {label for label in frozenset().union(*sets) if is_number(label)}
    numbers_against_words = any(own <= numbers for own in sets) and any(map(numbers.isdisjoint, sets))
    answers = any(
        any(_answers_with(pair, own) for own in sets) and any(map(pair.isdisjoint, sets)) for pair in _ANSWERS
    )
    signs_against_bits = {frozenset({"-1", "1"}), frozenset({"0", "1"})} <= sets
    from_one = {own for own in sets if len(own) > 1} == {frozenset({"0", "1"}), frozenset({"1", "2"})}
    return numbers_against_words or answers or signs_against_bits or from_one or _differ_in_punctuation(sets)


def _differ_in_punctuation(sets: Set[frozenset[str]]) -> bool:
    """Whether two members each have a label that the other has only with other punctuation."""
    spellings = defaultdict(set)
    for label in frozenset().union(*sets):
        spellings[_bare(label)].add(label)
    return any(
        ours - theirs and theirs - ours
        for alike in spellings.values()
        if len(alike) > 1
        for ours, theirs in itertools.combinations({own & alike for own in sets}, 2)
    )


def _may_be_two_codes(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    """No label in common, or two different pairs, such as 1 and 2 against 2 and 3."""
    return len(ours) > 1 and (ours.isdisjoint(theirs) or len(ours) == len(theirs) == 2)


def _answers_with(pair: frozenset[str], labels: frozenset[str]) -> bool:
    """A lone letter may be one class of an alphabet."""
    return labels == pair or (labels < pair and all(len(label) > 1 for label in labels))


def _bare(label: str) -> str:
    return re.sub(r"(?<=\w)[ _-](?=\w)|\.$", "", label)


_OF_THE_POSITIVE_CLASS = ("positive_recall", "positive_precision")

KIND = TaskKind(
    __name__,
    ClassTargets(),
    has_trees=True,
    has_evidence=True,
    metrics=(
        *("loss", "accuracy", "f1", "precision", "recall", "auc", "average_precision"),
        *_OF_THE_POSITIVE_CLASS,
        "calibration_error",
    ),
    headline=lambda schema: "average_precision" if schema.has_rare_class else "accuracy",
    undefined_metrics=lambda schema: _OF_THE_POSITIVE_CLASS if schema.positive is None else (),
    has_classes=True,
    has_thresholds=True,
)
