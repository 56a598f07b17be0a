"""A model as an ONNX graph that takes raw inputs and gives the columns of `predict`. It needs an extra."""

import io
import logging
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from alphatune.data.cells import canonical
from alphatune.errors import InputError
from alphatune.inputs.graph import INSTEAD, OPSET, Graph, Sample, Value, graph_for, where
from alphatune.inputs.table.graph_spellings import any_of, is_number
from alphatune.learners.network.network import Network
from alphatune.records.model_card import ModelCard, OwnerData
from alphatune.schema import Schema
from alphatune.schema.notation import DateOrder, Notation
from alphatune.serving import prediction
from alphatune.tasks.scores import Thresholds, scores_for
from alphatune.tasks.thresholds import applies_to
from alphatune.wording import gist, quoted

_TOLERANCE = 1e-3
"""How far a value may be from `predict`'s, as a share of its column's unit. Rounding stays far below."""
_SAMPLE_EXPOSURES = (1.0, 0.25, 3.0)


class _GraphWithCodes(Graph):
    """A graph whose columns take the owner's codes for a missing cell, as `predict` does."""

    def __init__(self, output_names: Collection[str], codes: Mapping[str, Sequence[str]]) -> None:
        """`codes` are by the name of the input."""
        super().__init__(output_names)
        self._codes = codes

    def input(self, name: str, dtype: Any, shape: Sequence[int | str], meaning: str) -> Value:
        cells = super().input(name, dtype, shape, meaning)
        if not (codes := [canonical(code) for code in self._codes.get(name, ())]):
            return cells
        if dtype is object:
            return where(cells.matches(any_of(codes)), np.array("", object), cells)
        for number in (float(code) for code in codes if is_number(code)):
            cells = where(cells.then("Equal", number), np.nan, cells)
        return cells


class Predictor(nn.Module):
    """From prepared inputs to each row's count of outputs that are not finite, and then the columns."""

    def __init__(self, network: Network, schema: Schema, thresholds: Thresholds) -> None:
        super().__init__()
        self.module = network.module
        self._network, self._schema, self._thresholds = network, schema, thresholds

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self._network.forward(inputs)
        broken = (~(outputs.abs() <= torch.finfo(outputs.dtype).max)).flatten(1).long().sum(dim=1)
        return broken, *self._columns(outputs).values()

    @torch.no_grad()
    def columns(self, inputs: Tensor) -> dict[str, Tensor]:
        """The columns of `predict`, except that a class is given by its index."""
        return self._columns(self._network.forward(inputs))

    @torch.no_grad()
    def tolerances(self, inputs: Tensor) -> dict[str, NDArray[Any]]:
        """How far each smooth value may be off, going by its size apart from any constant that is added.

        A column's unit is what an output of 1 adds to it, which for a regression is the label's deviation.
        """
        outputs = self._network.forward(inputs)
        signs = 1 - 2 * (torch.arange(outputs[0].numel()) % 2).reshape(outputs[:1].shape).to(outputs)
        found, at_zero, at_one = (self._columns(each) for each in (outputs, 0 * signs, signs))
        tolerances = {}
        for name in (name for name, column in found.items() if column.is_floating_point()):
            size, unit = ((each[name] - at_zero[name]).abs().double() for each in (found, at_one))
            rounding = 4 * torch.finfo(found[name].dtype).eps * found[name].abs()
            tolerances[name] = (_TOLERANCE * size.maximum(size.median()).maximum(unit) + rounding).numpy()
        return tolerances

    def _columns(self, outputs: Tensor) -> dict[str, Tensor]:
        kind, signature = scores_for(self._schema.kind), self._network.signature
        if signature.any_shape:
            return kind.values(signature.from_logits(outputs), self._schema)
        outputs = outputs.double()
        return _decisions(outputs, self._schema, self._thresholds) | kind.values(outputs, self._schema)


def _decisions(outputs: Tensor, schema: Schema, thresholds: Thresholds) -> dict[str, Tensor]:
    if schema.positive is not None and thresholds:
        is_flagged = outputs.softmax(dim=1)[:, schema.positive] >= outputs.new_tensor(thresholds[0])
        return {"prediction": (is_flagged if schema.positive else ~is_flagged).long()}
    if schema.classes:
        return {"prediction": outputs.argmax(dim=1)}
    if not applies_to(schema):
        return {}
    flags = (outputs.sigmoid() >= outputs.new_tensor(thresholds or 0.5)).long()
    return {f"prediction_{label.name}": flags[:, i] for i, label in enumerate(schema.labels)}


def trace(predictor: Predictor, inputs: Tensor) -> onnx.ModelProto:
    """The predictor for any number of rows. Its names start with "network/", apart from any column's."""
    try:
        with torch.no_grad():
            program = torch.onnx.export(
                predictor.eval(),
                (inputs,),
                dynamo=True,
                opset_version=OPSET,
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                verbose=False,
            )
    except Exception as error:
        raise InputError(
            f"torch cannot write this model as ONNX ({gist(error.__cause__ or error)}). Its `forward` must "
            f"not branch on the values or the number of its rows, nor leave torch. {INSTEAD}"
        ) from error
    assert program
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:  # The exporter's notes hold the paths and source lines of this machine.
        del node.metadata_props[:]
    return onnx.compose.add_prefix(model, "network/", rename_functions=False, inplace=True)


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter warns of its internals, and `predict` of made-up rows. The graph is checked anyway."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def require_exportable(schema: Schema) -> None:
    """Refuse inputs that no graph can prepare, before anything heavy is loaded for them."""
    graph_for(schema.form).prepare(Graph(), schema, {})


def _with_date_order(schema: Schema, order: DateOrder | None) -> Schema:
    """The schema with the order of day and month that the owner states, by which `predict` reads too."""
    if not order:
        return schema
    stated = {"notation": Notation.of_dates(order)}
    features = (each.model_copy(update=stated) if each.kind == "date" else each for each in schema.features)
    return schema.model_copy(update={"features": tuple(features)})


@quiet()
def export(
    network: Network,
    card: ModelCard,
    thresholds: Thresholds,
    titles: Mapping[str, str],
    own: OwnerData,
) -> onnx.ModelProto:
    if sum(t.nbytes for t in (*network.module.parameters(), *network.module.buffers())) >= 2**31:
        raise InputError(f"an ONNX file holds at most 2 GB, and this model is larger. {INSTEAD}")
    schema = _with_date_order(card.data_schema, own.dates)
    card, form = card.model_copy(update={"data_schema": schema}), graph_for(schema.form)
    read = [each for each in (*schema.features, schema.exposure) if each]
    codes = {titles.get(each.name, each.name): own.codes_in(each.name) for each in read}
    unrenamed = OwnerData(missing={each.name: own.codes_in(each.name) for each in schema.features})
    sample, predictor = form.sample(schema), Predictor(network, schema, thresholds)
    expected = prediction.predict(network, card, sample.data, thresholds, allow_unusual=True, own=unrenamed)
    inputs = prediction.prepare_inputs(sample.data, schema, own=unrenamed).take(slice(None))
    columns, model = predictor.columns(inputs), trace(predictor, inputs)
    graph = _GraphWithCodes(list(expected.columns), codes)
    graph.name(graph.checked(form.prepare(graph, schema, titles))[0], model.graph.input[0].name)
    graph.proto.node.extend(model.graph.node)
    graph.proto.initializer.extend(model.graph.initializer)
    broken, *values = (Value(graph, output.name) for output in model.graph.output)
    graph.refuse(broken > 0, "the model gives no finite output for a row; check its values")
    tolerances = predictor.tolerances(inputs)
    if schema.exposure:
        _add_rate_outputs(graph, titles.get(schema.exposure.name, schema.exposure.name), *values)
        exposures = np.resize(_SAMPLE_EXPOSURES, len(expected))
        sample = Sample(sample.data, [*sample.inputs, exposures])
        expected = expected.assign(prediction=expected["rate"] * exposures)
        tolerances = {"prediction": tolerances["prediction"] * exposures, "rate": tolerances["prediction"]}
    else:
        _add_outputs(graph, columns, graph.checked(*values), _classes(card))
    model.graph.CopyFrom(graph.proto)
    model.producer_name, model.producer_version = "alphatune", ""
    model.doc_string = "\n".join(form.notes(schema))
    _require_agreement(model, sample, expected, tolerances)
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


def _add_rate_outputs(graph: Graph, title: str, rates: Value) -> None:
    exposures = graph.input(title, np.float64, (), "the exposure, or 1 to predict a rate")
    graph.refuse(
        (exposures < 0.0) | exposures.then("IsNaN") | exposures.then("IsInf"),
        f"column {quoted(title)} is not an exposure; give a number that is not negative",
    )
    (rates,) = graph.checked(rates)
    graph.output("prediction", rates * exposures, np.float64, ())
    graph.output("rate", rates, np.float64, ())


def _classes(card: ModelCard) -> NDArray[Any]:
    """The classes with the type that `predict` gives them."""
    return pd.Series(list(prediction.predicted_classes(card).values())).to_numpy()


def _require_agreement(
    model: onnx.ModelProto, sample: Sample, expected: pd.DataFrame, tolerances: Mapping[str, NDArray[Any]]
) -> None:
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
            if not _agree(found, np.array(expected[name].tolist()), tolerances.get(str(name))):
                raise InputError(
                    f"as ONNX, this model gives another {quoted(name)} than `predict` does, so nothing was "
                    "written. Its `forward` must not be random, nor let one row's output depend on the other "
                    f"rows. {INSTEAD}"
                )


def _agree(found: NDArray[Any], expected: NDArray[Any], tolerance: NDArray[Any] | None) -> bool:
    wanted = expected[: len(found)]
    if found.shape != wanted.shape or tolerance is None:
        return bool(found.tolist() == wanted.tolist())
    return bool((np.abs(found - wanted) <= tolerance[: len(found)]).all())
