"""From plain keys to terms and each member's configuration, with every problem reported at once."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from alphatune.errors import InputError
from alphatune.frozen import upgrade_advice
from alphatune.market_file import consistency, defaults, own_columns, parsing
from alphatune.market_file.offers import needs_price_rule, parse_amount, parse_offer
from alphatune.market_file.privacy import budget_problems, limit_problems
from alphatune.mechanism import money
from alphatune.schema import Schema
from alphatune.terms.keys import MAX_MEMBERS, PrivacyTerms, Rules, Terms, without_retired_keys
from alphatune.terms.member_config import SOURCES, MemberConfig, with_databases
from alphatune.terms.party import Party
from alphatune.terms.start import START_KEYS
from alphatune.wording import suggestion

Location = tuple[str | int, ...]

_PASSWORD = re.compile(r"(:/+[^\s:/]*:)\S{1,500}(?=@)|((?:password|pwd)=)[^\s&;]+", re.IGNORECASE)
"""A refusal quotes the value, which may be a database's URL that is misspelt or under the wrong key."""
MAX_SCHEMA_BYTES = 64 * 2**20
_MOST_EXPLAINED = 100
"""Each fault's hint is slow to find, and a file of the wrong kind can have a hundred thousand faults."""


def resolve(keys: Mapping[str, Any], folder: Path) -> tuple[Terms, dict[str, MemberConfig]]:
    """Validate a market. Paths are relative to `folder`."""
    problems: list[str] = []
    tables = keys.get("members", {})
    if not isinstance(tables, Mapping) or not all(isinstance(name, str) for name in tables):
        raise InputError("members: give each member a table of its own, such as [members.cleveland]")
    parsing.require_bounded({key: value for key, value in keys.items() if key != "members"}, "the market")
    if len(tables) > MAX_MEMBERS:  # Every later check takes longer with each member.
        raise InputError(next(consistency.roster_problems(list(tables))))
    problems += consistency.roster_problems(list(tables))
    stated = _with_pinned_schema(keys, folder, problems) | {"members": sorted(tables)}
    stated["contract"] = _contract_digest(keys.get("contract"), folder, problems)
    if stated.pop("parties", None) is not None:
        problems.append("parties: unknown key; give legal_name, address and tax_id in each member's table")
    terms = _salvage(stated, problems)
    rules = _money_rules(terms.rules, stated.get("rules"), problems)
    problems += consistency.problems(terms)
    configs = {name: _config(name, tables[name], folder, rules, problems) for name in terms.members}
    asks = {name: config.ask for name, config in configs.items() if config and Decimal(config.ask)}
    problems += limit_problems(terms.task)
    problems += budget_problems(terms, configs)
    problems += _ask_problems(asks, rules, "asks" in keys)
    sound = {name: config for name, config in configs.items() if config}
    parties = {name: Party(**config.stated) for name, config in sound.items() if config.stated}
    terms = terms.model_copy(update={"rules": rules, "asks": asks, "parties": parties})
    for name, config in sound.items():
        problems += own_columns.problems(name, config, terms)
        try:
            parse_offer(terms, name, config.bid, config.limit)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(_PASSWORD.sub(r"\1\2***", problem) for problem in problems))
    return terms, sound


def _contract_digest(source: object, folder: Path, problems: list[str]) -> str | None:
    if source is None:
        return None
    if not isinstance(source, str | os.PathLike):
        problems.append(f'contract: should be the path of a file, such as "agreement.pdf", not {source}')
        return None
    path = folder / os.path.expanduser(source)  # noqa: PTH111, which never raises
    if not os.path.isfile(path):  # noqa: PTH113, likewise
        problems.append(
            f"contract: there is no file {path}{_neighbour(path)}. Every party needs its own copy of the "
            "contract, which --set contract=PATH can name"
        )
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        problems.append(f"contract: cannot read {path}: {error.strerror}")
        return None


def _ask_problems(asks: Mapping[str, str], rules: Rules, misplaced: bool) -> Iterator[str]:
    if misplaced:
        yield "asks: unknown key; give each ask in its member's table, such as members.south.ask"
    for name in () if rules.rule.has_price else asks:
        yield needs_price_rule(f"members.{name}.ask", "asks")


def _salvage(keys: dict[str, Any], problems: list[str]) -> Terms:
    """Set each bad key aside and go on, so that one mistake does not hide the next."""
    keys = without_retired_keys(_plain(keys))
    for problem, (section, key) in consistency.unknown_names(keys).items():
        problems.append(problem)
        del keys[section][key]
    if isinstance(rules := keys.get("rules"), dict):
        rules.pop("reserve", None)
        rules.pop("price", None)
    while True:
        try:
            return Terms.model_validate(defaults.with_defaults(keys))
        except ValidationError as error:
            if advice := upgrade_advice("the market", error):  # Its other keys may be of that release too.
                raise InputError(advice) from error
            problems += _explain(error, Terms, ())
            if not any([_discard(keys, Terms, detail["loc"]) for detail in error.errors()]):  # noqa: C419
                raise InputError(*problems) from error


def _plain(value: Any, in_options: bool = False) -> Any:
    """A deep copy. Decimals are for money, so a factory's options get ordinary floats."""
    if isinstance(value, Mapping):
        return {key: _plain(item, in_options or key == "model_options") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, in_options) for item in value]
    return float(value) if in_options and isinstance(value, Decimal) else value


def _section(kind: type[BaseModel], key: str | int) -> type[BaseModel] | None:
    field = kind.model_fields.get(str(key))
    inner = field.annotation if field else None
    if inner == PrivacyTerms | None:
        return PrivacyTerms
    return inner if isinstance(inner, type) and issubclass(inner, BaseModel) else None


def _discard(keys: dict[str, Any], kind: type[BaseModel], location: Location) -> bool:
    first, *rest = location
    section = _section(kind, first)
    if section and rest and isinstance(keys.get(str(first)), dict):
        return _discard(keys[str(first)], section, tuple(rest))
    return keys.pop(str(first), keys) is not keys


def _dotted_keys(kind: type[BaseModel]) -> Iterator[str]:
    for key in (key for key in kind.model_fields if key not in ("asks", "parties")):
        yield from {"pinned_schema": ["schema"], "start": START_KEYS}.get(key, [key])
        if section := _section(kind, key):
            yield from (f"{key}.{inner}" for inner in _dotted_keys(section))


def _explain(error: ValidationError, kind: type[BaseModel], prefix: Location) -> Iterator[str]:
    for detail in error.errors()[:_MOST_EXPLAINED]:
        table, path = kind, list(prefix)
        for part in detail["loc"]:
            path.append(part)
            if not (section := _section(table, part)):
                break
            table = section
        yield f"{'.'.join(map(str, path))}: {_reason(detail, table, kind)}"


def _reason(detail: ErrorDetails, table: type[BaseModel], root: type[BaseModel]) -> str:
    if detail["type"] == "extra_forbidden":
        key = str(detail["loc"][-1])
        if homes := [dotted for dotted in _dotted_keys(root) if dotted.split(".")[-1] == key]:
            return f"unknown key here; did you mean {' or '.join(homes)}?"
        return f"unknown key; {suggestion(key, (k for k in _dotted_keys(table) if '.' not in k))}"
    if detail["type"] == "missing":
        return "is required"
    if detail["type"] == "value_error":
        return detail["msg"].removeprefix("Value error, ")
    given = detail["input"]
    expected = "should be a table" if detail["type"] == "model_type" else detail["msg"].removeprefix("Input ")
    return f"{expected}, not {given!r}" if isinstance(given, str) else f"{expected}, not {given}"


def _with_pinned_schema(keys: Mapping[str, Any], folder: Path, problems: list[str]) -> dict[str, Any]:
    task = keys.get("task")
    if not isinstance(task, Mapping) or "schema" not in task:
        return dict(keys)
    task = dict(task)
    source = task.pop("schema")
    try:
        task["pinned_schema"] = source if isinstance(source, Schema) else _read_schema(str(source), folder)
    except InputError as error:
        problems.append(f"task.schema: {error}")
    return dict(keys) | {"task": task}


def _read_schema(source: str, folder: Path) -> Schema:
    try:
        with (folder / source).open("rb") as file:
            content = file.read(MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error
    if len(content) > MAX_SCHEMA_BYTES:
        raise InputError(
            f"{source} is over {MAX_SCHEMA_BYTES // 2**20} MB, and no schema is; is this a data file?"
        )
    try:
        return Schema.model_validate_json(content)
    except ValidationError as error:
        is_deep = "recursion limit" in error.errors()[0]["msg"]
        fault = "is nested too deeply to be" if is_deep else "is not"
        otherwise = f"{source} {fault} a schema.json as a run directory holds it"
        raise InputError(upgrade_advice(source, error) or otherwise) from error


def _money_rules(rules: Rules, stated: object, problems: list[str]) -> Rules:
    given = stated if isinstance(stated, Mapping) else {}
    known = defaults.currency_decimals(rules.currency) is not None
    if not known and "decimals" not in given:
        problems.append(
            f'rules.currency: "{rules.currency}" is not an ISO 4217 code such as "USD"; '
            "for a unit of your own, also set rules.decimals"
        )
    reserve = 1
    if "reserve" in given:
        try:
            reserve = money.parse(given["reserve"], rules.decimals)
        except ValueError as error:
            problems.append(f"rules.reserve: {error}")
    elif rules.rule.needs_reserve:
        problems.append(
            f'rules.reserve: is required under the {rules.payment} rule, such as reserve = "100". It is the '
            "price of influence: a lone bid of one reserve per member goes about halfway to full control"
        )
    if not reserve:
        problems.append("rules.reserve: must be above zero, or influence is undefined when nobody bids")
    currency = rules.currency.strip().upper() if known else rules.currency
    return rules.model_copy(
        update={
            "reserve": money.format_units(reserve, rules.decimals),
            "currency": currency,
            "price": _price(given["price"], rules, problems) if given.get("price") is not None else None,
        }
    )


def _price(stated: object, rules: Rules, problems: list[str]) -> str | None:
    if not rules.rule.has_price:
        problems.append(needs_price_rule("rules.price", "price"))
    try:
        price = parse_amount("rules.price", stated, rules)
    except InputError as error:
        problems += error.problems
        return None
    if not Decimal(price):
        problems.append("rules.price: must be above zero; remove this key to let the market be free")
    return price


def _config(name: str, table: object, folder: Path, rules: Rules, problems: list[str]) -> MemberConfig | None:
    keys = with_databases(parsing.member_table(table), folder)
    for key in SOURCES:
        if isinstance(source := keys.get(key), str | os.PathLike):
            keys[key] = path = folder / os.path.expanduser(source)  # noqa: PTH111, which never raises
            if not os.path.exists(path):  # noqa: PTH110, likewise
                problems.append(f"members.{name}.{key}: there is no file {path}{_neighbour(path)}")
        elif isinstance(source, int | Decimal | float | dict) or _is_list_of_paths(source):
            problems.append(f"members.{name}.{key}: should be the path of one file or folder, not {source}")
    for key in ("bid", "ask"):
        try:
            keys[key] = parse_amount(f"members.{name}.{key}", keys.get(key, 0), rules)
        except InputError as error:
            problems += error.problems
            keys[key] = "0"
    try:
        return MemberConfig.model_validate(keys)
    except ValidationError as error:
        problems += _explain(error, MemberConfig, ("members", name))
        return None


def _is_list_of_paths(source: object) -> bool:
    return isinstance(source, list) and all(isinstance(item, str) for item in source)


def _neighbour(path: Path) -> str:
    try:
        names: Sequence[str] = [entry.name for entry in path.parent.iterdir()]
    except (OSError, ValueError):
        return ""
    hint = suggestion(path.name, names)
    return f"; {hint}" if hint.endswith("?") else ""
