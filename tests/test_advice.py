"""Every key, option and command that a message names exists."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import get_args

import pytest
import typer
from pydantic import BaseModel

import alphatune
from alphatune import cli
from alphatune.market_file.parsing import parse_assignment
from alphatune.terms import Terms
from alphatune.terms.keys import RETIRED
from alphatune.terms.start import START_KEYS
from tests.markets import market

SOURCE = Path(alphatune.__file__).parent


@cache
def texts():
    return list(_texts())


def _texts():
    for path in SOURCE.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in set(ast.walk(tree)) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield f"{path.relative_to(SOURCE)}:{node.lineno}", node.value


def mentions(pattern):
    found = {(mention, place) for place, text in texts() for mention in re.findall(pattern, text)}
    assert len(found) > 5
    return sorted(found)


def commands(group, words=()):
    for name, command in getattr(group, "commands", {}).items():
        yield " ".join([*words, name]), command
        yield from commands(command, (*words, name))


COMMANDS = dict(commands(typer.main.get_command(cli.app)))


def test_every_key_that_a_message_names_is_a_key_of_the_market_file():
    tables = {
        name: table
        for name, field in Terms.model_fields.items()
        for table in (field.annotation, *get_args(field.annotation))
        if isinstance(table, type) and issubclass(table, BaseModel)
    }
    keys = {f"{name}.{key}" for name, table in tables.items() for key in table.model_fields}
    keys |= {f"task.{key}" for key in ("schema", *START_KEYS)} | set(RETIRED)
    named = mentions(rf"(?<![\w./{{-])(?:{'|'.join(tables)})\.(?!safetensors|json|html|csv|sock)[a-z_0-9]+")
    assert [(key, place) for key, place in named if key not in keys] == []


def test_every_option_that_a_message_names_is_an_option_of_some_command():
    options = {option for command in COMMANDS.values() for p in command.params for option in p.opts}
    named = mentions(r"(?<=[\s`(])--[a-z][a-z-]+")
    assert [(o, place) for o, place in named if o not in options and not place.startswith("report/")] == []


def test_every_command_that_a_message_names_exists():
    named = mentions(r"`alphatune ((?:consortium |member )?[a-z]+)")
    assert [(command, place) for command, place in named if command not in COMMANDS] == []


def test_the_advice_on_first_order_appraisal_works_even_where_the_cause_is_a_default():
    keys = {"appraisal.method": "first-order", "training.server": "fedadam", "training.optimizer": "adamw"}
    with pytest.raises(alphatune.InputError) as refusal:
        market(keys)
    advice = dict(map(parse_assignment, re.findall(r"set (training\.\w+ = \S+)", str(refusal.value))))
    assert market(keys | advice).terms.appraisal.method == "first-order"
