"""Tensors as the input of a graph, which takes them as they are."""

from collections.abc import Mapping

import numpy as np
import torch

from alphatune.inputs.graph import SAMPLE_ROWS, Graph, GraphForm, Sample, Value
from alphatune.schema import Schema


class TensorGraph:
    def prepare(self, graph: Graph, schema: Schema, titles: Mapping[str, str]) -> Value:
        return graph.input("inputs", schema.input_dtype, schema.input_shape, "as the members gave theirs")

    def sample(self, schema: Schema) -> Sample:
        """The values lie from 0 to 1, which are also the indices that any embedding has."""
        values = np.random.default_rng(0).random((SAMPLE_ROWS, *schema.input_shape))
        is_whole = np.dtype(schema.input_dtype).kind != "f"
        inputs = (values.round() if is_whole else values).astype(schema.input_dtype)
        return Sample(torch.from_numpy(inputs), [inputs])

    def notes(self, schema: Schema) -> list[str]:
        return []


GRAPH: GraphForm = TensorGraph()
