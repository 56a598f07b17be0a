"""The whole graph of preparation, network and columns, which is compared with `predict` before use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from alphatune.errors import InputError
from alphatune.member import prediction
from alphatune.member.learning.kinds.base import Thresholds
from alphatune.member.learning.network import Network
from alphatune.member.onnx_export.arrays import ImageGraph, TensorGraph
from alphatune.member.onnx_export.base import INSTEAD, GraphForm, Sample
from alphatune.member.onnx_export.graph import Graph, Value
from alphatune.member.onnx_export.table import TableGraph
from alphatune.member.onnx_export.tracing import Predictor, quiet, trace
from alphatune.problems import gist, quoted
from alphatune.schema import Schema

FORMS: Mapping[str, GraphForm] = {"table": TableGraph(), "images": ImageGraph(), "tensors": TensorGraph()}
_TOLERANCE = 1e-3
"""How far a value may be from `predict`'s, as a share of its column's largest. Rounding stays far below."""


def require_exportable(schema: Schema) -> None:
    """Refuse inputs that no graph can prepare, before anything heavy is loaded for them."""
    if schema.form not in FORMS:
        raise InputError(f"this model reads {schema.form}, which an ONNX graph cannot prepare. {INSTEAD}")
    FORMS[schema.form].prepare(Graph(), schema, {})


@quiet()
def export(
    network: Network, schema: Schema, edition: int, thresholds: Thresholds, titles: Mapping[str, str]
) -> onnx.ModelProto:
    if sum(t.nbytes for t in (*network.module.parameters(), *network.module.buffers())) >= 2**31:
        raise InputError(f"an ONNX file holds at most 2 GB, and this model is larger. {INSTEAD}")
    form = FORMS[schema.form]
    sample, predictor = form.sample(schema), Predictor(network, schema, thresholds)
    expected = prediction.predict(network, schema, sample.data, edition, thresholds)
    inputs = prediction.prepared(schema, sample.data).take(slice(None))
    columns, model = predictor.columns(inputs), trace(predictor, inputs)
    graph = Graph(columns)
    graph.name(graph.checked(form.prepare(graph, schema, titles))[0], model.graph.input[0].name)
    graph.proto.node.extend(model.graph.node)
    graph.proto.initializer.extend(model.graph.initializer)
    broken, *values = (Value(graph, output.name) for output in model.graph.output)
    graph.refuse(broken > 0, "the model gives no finite output for a row; check its values")
    _add_outputs(graph, columns, graph.checked(*values), _classes(schema, edition))
    model.graph.CopyFrom(graph.proto)
    model.producer_name, model.producer_version = "alphatune", ""
    model.doc_string = "\n".join(form.notes(schema))
    _require_agreement(model, sample, expected)
    return model


def type_of(value: onnx.ValueInfoProto) -> str:
    """The type and shape of one of a graph's inputs, such as `double[rows]`."""
    tensor = value.type.tensor_type
    sizes = ", ".join(size.dim_param or str(size.dim_value) for size in tensor.shape.dim)
    return f"{onnx.TensorProto.DataType.Name(tensor.elem_type).lower()}[{sizes}]"


def _add_outputs(
    graph: Graph, columns: Mapping[str, Tensor], values: list[Value], classes: NDArray[Any]
) -> None:
    for (name, column), value in zip(columns.items(), values, strict=True):
        if len(classes) and name == "prediction":
            graph.output(name, graph.apply("Gather", classes, value), classes.dtype, ())
        else:
            graph.output(name, value, column.numpy().dtype, column.shape[1:])


def _classes(schema: Schema, edition: int) -> NDArray[Any]:
    """The classes with the type that `predict` gives them."""
    typed = prediction.typed_classes(schema.classes).values() if edition > 1 else schema.classes
    return pd.Series(list(typed)).to_numpy()


def _require_agreement(model: onnx.ModelProto, sample: Sample, expected: pd.DataFrame) -> None:
    """The network was traced on all the sample's rows, so that fewer show whether it takes any number."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    names = [each.name for each in model.graph.input]
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        runs = [
            session.run(
                list(expected), {n: each[:rows] for n, each in zip(names, sample.inputs, strict=True)}
            )
            for rows in (len(expected), 2, 1)
        ]
    except Exception as error:  # Each of the runtime's errors has a class of its own.
        raise InputError(f"ONNX Runtime cannot run this model ({gist(error)}). {INSTEAD}") from error
    for outputs in runs:
        for name, found in zip(expected, outputs, strict=True):
            if not _agree(found, np.array(expected[name].tolist())):
                raise InputError(
                    f"as ONNX, this model gives another {quoted(name)} than `predict` does, so nothing was "
                    "written. Its `forward` must not be random, nor let one row's output depend on the other "
                    f"rows. {INSTEAD}"
                )


def _agree(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    wanted = expected[: len(found)]
    if found.shape != wanted.shape or found.dtype.kind != "f":
        return bool(found.tolist() == wanted.tolist())
    return bool(np.allclose(found, wanted, rtol=0, atol=_TOLERANCE * np.abs(expected).max() + 1e-6))
