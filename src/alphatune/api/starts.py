"""From `task.start_from` to terms that bind the earlier model and its schema."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from alphatune.errors import AlphatuneError, InputError
from alphatune.inputs import model_for
from alphatune.market_file import validation
from alphatune.serving import earlier_models
from alphatune.serving.earlier_models import UNNAMED_OWNER, EarlierModel
from alphatune.tasks import KINDS
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.start import START_KEYS, Start
from alphatune.terms.task import BUILT_IN_MODELS
from alphatune.terms.values import is_import_path
from alphatune.wording import listing, suggestion


class StartNotFound(InputError):
    """Nothing is where `task.start_from` points. A run that has begun can do without."""


def resolve(
    keys: Mapping[str, Any], folder: Path, begun: Sequence[Path | None] = ()
) -> tuple[Terms, dict[str, MemberConfig]]:
    """Validate a market. If its start has moved, the copy in one of the run directories `begun` serves."""
    task = keys.get("task")
    if not isinstance(task, Mapping) or not {*START_KEYS, "start"} & task.keys():
        return validation.resolve(keys, folder)
    source, holders, owner = (task.get(key) for key in START_KEYS)
    if source is None or "start" in task:
        raise InputError(
            'task.start_from: name the earlier run directory or model file, as in "last-quarter"'
        )
    earlier = _find(source, folder, begun)
    stated = {key: value for key, value in task.items() if key not in START_KEYS}
    terms, configs = validation.resolve({**keys, "task": inheriting(stated, earlier)}, folder)
    start = earlier.start.model_copy(update={"owner": _owner(earlier.start, owner, terms)})
    start = start.model_copy(update={"holders": _holders(start, holders, terms)})
    if problems := list(_problems(earlier, start, terms)):
        raise InputError(*problems)
    return terms.with_start(start), configs


def inheriting(stated: Mapping[str, Any], earlier: EarlierModel) -> dict[str, Any]:
    """The keys of `[task]`, with the earlier model's in place of the usual defaults.

    Neither custom code nor a pretrained model is among them, since only the market file may name those.
    """
    schema, start = earlier.data_schema, earlier.start
    inherited: dict[str, Any] = {"schema": schema, "kind": schema.kind, "columns": schema.columns}
    inherited |= KINDS[schema.kind].inherited_keys(schema)
    if start.model in BUILT_IN_MODELS:
        inherited["model"] = start.model
    if stated.get("model", start.model) == start.model and not {"hidden", "model_options"} & stated.keys():
        inherited |= {"model_options": start.options, "hidden": None}
    return inherited | dict(stated)


def _find(source: object, folder: Path, begun: Sequence[Path | None]) -> EarlierModel:
    given = getattr(source, "directory", source)  # A `Result` stands for its directory.
    if not isinstance(given, str | os.PathLike) or given == "":
        raise InputError(
            f"task.start_from: should be the path of a run directory or model file, not {given!r}"
        )
    path = (folder / os.path.expanduser(given)).absolute()  # noqa: PTH111, which never raises
    kept = next(filter(None, map(earlier_models.kept_in, filter(None, begun))), None)
    if not os.path.exists(path):  # noqa: PTH110, likewise
        if kept:
            return kept
        raise StartNotFound(f"task.start_from: there is no run directory or model file {path}")
    try:
        found = earlier_models.read(path)
    except (AlphatuneError, OSError) as error:
        raise InputError(f"task.start_from: {error}") from error
    if kept and not found.start.is_here and kept.start.sha256 == found.start.sha256:
        return found.model_copy(update={"start": found.start.at(kept.start.file)})
    return found


def _owner(start: Start, stated: object, terms: Terms) -> str | None:
    """A member's own model reaches all who take part, so the terms that it agrees to must say so."""
    if stated is None and start.owner:
        name = "NAME" if start.owner == UNNAMED_OWNER else start.owner
        raise InputError(
            f"task.start_from: this is the own model of {start.owner}, which was fitted to its rows and has "
            "never left it. As the start it would reach the operator and all who take part. If that member "
            f'agrees, set task.start_owner = "{name}"; otherwise start from the delivered model'
        )
    if stated is None or stated == start.owner:
        return start.owner
    if start.ledger:
        raise InputError("task.start_owner: a delivered model is no member's own; remove this key")
    if start.owner not in (None, UNNAMED_OWNER):
        raise InputError(f'task.start_owner: the model is that of "{start.owner}", not of "{stated}"')
    return _member(stated, "start_owner", terms)


def _holders(start: Start, stated: object, terms: Terms) -> tuple[str, ...]:
    """A lone file does not say who has it. It counts as everyone's, unless that could give away a sale."""
    if stated is None:
        known = (start.owner,) if start.owner else () if terms.is_for_sale else terms.members
        return tuple(
            name for name in terms.members if name in (known if start.holders is None else start.holders)
        )
    names = stated if isinstance(stated, list | tuple) else [stated]
    return tuple(sorted({_member(name, "start_holders", terms) for name in names}))


def _member(stated: object, key: str, terms: Terms) -> str:
    if (name := str(stated)) not in terms.members:
        raise InputError(f'task.{key}: there is no member "{name}"; {suggestion(name, terms.members)}')
    return name


def _problems(earlier: EarlierModel, start: Start, terms: Terms) -> Iterator[str]:
    task, schema = terms.task, earlier.data_schema
    model = model_for(task, schema.form)
    if task.pinned_schema != schema:
        yield "task.schema: task.start_from brings the earlier model's schema, and this is another; remove it"
    if is_import_path(start.model) and not task.model:
        yield (
            f'task.model: the earlier model is a custom one, "{start.model}", and code is never imported on '
            "a file's word. If you trust it, name it yourself"
        )
    elif model != start.model and not (is_import_path(model) and is_import_path(start.model)):
        yield (
            f'task.model: the earlier model is "{start.model}", and its weights do not fit "{model}". Name '
            "the same model, or remove task.start_from to start afresh"
        )
    if start.price and (start.currency, len(min(start.price.values()).partition(".")[2])) != (
        terms.rules.currency,
        terms.rules.decimals,
    ):
        yield (
            f"rules.currency: the earlier model was sold in {start.currency}, and newcomers owe its price. "
            "Keep that currency and its decimals, or name the model's file in place of its directory"
        )
    unprotected = [name for name in start.unprotected if name in terms.members]
    if terms.privacy and start.owner:
        yield "task.start_from: a member's own model is trained without noise, which [privacy] forbids"
    elif terms.privacy and unprotected:
        yield (
            f"task.start_from: an earlier market had no [privacy], so the model may show the rows of "
            f"{listing(unprotected, 5)} whatever this one spends. Start afresh, or, if those rows need no "
            "protection, name the model's file in place of its directory"
        )
