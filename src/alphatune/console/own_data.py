"""What the check of the member's data found, and what its node has sent, in words."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from alphatune.console.standing import Standing
from alphatune.records import member_log
from alphatune.records.member_log import SentReply
from alphatune.report.notation import moment
from alphatune.report.tables import Cell, Section, Table
from alphatune.schema import Profile, fold
from alphatune.schema.profile import ColumnProfile
from alphatune.wording import counted, listed

_MOST_COLUMNS = 200
_READ_AS = {"number": "numbers", "date": "dates", "category": "categories", "free_text": "free text"}
_LEFT_OUT = {"text": "it is free text", "identifier": "it identifies rows", "empty": "it is empty"}

_HELP = "Measures of help", "How much each member's data improves your score."
_GRADIENTS = "Gradients", "The direction in which a model would have to change to fit your rows better."
_SUMS = "Masked sums", "Totals for the trees, which are noise until all the members' are added up."
_SCORES = "Scores", "How well each model does on the rows that you hold back."
_WORK = "Counts of work", "How many examples you processed for your own models, which stay here."
_ANSWERS = {
    "describe": (
        "A description of your data",
        "Its columns, averages, common categories and number of rows.",
    ),
    "agree": ("Your node's consent", "That it can meet the terms, with keyed digests that show shared rows."),
    "train": ("Model updates", "How a shared model changed when it was trained on your rows."),
    "pilot-gradient": _GRADIENTS,
    "compare": _HELP,
    "project": _HELP,
    "evaluate": ("Scores for tuning", "A shared model's score on rows that you hold back, or its gradient."),
    "count-rows": _SUMS,
    "grow-trees": _SUMS,
    "score-trees": _SCORES,
    "assess": _SCORES,
    "train-alone": _WORK,
    "personalise": _WORK,
    "commit": ("Your sealed decision", "A seal that hides your offer, or word that you withdraw."),
    "reveal": ("Your opened offer", "Its amounts, once every member had sealed its own."),
}
"""What each kind of answer is called, and what it holds."""
_PRIVATE_ANSWERS = _ANSWERS | {
    "describe": ("A description of your data", "What the terms declare, and the expected number of rows."),
    "agree": ("Your node's consent", "That it can meet the terms."),
    "evaluate": _GRADIENTS,
    "assess": ("Privacy spent", "How much of your privacy budget has been used. Your scores stay here."),
}


@dataclass(frozen=True)
class Check:
    verdict: Section
    """Its points are the warnings."""
    sections: list[Section]
    disclosure: str


def check(standing: Standing) -> Check:
    last = {each.request: each.body for each in member_log.read_log(standing.out)}
    agreed, profile = standing.state.recorded.agreed, standing.node.profile
    if not profile and "describe" in last:
        profile = Profile.model_validate_json(json.dumps(json.loads(last["describe"])["profile"]))
    if not profile:
        return Check(Section("Your data has not been read yet", ["Your node reads it as it starts."]), [], "")
    warnings = [*dict.fromkeys((*standing.node.warnings, *(agreed.warnings if agreed else ())))]
    title, fit = "Your data has been read", "Whether it fits the others' shows once all have connected."
    if agreed and standing.name in agreed.members:
        title, fit = "Your data fits the terms", "It also fits the other members' data."
    title += f", with {counted(len(warnings), 'warning')}" * bool(warnings)
    if problems := json.loads(last.get("agree", "{}")).get("problems"):
        title, fit = "Your data does not fit the terms", "The market cannot begin until this is mended."
        warnings = [*problems, *warnings]
    rows, about = profile.rows, "about " * bool(standing.terms.privacy)
    split = (
        f"The models learn from {about}{counted(rows.train, 'row')}. Another {about}{rows.validation:,} "
        f"measure who helps you and choose among your models, and {about}{rows.test:,} are kept for the "
        "final scores."
    )
    disclosure = json.dumps(profile.model_dump(mode="json"), ensure_ascii=False, indent=2)
    return Check(Section(title, [fit, split], points=warnings), _columns(standing, profile), disclosure)


def sent(standing: Standing) -> Section:
    """Everything in the node's log, which it writes before an answer leaves."""
    names, groups = _PRIVATE_ANSWERS if standing.terms.privacy else _ANSWERS, defaultdict(list)
    for reply in member_log.read_log(standing.out):
        groups[names.get(reply.request, (f"Answers to “{reply.request}”", ""))].append(reply)
    if not groups:
        return Section("Nothing has left this machine", ["Your node has not been asked anything yet."])
    rows = [
        (
            title,
            Cell(meaning),
            f"{len(replies):,}",
            f"{numbers:,}" if (numbers := sum(map(_numbers, replies))) else "",
            moment(datetime.fromisoformat(replies[-1].time)),
        )
        for (title, meaning), replies in groups.items()
    ]
    header = ("what was sent", "what it holds", "times", "numbers", "last sent")
    risk = (
        "Updates and gradients carry noise, which limits what they can reveal about any one row."
        if standing.terms.privacy
        else "They are worked out from your rows and carry no noise, so they can reveal something about them."
    )
    count = counted(sum(map(len, groups.values())), "answer")
    sentences = ["All of them went to the operator, and each was logged here before it left.", risk]
    return Section(
        f"{count} left this machine, and no rows", sentences, Table("sent", header, rows, header[1:2])
    )


def _columns(standing: Standing, profile: Profile) -> list[Section]:
    is_private = bool(standing.terms.privacy)
    own = {"private, for your own models": standing.node.private, "your baseline": standing.node.baseline}
    rows = [
        (name, role, "its name" if fold(name) in profile.ignored else "nothing, not even its name")
        for role, names in own.items()
        for name in names
    ]
    kept = {fold(name) for name, *_ in rows}
    rows += [(name, *_column(column, is_private)) for name, column in profile.columns.items()]
    rows += [(name, "left out, as the terms say", "its name") for name in profile.ignored if name not in kept]
    header = ("column", "read as", "the operator is told")
    note = f"The first {_MOST_COLUMNS} of {len(rows):,} are listed." * (len(rows) > _MOST_COLUMNS)
    columns = Section("Your columns", [], Table("columns", header, rows[:_MOST_COLUMNS], header, note=note))
    classes = listed(f"{name} ({counted(count, 'row')})" for name, count in profile.classes.items())
    told = Section("Your classes", [f"The operator is told the training rows of each class: {classes}."])
    return [columns] * bool(rows) + [told] * bool(classes and not is_private)


def _column(column: ColumnProfile, is_private: bool) -> tuple[str, str]:
    if column.kind not in _READ_AS:
        return f"left out: {_LEFT_OUT.get(column.kind, column.reason)}", "its name"
    told = "its name"
    if is_private:
        told = "what the terms declare"
    elif column.categories:
        told = f"its common values: {listed(column.categories)}"
    elif column.moments:
        told = "its count, average, spread and usual range"
    return _READ_AS[column.kind] + ", some missing" * (column.has_missing and not is_private), told


def _numbers(reply: SentReply) -> int:
    """The log has each array as its type, its shape in brackets and its hash."""
    shapes = (each[each.index("[") : each.index("]") + 1] for each in reply.arrays.values())
    return sum(math.prod(json.loads(shape)) for shape in shapes)
