"""An ONNX graph that is written as expressions, and what an input form does for one."""

import importlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from alphatune.errors import InputError
from alphatune.inputs import FORMS
from alphatune.schema import Schema

OPSET = 20
"""The first set of operators with regular expressions."""
ROWS = "rows"

SAMPLE_ROWS = 7
INSTEAD = "Serve the model file with `alphatune predict` or `alphatune.load_model`"
"""The advice for a model that cannot be exported."""


class Graph:
    def __init__(self, output_names: Collection[str] = ()) -> None:
        """An input cannot have one of the `output_names`, and gets a suffix if it would."""
        self.proto = helper.make_graph([], "alphatune", [], [])
        self._taken, self._checks, self._count = {"", *output_names}, list[Value](), 0

    def input(self, name: str, dtype: Any, shape: Sequence[int | str], meaning: str) -> "Value":
        while name in self._taken:
            name += "_input"
        self._taken.add(name)
        self.proto.input.append(helper.make_tensor_value_info(name, _type(dtype), [ROWS, *shape], meaning))
        return Value(self, name)

    def output(self, name: str, value: "Value", dtype: Any, shape: Sequence[int]) -> None:
        self.name(value, name)
        self.proto.output.append(helper.make_tensor_value_info(name, _type(dtype), [ROWS, *shape]))

    def name(self, value: "Value", name: str) -> None:
        self.proto.node.append(helper.make_node("Identity", [value.name], [name]))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> "Value":
        """An operand that is no `Value` is a constant: a Python float is a double, and an int has 64 bits."""
        return self.apply_several(operator, 1, *operands, **attributes)[0]

    def apply_several(self, operator: str, results: int, *operands: Any, **attributes: Any) -> list["Value"]:
        names, values = [self._value(each).name for each in operands], [self._new() for _ in range(results)]
        self.proto.node.append(helper.make_node(operator, names, [v.name for v in values], **attributes))
        return values

    def stack(self, columns: Sequence["Value"]) -> "Value":
        return self.apply("Concat", *(column.as_column() for column in columns), axis=1)

    def refuse(self, is_bad: "Value", reason: str) -> None:
        """Make a run fail wherever `is_bad` holds. It takes effect through the next call of `checked`.

        ONNX has no assertion. An index out of range does stop a run, and the error quotes the node's name.
        """
        self._checks.append(self.apply("Gather", np.zeros(1, np.float32), is_bad.count(), name=reason))

    def checked(self, *values: "Value") -> list["Value"]:
        """The same numbers, which now depend on the refusals so far, so that no runtime can skip those."""
        if not self._checks:
            return list(values)
        zero, self._checks = self.apply("Sum", *self._checks), []
        return [value + self.apply("CastLike", zero, value) for value in values]

    def _value(self, operand: Any) -> "Value":
        if isinstance(operand, Value):
            return operand
        value = self._new()
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(operand), value.name))
        return value

    def _new(self) -> "Value":
        self._count += 1
        return Value(self, f"alphatune/{self._count}")


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Python's operators add the nodes of the same meaning."""

    graph: Graph
    name: str

    def then(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    def cast(self, dtype: Any) -> "Value":
        return self.then("Cast", to=_type(dtype))

    def as_column(self) -> "Value":
        return self.then("Unsqueeze", [1])

    def count(self) -> "Value":
        """How many of its Booleans are true."""
        return self.cast(np.int64).then("ReduceSum", keepdims=0)

    def matches(self, pattern: str) -> "Value":
        """Whether each text matches an RE2 pattern from end to end."""
        return self.then("RegexFullMatch", pattern=f"(?s){pattern}")

    def distinct(self) -> tuple["Value", "Value"]:
        """The distinct values, and each row's index among them."""
        values, _, indices = self.graph.apply_several("Unique", 3, self, sorted=0)
        return values, indices

    def __add__(self, other: Any) -> "Value":
        return self.then("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.then("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.then("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.then("Div", other)

    def __floordiv__(self, other: Any) -> "Value":
        return self.then("Div", other).then("Floor")

    def __gt__(self, other: Any) -> "Value":
        return self.then("Greater", other)

    def __lt__(self, other: Any) -> "Value":
        return self.then("Less", other)

    def __and__(self, other: "Value") -> "Value":
        return self.then("And", other)

    def __or__(self, other: "Value") -> "Value":
        return self.then("Or", other)

    def __invert__(self) -> "Value":
        return self.then("Not")


def where(condition: Value, then: Any, otherwise: Any) -> Value:
    return condition.then("Where", then, otherwise)


def _type(dtype: Any) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@dataclass(frozen=True)
class Sample:
    """Made-up rows, on which a new graph is compared with `predict`."""

    data: Any
    """The rows as `predict` takes them."""
    inputs: Sequence[NDArray[Any]]
    """The same rows as the graph's inputs, in order."""


class GraphForm(Protocol):
    def prepare(self, graph: Graph, schema: Schema, titles: Mapping[str, str]) -> Value:
        """Add the raw inputs and their preparation. `titles` respell the names of columns."""

    def sample(self, schema: Schema) -> Sample:
        """Rows that reach every part of the preparation."""

    def notes(self, schema: Schema) -> list[str]:
        """What `predict` does and the graph leaves to its caller."""


def graph_for(form: str) -> GraphForm:
    """The `GRAPH` in the `graph.py` of a form's folder."""
    if not FORMS[form].has_graph:
        raise InputError(f"this model reads {form}, which an ONNX graph cannot prepare. {INSTEAD}")
    found: GraphForm = importlib.import_module(f"{FORMS[form].package}.graph").GRAPH
    return found
