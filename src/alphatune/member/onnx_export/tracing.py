"""The network and the kind's columns, as torch's exporter writes them."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import onnx
import torch
from torch import Tensor, nn

from alphatune.errors import InputError
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.kinds.base import Thresholds
from alphatune.member.learning.network import Network
from alphatune.member.learning.thresholds import applies_to
from alphatune.member.onnx_export.base import INSTEAD
from alphatune.member.onnx_export.graph import OPSET
from alphatune.problems import gist
from alphatune.schema import Schema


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

    def _columns(self, outputs: Tensor) -> dict[str, Tensor]:
        kind, convention = KINDS[self._schema.kind], self._network.convention
        if convention.any_shape:
            return kind.values(convention.from_logits(outputs), self._schema)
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
