"""`init`: a commented market file, proposed from a look at the members' files."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from alphatune.errors import InputError
from alphatune.schema import Kind, Profile, Schema, fold
from alphatune.terms import MemberConfig, TaskTerms
from alphatune.terms.consistency import roster_problems
from alphatune.terms.keys import MAX_MEMBERS
from alphatune.terms.task import TASK_KINDS

if TYPE_CHECKING:
    from alphatune.member.data.survey import Survey

RESERVE = 100
_REASONS = {"identifier": "names or record numbers", "text": "free text or rare values", "empty": "empty"}

_TEMPLATE = """\
# See the plan and its cost with `alphatune check`, then settle the market with `alphatune run`.

preset = "recommended"  # or "paper"
seed = 0
rounds = 30

[task]
{task}

[rules]
currency = "USD"
# The price of influence. With {count} members, a lone bid of {halfway} goes about halfway to full control
# of the model. Set it to about a tenth of what a better model is worth to a typical member.
reserve = "{reserve}.00"

# Paths are relative to this file. Each member's rows are split 60/20/20 into training, validation and
# test rows, unless it also has `validation` and `test` files. Nobody pays until somebody bids.
{members}"""


def init(
    files: Iterable[str | os.PathLike[str]],
    label: str = "label",
    out: str | os.PathLike[str] = Path("market.toml"),
    *,
    kind: Kind | None = None,
    columns: Sequence[str] | None = None,
    classes: Mapping[str, Sequence[object]] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
) -> Path:
    """Writes a market with a member for each file, once it has seen that they can agree a schema."""
    from alphatune.member.data.survey import survey
    from alphatune.member.data.table import Reading

    out, members = Path(out), _name_members([Path(file) for file in files])
    if os.path.lexists(out):
        raise InputError(f"{out}: it exists already. Remove it, or choose another name.")
    how: dict[str, Any] = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "sheet": sheet}
    found = survey(members, Reading(label, tuple(columns) if columns else None, **how))
    keys = {"label": label, "columns": columns or None, "classes": classes, "categorical": found.coded}
    kind = kind or ("classification" if classes else found.kind)
    task = TaskTerms.model_validate(keys | {"kind": kind, "ignore": list(found.uneven)})
    profiles, schema = _rehearse(
        {name: MemberConfig(data=path, **how) for name, path in members.items()}, task
    )
    text = _TEMPLATE.format(
        task="\n".join(_task_lines(task, found, found.uneven | _left_out(profiles, schema), schema)),
        count=len(members),
        halfway=f"{RESERVE * len(members):,}",
        reserve=RESERVE,
        members="\n".join(_member_table(name, path, out, how) for name, path in members.items()),
    )
    try:
        content = text.encode()
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("xb") as file:
            file.write(content)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{out}: it cannot be written ({error}).") from None
    return out


def _name_members(paths: list[Path]) -> dict[str, Path]:
    """By the name of the file, else of its folder, else both with the suffix."""
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError("A file is listed twice. Give each member's file once.")
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    namings = (
        [path.name if path.is_dir() else path.stem for path in whole],
        [path.parent.name for path in whole],
        [f"{path.parent.name}-{path.name}" for path in whole],
    )
    numbered = [f"member-{number}" for number in range(1, len(paths) + 1)]
    for names in (*namings, numbered):
        if len(set(names)) == len(names) and not any(roster_problems(names)):
            return dict(zip(names, paths, strict=True))
    raise InputError(
        f"A market needs a file for each of 2 to {MAX_MEMBERS} members, not {len(paths)}. "
        "`alphatune split` divides one data set among several."
    )


def _rehearse(configs: Mapping[str, MemberConfig], task: TaskTerms) -> tuple[dict[str, Profile], Schema]:
    from alphatune.coordinator.agreement import agree
    from alphatune.member.data import open_data
    from alphatune.problems import each

    opened = each(lambda name: open_data(name, configs[name], task, seed=0).profile, configs)
    profiles = dict(zip(configs, opened, strict=True))
    return profiles, agree(profiles, task).schema


def _left_out(profiles: Mapping[str, Profile], schema: Schema) -> dict[str, str]:
    used = {feature.name for feature in schema.features}
    reasons: dict[str, str] = {}
    for profile in profiles.values():
        for name, view in profile.columns.items():
            if name not in used:
                reasons[name] = view.reason or _REASONS.get(view.kind) or reasons.get(name, _REASONS["text"])
    return reasons


def _task_lines(task: TaskTerms, found: "Survey", ignored: Mapping[str, str], schema: Schema) -> list[str]:
    others = " or ".join(_toml(kind) for kind in TASK_KINDS if kind != task.kind)
    lines = [
        f"label = {_toml(task.label)}",
        f'kind = "{task.kind}"  # or {others}',
        f'model = "{task.model_for(schema.form)}"  # linear, mlp, cnn, or "package.module:factory"',
    ]
    if task.columns:
        lines.append(f"columns = {_toml(task.columns)}  # the files have no header")
    if task.classes:
        pairs = ", ".join(f"{_toml(name)} = {_toml(labels)}" for name, labels in task.classes.items())
        lines.append(f"classes = {{ {pairs} }}")
    elif 0 < len(schema.classes) <= 20:
        lines.append(f"# The classes are {_toml(schema.classes)}. To merge some, set `classes`.")
    if found.coded:
        lines.append(f"categorical = {_toml([found.titles[name] for name in found.coded])}  # codes")
    for name in found.repeating[:1]:
        lines.append(f"# group = {_toml(found.titles[name])}  # keeps the rows that share it in one split")
    entries = [f"    {_toml(found.titles[fold(name)])},  # {reason}" for name, reason in ignored.items()]
    lines.append("# Columns that the model must not see. Add any that is known only after the label is.")
    return [*lines, "ignore = [", *entries, "]"] if entries else [*lines, "ignore = []"]


def _member_table(name: str, path: Path, out: Path, how: Mapping[str, str | None]) -> str:
    # Folders are resolved first, since `..` in the file would be followed from behind any link.
    real = path.absolute().parent.resolve() / path.name
    try:
        relative = Path(os.path.relpath(real, out.absolute().parent.resolve()))
    except ValueError:  # On another drive.
        relative = real
    keys = {"data": relative.as_posix(), **how, "bid": "0.00"}
    lines = [f"{key} = {_toml(value)}\n" for key, value in keys.items() if value is not None]
    return f"[members.{_toml(name)}]\n" + "".join(lines)


def _toml(value: str | Sequence[str]) -> str:
    """JSON's strings and lists are TOML's, except that TOML also wants DEL escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
