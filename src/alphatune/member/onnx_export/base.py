"""What an input form does for a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from alphatune.member.onnx_export.graph import Graph, Value
from alphatune.schema import Schema

SAMPLE_ROWS = 7
INSTEAD = "Serve the model file with `alphatune predict` or `alphatune.load_model`"
"""The advice for a model that cannot be exported."""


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
