"""Trying a proposed task on the members' tables, and taking what that shows into the proposal."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from alphatune.coordinator.agreement import agree
from alphatune.data.roles import title_of
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.table.features import text_columns, text_problems
from alphatune.market_file.consistency import target_problems
from alphatune.problems import Problems, each
from alphatune.proposal import draft
from alphatune.proposal.counts import find_exposure
from alphatune.proposal.draft import Proposal
from alphatune.proposal.renames import find_renames
from alphatune.proposal.survey import Survey, labelled_table, survey
from alphatune.rows.member_data import MemberData, open_data
from alphatune.rows.sources import known_categories
from alphatune.schema import COMMON, Schema, fold
from alphatune.schema.spelling import class_finder, is_genotype
from alphatune.tasks import KINDS
from alphatune.tasks.survival.events import events_beside
from alphatune.terms import MemberConfig, TaskTerms
from alphatune.wording import listed, quoted

_REASONS = {"identifier": "names or record numbers", "text": "free text or rare values", "empty": "empty"}


def examine(
    proposal: Proposal, sources: Mapping[str, Any], folder: Path, keep_kind: bool, find_text: bool
) -> None:
    """Fill in the proposal step by step, so that a draft keeps what was found before a problem."""
    task, doubts = proposal.task, Problems()
    how: dict[str, Any] = dict(proposal.reading)
    first, *others = task.label_columns
    reading = Reading(
        first, task.columns, other_labels=tuple(others), categories=known_categories(task), **how
    )
    tables, in_doubt = _under_one_naming(proposal, sources, reading, doubts)
    found = survey(tables, reading, text_columns(task))
    proposal.ignored = {found.titles[name]: why for name, why in found.uneven.items() if name not in in_doubt}
    _propose_task(proposal, found, keep_kind, find_text)
    configs = {name: MemberConfig(data=table, **how) for name, table in found.tables.items()}

    def opened() -> dict[str, MemberData]:
        left_out = (*proposal.ignored, *in_doubt)
        tried = proposal.task.model_copy(update={"ignore": left_out, "keep": tuple(found.titles)})
        return open_all(configs, tried, folder)

    members = opened()
    _propose_roles(proposal, members, found)
    names_splits = any(len(data.given) > 1 for data in members.values())
    changes = _leave_out_leaks(proposal, members, doubts), _propose_classes(proposal, members)
    if any(changes) or (proposal.task.group and names_splits):
        members = opened()
    proposal.schema = _tried_schema(members, proposal)
    if _propose_exposure(proposal, found):
        members = opened()
        proposal.schema = _tried_schema(members, proposal)
    proposal.ignored |= {found.titles[name]: why for name, why in _left_out(members, proposal).items()}
    if proposal.privacy:
        unfit = draft.propose_declarations(proposal.schema).left_out
        proposal.ignored |= {found.titles[name]: "no private form; give it as a number" for name in unfit}
        _propose_periods(proposal, members)
    doubts.refuse()


def open_all(configs: Mapping[str, MemberConfig], task: TaskTerms, folder: Path) -> dict[str, MemberData]:
    opened = each(lambda name: open_data(name, configs[name], task, seed=0, folder=folder), configs)
    return dict(zip(configs, opened, strict=True))


def agreed_schema(members: Mapping[str, MemberData], task: TaskTerms) -> Schema:
    schema = agree({name: data.profile for name, data in members.items()}, task).schema
    if unfit := [problem for data in members.values() for problem in data.problems(schema)]:
        raise InputError(*unfit)
    return schema


def _tried_schema(members: Mapping[str, MemberData], proposal: Proposal) -> Schema:
    return agreed_schema(members, proposal.task.model_copy(update={"id": None}))


def _propose_exposure(proposal: Proposal, found: Survey) -> bool:
    """Returns whether a count or an amount has got an exposure. A private market keeps it as an input."""
    task, schema = proposal.task, proposal.schema
    if (
        not (schema and schema.has_log_link)
        or task.exposure is not None
        or proposal.start
        or proposal.privacy
    ):
        return False
    taken = {
        *map(fold, (*task.set_apart, *task.categorical, *proposal.ignored, task.time or "", task.id or ""))
    }
    inputs = [column for name, column in found.columns.items() if name not in taken]
    column = find_exposure(found.columns[fold(task.label_columns[0])], inputs)
    if column is None or all(feature.name == column.name for feature in schema.features):
        return False
    proposal.task = task.model_copy(update={"exposure": title_of(column)})
    return True


def _under_one_naming(
    proposal: Proposal, sources: Mapping[str, Any], reading: Reading, doubts: Problems
) -> tuple[dict[str, Table], set[str]]:
    """The tables with the market's names for their columns, and the folded names that are still in doubt."""
    read = each(lambda name: labelled_table(name, sources[name], reading), sources)
    tables, in_doubt = dict(zip(sources, read, strict=True)), set()
    for rename in find_renames(tables, reading.decimal):
        if rename.is_certain:
            proposal.renames.setdefault(rename.member, {})[rename.old] = rename.new
        else:
            doubts.add(rename.refusal)
            in_doubt |= {fold(rename.old), fold(rename.new)}
    for name, names in proposal.renames.items():
        tables[name] = tables[name].as_declared(replace(reading, rename=names))
    return tables, in_doubt


def _propose_task(proposal: Proposal, found: Survey, keep_kind: bool, find_text: bool) -> None:
    task = proposal.task
    labels = [fold(label) for label in task.label_columns]
    inputs = [column for name, column in found.columns.items() if name not in labels]
    events = [*map(title_of, events_beside(found.columns[labels[0]], inputs))] if len(labels) == 1 else []
    kind = task.kind if keep_kind else "survival" if events else found.kind
    usual_event = KINDS[kind].defaults.always.get("task", {}).get("event")
    covered = {fold(word) for name, words in (task.classes or {}).items() for word in (name, *words)}
    proposal.unsigned = found.unsigned
    proposal.unlabelled = sum(rows for word, rows in found.unlabelled.items() if word not in covered)
    proposal.task = task.model_copy(
        update={
            "kind": kind,
            "event": task.event or (usual_event and next(iter(events), usual_event)),
            "categorical": tuple(found.titles[name] for name in found.coded if not proposal.start),
            "text": tuple(found.titles[name] for name in found.prose) if find_text else task.text,
            "missing_labels": "skip" if proposal.unlabelled else "refuse",
        }
    )
    if usual_event and len(events) > 1:
        raise InputError(f"Any of {listed(map(quoted, events))} could be the event. Name it with --event.")
    if not usual_event:
        proposal.ignored |= dict.fromkeys(events, "says which times are censored")
    if proposal.privacy and (task.exposure or task.has_log_link):
        raise InputError(
            "--epsilon: a count or an amount is private only as a normal label with no exposure."
        )
    if problems := [*target_problems(proposal.task), *text_problems(proposal.task)]:
        raise InputError(*problems)


def _propose_roles(proposal: Proposal, members: Mapping[str, MemberData], found: Survey) -> None:
    """Of the columns that every member has, name the one that most of them found for each role."""
    shared = set.intersection(*({*table.titles} for table in found.tables.values()))
    for key in ("group", "time", "id"):
        columns = (getattr(data.roles, key) for data in members.values())
        # A group of plain numbers may be a quantity too, which naming it would take from the model.
        named = (column for column in columns if column and (key != "group" or column.kind() != "number"))
        votes = Counter(column.name for column in named if column.name in shared)
        if votes and getattr(proposal.task, key) is None:
            proposal.task = proposal.task.model_copy(update={key: found.titles[votes.most_common(1)[0][0]]})


def _leave_out_leaks(proposal: Proposal, members: Mapping[str, MemberData], doubts: Problems) -> bool:
    """Returns whether any column is left out for certain. One that is in doubt is refused."""
    leaks = [leak for data in members.values() for leak in data.leaks]
    leaks = [leak for leak in leaks if leak.column.name not in map(fold, proposal.task.keep)]
    certain = {leak.column.name: leak for leak in leaks if leak.is_certain}
    proposal.ignored |= {title_of(leak.column): f"it {leak.reason}" for leak in certain.values()}
    texts = tuple(title for title in proposal.task.text if fold(title) not in certain)
    proposal.task = proposal.task.model_copy(update={"text": texts})
    in_doubt = {leak.column.name: leak for leak in reversed(leaks) if leak.column.name not in certain}
    doubts.add(*(leak.refusal for leak in in_doubt.values()))
    return bool(certain)


def _propose_classes(proposal: Proposal, members: Mapping[str, MemberData]) -> bool:
    """Returns whether it lists the classes, since some are rare at each member and common in all."""
    if proposal.start or not any(data.rare_classes for data in members.values()):
        return False
    index_of = class_finder(sorted({name for data in members.values() for name in data.profile.classes}))
    disclosed = {fold(name) for data in members.values() for name in data.profile.classes}
    rare = Counter[str]()
    for data in members.values():
        for name, held in data.rare_classes.items():
            if fold(name) not in disclosed or (is_genotype(name) and index_of(name) is None):
                rare[name if is_genotype(name) else fold(name)] += held
    hidden = list(rare.values())
    if not hidden or min(hidden) < COMMON:
        return False
    # Listing the classes would hide it if two members spelt one class differently, so that is judged first.
    whole = {
        name: data.profile.model_copy(update={"classes": data.classes}) for name, data in members.items()
    }
    classes = agree(whole, proposal.task.model_copy(update={"id": None})).schema.classes
    proposal.task = proposal.task.model_copy(update={"classes": {name: (name,) for name in classes}})
    return True


def _left_out(members: Mapping[str, MemberData], proposal: Proposal) -> dict[str, str]:
    assert proposal.schema
    used, task = {feature.name for feature in proposal.schema.features}, proposal.task
    reasons: dict[str, str] = {}
    for data in members.values():
        for name, view in data.profile.columns.items():
            if name not in used and task.start and view.kind != "identifier":
                reasons[name] = "the earlier model has no input for it"
            elif name not in used:
                reasons[name] = view.reason or _REASONS.get(view.kind) or reasons.get(name, _REASONS["text"])
    return {
        name: reason
        for name, reason in reasons.items()
        if name not in map(fold, (task.id or "", task.group or ""))
    }


def _propose_periods(proposal: Proposal, members: Mapping[str, MemberData]) -> None:
    """Under privacy the terms declare where the held-out periods begin, and the rows do not."""
    dated = [data for data in members.values() if data.times is not None and data.roles.time]
    if not (proposal.task.time and dated):
        return
    times = np.concatenate([data.times for data in dated if data.times is not None])
    starts = np.nanquantile(times, [0.6, 0.8], method="higher")
    is_date = any(data.roles.time and data.roles.time.cells.has_words for data in dated)
    written = [str(np.datetime64(int(start), "D")) if is_date else f"{start:.15g}" for start in starts]
    proposal.task = proposal.task.model_copy(update={"held_out_from": tuple(written)})
