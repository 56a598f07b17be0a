"""`init`: a commented market file, proposed from a look at the members' files."""

import hashlib
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

from alphatune.errors import InputError
from alphatune.market_file.consistency import roster_problems, target_problems
from alphatune.proposal import draft
from alphatune.proposal.draft import USUAL_BASE_MODEL, Proposal, ProposedStart, model_from
from alphatune.schema import Distribution, fold
from alphatune.schema.notation import DateOrder
from alphatune.tasks import KINDS
from alphatune.terms import MemberConfig, TaskTerms
from alphatune.terms.database import Database, Source, as_sources
from alphatune.terms.keys import MAX_MEMBERS
from alphatune.terms.values import choices_in_place_of

_DRAFT = "# A draft with problems, which `alphatune check` lists. `init` replaces it until it is edited: {}\n"


def init(
    files: Iterable[str | os.PathLike[str]],
    label: str | Sequence[str] = "label",
    out: str | os.PathLike[str] = Path("market.toml"),
    *,
    kind: str | None = None,
    event: str | None = None,
    event_values: Sequence[Any] = (),
    weight: str | None = None,
    distribution: str | None = None,
    exposure: str | None = None,
    keep: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    classes: Mapping[str, Sequence[object]] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: DateOrder | None = None,
    sheet: str | None = None,
    query: str | Sequence[str] | None = None,
    epsilon: float | None = None,
    text: str | Sequence[str] | None = None,
    encoder: str | os.PathLike[str] | None = None,
    base_model: str | os.PathLike[str] | None = None,
    start_from: str | os.PathLike[str] | None = None,
) -> Path:
    """Write a market with a member for each file, and see that they can agree a schema.

    If they cannot, the file is still written, as a draft in which to follow the advice of the `InputError`.
    With `epsilon` the market is private, and its declarations are proposed too. Without `text`, the
    columns that hold sentences are proposed as text. `encoder` is the hub name or folder of a model for them.
    Files of text alone get a language model, as do any with `base_model`, which names the one to adapt.
    `start_from` is a run directory or a model file to continue from, whose task is then the proposal.
    `distribution` and `exposure` are proposed for a count or an amount. An `exposure` of "" means none.
    `keep` names the columns that look as if they gave the label away, and do not.
    A member's source may be a database URL. `query` is one SELECT for all the databases, or one for each.
    """
    out, members = Path(out), _name_members(as_sources(list(files), query))
    if os.path.lexists(out) and not _is_unedited_draft(out):
        raise InputError(f"{out}: it exists already. Remove it, or choose another name.")
    if absent := [path for path in members.values() if isinstance(path, Path) and not os.path.lexists(path)]:
        raise InputError(*(f"{path}: there is no such file or folder. Check the path." for path in absent))
    if kind and kind not in KINDS:
        raise InputError(f"kind: {choices_in_place_of(kind, KINDS)}")
    if distribution and distribution not in get_args(Distribution):
        raise InputError(f"distribution: {choices_in_place_of(distribution, get_args(Distribution))}")
    if dates and dates not in get_args(DateOrder):
        raise InputError(f"dates: {choices_in_place_of(dates, get_args(DateOrder))}")
    how = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "dates": dates, "sheet": sheet}
    given = {"label": label, "columns": columns or None, "classes": classes, "event": event, "weight": weight}
    given |= {"event_values": tuple(event_values), "keep": tuple(keep)}
    given |= {"distribution": distribution or None, "exposure": exposure}
    kind = kind or ("regression" if distribution or exposure else None)
    kind = kind or ("survival" if event or event_values else "language" if base_model else None)
    sources: dict[str, Any] = dict(members)
    if not (kind or classes or encoder or start_from) and label == "label":
        sources |= (labelled := _first_if_labelled(members, columns, how))
        kind = "language" if not labelled and _holds_text_alone(members, columns, how) else None
    given |= {"base_model": model_from(out, base_model)} if base_model else {}
    given |= {"kind": kind} if kind else {}
    given |= {"text": text or (), "encoder": model_from(out, encoder) if encoder else None}
    start = ProposedStart.read(Path(start_from)) if start_from else None
    proposal = Proposal(TaskTerms.model_validate(start.keys(given) if start else given), members, how, start)
    proposal.privacy = None if epsilon is None else draft.proposed_budget(epsilon)
    try:
        if "base_model" in KINDS[proposal.task.kind].own_keys:
            _examine_texts(proposal, out.absolute().parent)
        else:
            keep_kind, find_text = bool(kind or classes or start), text is None and not start
            from alphatune.proposal.examination import examine

            examine(proposal, sources, out.absolute().parent, keep_kind, find_text)
    except InputError as error:
        written = proposal.text(out)
        _write(out, _draft_line(written) + written)
        _ask_for_passwords(members, out)
        advice = f"{out} was written as a draft. Mend it or the data, and then `alphatune check` it."
        raise InputError(*error.problems, advice) from None
    _write(out, proposal.text(out))
    _ask_for_passwords(members, out)
    if proposal.privacy and not start:
        logging.getLogger("alphatune").warning("%s: %s", out, draft.PRIVATE_CAUTION)
    if proposal.unlabelled:
        logging.getLogger("alphatune").warning(
            "%s leaves out the rows with no label: %s.", out, f"{proposal.unlabelled:,}"
        )
    return out


def _ask_for_passwords(members: Mapping[str, Source], out: Path) -> None:
    for name, source in members.items():
        for variable in source.variables(name).values() if isinstance(source, Database) else ():
            logging.getLogger("alphatune").warning(
                "%s holds no password. Set the environment variable %s to that of %s.", out, variable, name
            )


def _first_if_labelled(
    members: Mapping[str, Source], columns: Sequence[str] | None, how: dict[str, Any]
) -> dict[str, Any]:
    """The first member's table by its name, if it has a column "label". It then stands for the file."""
    from alphatune.data.table import Reading
    from alphatune.proposal.survey import labelled_table

    name = next(iter(members))
    with suppress(InputError):
        return {
            name: labelled_table(name, members[name], Reading("label", tuple(columns or ()) or None, **how))
        }
    return {}


def _holds_text_alone(
    members: Mapping[str, Source], columns: Sequence[str] | None, how: dict[str, Any]
) -> bool:
    from alphatune.data.table import Reading
    from alphatune.proposal.survey import holds_text_alone

    return holds_text_alone(members, Reading("text", tuple(columns or ()) or None, **how))


def _examine_texts(proposal: Proposal, folder: Path) -> None:
    """Propose a language model. A base that the user has not chosen is not downloaded to try it."""
    from alphatune.data.table import Reading
    from alphatune.proposal.examination import agreed_schema, open_all
    from alphatune.proposal.survey import text_and_others

    given = proposal.task
    proposal.task = task = given.model_copy(update={"base_model": given.base_model or USUAL_BASE_MODEL})
    if proposal.privacy:
        proposal.privacy = None
        raise InputError("--epsilon: a language model has no private form, so this market is not private.")
    if problems := list(target_problems(task)):
        raise InputError(*problems)
    how: dict[str, Any] = dict(proposal.reading)
    reading = Reading(task.label_columns[0], task.columns, **how)
    text, others = text_and_others(proposal.members, reading, is_named=bool(task.text))
    proposal.ignored = {title: "not the text" for title in others if fold(title) != fold(task.weight or "")}
    proposal.task = task.model_copy(update={"text": (text,), "missing_labels": "skip"})
    if given.base_model:
        configs = {name: MemberConfig(data=path, **how) for name, path in proposal.members.items()}
        proposal.schema = agreed_schema(open_all(configs, proposal.task, folder), proposal.task)


def _name_members(sources: list[Source]) -> dict[str, Source]:
    """Name each member after its file or database, else after its folder, else after both."""
    distinct = {each if isinstance(each, Database) else os.path.realpath(each) for each in sources}
    if len(distinct) < len(sources):
        raise InputError("A file is listed twice. Give each member's file once, or each its own --query.")
    paths = [each if isinstance(each, Path) else each.file or Path(f"{each.name}.db") for each in sources]
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    namings = (
        [path.name if path.is_dir() else _stem(path) for path in whole],
        [path.parent.name for path in whole],
        [f"{path.parent.name}-{path.name}" for path in whole],
    )
    numbered = [f"member-{number}" for number in range(1, len(paths) + 1)]
    for names in (*namings, numbered):
        if len(set(names)) == len(names) and not any(roster_problems(names)):
            return dict(zip(names, sources, strict=True))
    raise InputError(
        f"A market needs a file for each of 2 to {MAX_MEMBERS} members, not {len(paths)}. "
        "`alphatune split` divides one data set among several."
    )


def _stem(path: Path) -> str:
    """The file's name without its suffix, or without both if it is compressed."""
    from alphatune.data.readers.archives import OPENERS

    return Path(path.stem).stem if path.suffix.lower() in OPENERS else path.stem


def _draft_line(text: str) -> str:
    return _DRAFT.format(hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8])


def _is_unedited_draft(out: Path) -> bool:
    if out.is_symlink() or not out.is_file():
        return False
    first, _, rest = out.read_bytes().decode(errors="replace").partition("\n")
    return f"{first}\n" == _draft_line(rest)


def _write(out: Path, text: str) -> None:
    try:
        content = text.encode()
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("wb" if _is_unedited_draft(out) else "xb") as file:
            file.write(content)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{out}: it cannot be written ({error}).") from None
