"""Outside its seam, no code tests the name of a method, or whether the model is a language model."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

import alphatune
from alphatune.inputs import FORMS
from alphatune.mechanism.rules import RULES
from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.methods import APPRAISALS, TUNINGS
from alphatune.tasks import KINDS

SOURCE = Path(alphatune.__file__).parent
NAMES = {*RULES, *APPRAISALS, *TUNINGS, *SERVER_OPTIMIZERS, *FORMS, *KINDS}
ALSO_OTHER_THINGS = {"fedavg": "server", "paper": "payment|rule"}
"""A model is called "fedavg" too, and a preset "paper". These count only beside a word for the method."""

LANGUAGE_SIGNS = {"tokens", "base_model", "is_language_model"}
LANGUAGE_SEAM = {
    "inputs/tokens/": "is the form of input",
    "tasks/language/": "is the kind of task",
    "learners/network/language": "is the learner",
    "schema/": "derives the name of the form",
    "terms/task.py": "lies below the table of kinds",
    "inputs/table/features.py": "lies beside the table of kinds, and may not import it",
    "records/model_card.py": "checks the argument `base_model`",
    "proposal/init.py": "chooses a base model where the user names none",
}
"""The paths that may ask whether there is a base model, each with its reason."""


def names_in(node):
    return {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)} & NAMES


def literals(node):
    """The names that an operand is or lists, and not those that it looks something up by."""
    parts = node.keys if isinstance(node, ast.Dict) else getattr(node, "elts", [node])
    return {part.value for part in parts if isinstance(part, ast.Constant)} & NAMES


@cache
def nodes(code):
    return list(ast.walk(ast.parse(code)))


def modules(*but):
    """Each module's path and code, but for the frozen formats and the paths that start with one of `but`."""
    paths = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    assert len(paths) > 100
    kept = (name for name in paths if not name.startswith(("records/released/", *but)))
    return [(name, paths[name].read_text("utf-8")) for name in kept]


def comparisons(code):
    for node in nodes(code):
        if isinstance(node, ast.Compare):
            yield node, node, set().union(*map(literals, [node.left, *node.comparators]))
        elif isinstance(node, ast.Match):
            yield node, node.subject, set().union(*(names_in(case.pattern) for case in node.cases))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("startswith", "endswith"):
            yield node, node, set().union(*map(literals, node.args))


def is_method(name, context):
    return bool(re.search(ALSO_OTHER_THINGS.get(name, ""), context))


def offending_lines(code):
    found = comparisons(code)
    return [
        node.lineno for node, about, names in found if any(is_method(n, ast.unparse(about)) for n in names)
    ]


@pytest.mark.parametrize(
    "code",
    [
        'terms.rules.payment == "paper"',
        '"steer" != method',
        'schema.form in ("table", "images")',
        'training.server not in {"fedavg"}',
        'match task.kind:\n    case "regression" | "other": pass',
        'method.startswith("first-order")',
    ],
)
def test_each_way_to_compare_a_name_is_seen(code):
    assert offending_lines(code) == [1]


def test_no_module_compares_a_methods_name():
    assert [f"{name}:{line}" for name, code in modules() for line in offending_lines(code)] == []


def test_no_template_compares_a_methods_name():
    found = [
        f"{path}: {tag}"
        for path in SOURCE.rglob("*.html")
        for tag in re.findall(r"\{[%{].*?[%}]\}", path.read_text("utf-8"), re.DOTALL)
        for operand in re.findall(r"""(?:[=!]=|\bin)\s*([(\[][^)\]]*|["'][^"']*["'])""", tag)
        if any(is_method(name, tag) for name in NAMES & set(re.findall(r"[\w-]+", operand)))
    ]
    assert not found


def conditions(node):
    """The expressions whose truth or identity the node tests."""
    match node:
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test) | ast.Match(subject=test):
            return [test]
        case ast.UnaryOp(op=ast.Not(), operand=test) | ast.Call(func=ast.Name("bool"), args=[test]):
            return [test]
        case ast.Compare(left=test, ops=[ast.Is() | ast.IsNot()]):
            return [test]
        case ast.BoolOp(values=tests) | ast.comprehension(ifs=tests):
            return tests
    return []


def language_branches(code):
    tests = (test for node in nodes(code) for test in conditions(node))
    values = (test.value if isinstance(test, ast.NamedExpr) else test for test in tests)
    read = (value.func if isinstance(value, ast.Call) else value for value in values)
    return sorted({each.lineno for each in read if getattr(each, "attr", None) in LANGUAGE_SIGNS})


@pytest.mark.parametrize(
    "code",
    [
        "if schema.tokens: pass",
        "if tokens := card.data_schema.tokens: pass",
        "scorer = one if self.schema.tokens else other",
        "by_line = bool(task.base_model)",
        "weighted = task.weight or schema.tokens",
        "is_plain = not task.is_language_model",
        "if task.is_language_model(): pass",
        "is_text = task.base_model is not None",
        "[task for task in tasks if task.base_model]",
    ],
)
def test_each_way_to_branch_on_a_language_model_is_seen(code):
    assert language_branches(code) == [1]


def test_no_module_outside_the_seam_asks_whether_there_is_a_language_model():
    found = [f"{name}:{line}" for name, code in modules(*LANGUAGE_SEAM) for line in language_branches(code)]
    assert found == []


def test_no_template_asks_whether_there_is_a_language_model():
    branch = re.compile(rf"\{{[%{{][^}}]*\b(?:el)?if\b[^}}]*\.(?:{'|'.join(LANGUAGE_SIGNS)})\b")
    assert branch.search("{% if schema.tokens %}")
    assert [path.name for path in SOURCE.rglob("*.html") if branch.search(path.read_text("utf-8"))] == []
