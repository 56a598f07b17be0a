"""Running a graph as a user would, and model files for it that need no market."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch

import alphatune
from alphatune import torch_runtime
from alphatune.inputs.graph import OPSET, Graph, graph_for
from alphatune.learners.network import built_in, model_file
from alphatune.records.model_card import ModelCard
from alphatune.schema import Schema


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model, options)


def run(session, rows):
    """`rows` is a frame as pandas read it, or the one array that the graph takes."""
    inputs = session.get_inputs()
    if isinstance(rows, pd.DataFrame):
        feeds = {i.name: rows[i.name].to_numpy(float if "double" in i.type else object) for i in inputs}
    else:
        feeds = {inputs[0].name: np.asarray(rows)}
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feeds), strict=True))


def assert_same(outputs, predicted):
    assert list(outputs) == list(predicted)
    for name, found in outputs.items():
        expected = np.array(predicted[name].tolist())
        if found.dtype.kind == "f":
            assert found == pytest.approx(expected, rel=1e-4, abs=1e-5), name
        else:
            assert found.tolist() == expected.tolist(), name


def preparation(schema):
    """A session of the preparation alone, whose output is "prepared"."""
    graph = Graph()
    (prepared,) = graph.checked(graph_for(schema.form).prepare(graph, schema, {}))
    graph.output("prepared", prepared, np.float32, schema.input_shape)
    model = onnx.helper.make_model_gen_version(
        graph.proto, opset_imports=[onnx.OperatorSetIdProto(version=OPSET)]
    )
    return session_of(model.SerializeToString())


def table_schema(*features, **fields):
    width = sum(feature.width for feature in features)
    return Schema(**{"kind": "regression", **fields}, features=features, input_shape=(width,))


def untrained(folder, schema, factory=None, name="mlp", **card):
    card = ModelCard(model="tests:custom" if factory else name, options={}, data_schema=schema, **card)
    with torch_runtime.seeded(1):
        network = model_file.build(card, factory or built_in.BUILT_IN[name], torch.device("cpu"))
    (folder / "model.safetensors").write_bytes(model_file.export(network, card))
    return alphatune.load_model(folder / "model.safetensors", factory=factory)
