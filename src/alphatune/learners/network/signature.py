"""How a user's module takes its inputs and gives its outputs, found by running a copy of it once.

All else in a member sees logits of shape (rows, outputs), however the module was written. Where the
targets are arrays, the outputs may have any shape with the rows on the first axis.
"""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from alphatune import torch_runtime
from alphatune.schema import Schema
from alphatune.tasks import KINDS

_TINY = 1e-30
_PASSING_ON = (
    "View",
    "UnsafeView",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "Select",
    "Slice",
    "Clone",
    "ToCopy",
    "Clamp",
)


class SignatureError(TypeError):
    """The user's model or loss returns something of no known form. The message gives the remedy."""


@dataclass(frozen=True)
class Activation:
    apply: Callable[[Tensor], Tensor]
    undo: Callable[[Tensor], Tensor]


ACTIVATIONS = {
    "Softmax": Activation(lambda logits: logits.softmax(dim=1), lambda p: (p + _TINY).log()),
    "LogSoftmax": Activation(lambda logits: logits.log_softmax(dim=1), lambda logs: logs),
    "Sigmoid": Activation(torch.sigmoid, lambda p: (p + _TINY).log() - (1 - p + _TINY).log()),
}
"""The last operations that turn logits into probabilities or their logarithms."""


@dataclass(frozen=True)
class ModelSignature:
    integers_as: torch.dtype | None = None
    """The type to which integer inputs are converted, if the module does not take them as they are."""
    ends_in: str = ""
    """The module's last operation, as autograd names it."""
    activation: Activation | None = None
    """The last operation again, if it is undone to get logits."""
    one_output: bool = False
    """Whether the module gives one logit z for two classes, which counts as the logits (0, z)."""
    any_shape: bool = False
    """Whether the outputs keep whatever shape the module gives them, as they do for arrays of targets."""

    def to_logits(self, outputs: Tensor) -> Tensor:
        logits = self.activation.undo(outputs) if self.activation else outputs
        return torch.cat([torch.zeros_like(logits), logits], dim=1) if self.one_output else logits

    def from_logits(self, logits: Tensor) -> Tensor:
        """The outputs as the module gives them, which is how the user's own loss expects them."""
        outputs = logits[:, 1:] - logits[:, :1] if self.one_output else logits
        return self.activation.apply(outputs) if self.activation else outputs


def cautions(signature: ModelSignature, schema: Schema) -> Iterator[str]:
    """Warnings about a last operation that keeps the module from fitting its task."""
    last = signature.ends_in
    if KINDS[schema.kind].is_standardised and last in ("Sigmoid", "Relu", "Softplus", "Exp"):
        yield (
            f"The model ends in {last}, so it cannot predict below the mean of the label, which is "
            f"standardised for training. Remove the {last}."
        )


def discover(module: nn.Module, schema: Schema, undo_activations: bool) -> ModelSignature:
    """The module's signature. One that fails on every try gets the plain one, and the preflight says why."""
    given, any_shape = getattr(torch, schema.input_dtype), schema.target_array is not None
    for integers_as in (None,) if given.is_floating_point else (None, torch.int64, float_type(module)):
        with suppress(Exception), torch_runtime.seeded(0), torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            inputs = example(module, schema, integers_as)
            outputs = outputs_in(copy_of(module).eval()(inputs), len(inputs), any_shape)
            ends_in = _last_operation(outputs)
            if any_shape:
                return ModelSignature(integers_as, ends_in, _activation_of(outputs, ends_in), any_shape=True)
            one_output = schema.outputs == 2 and outputs.shape[1:] == (1,) and bool(schema.classes)
            undone = bool(schema.classes) and (undo_activations or one_output)
            undone |= bool(schema.labels) and ends_in == "Sigmoid" and not KINDS[schema.kind].is_standardised
            return ModelSignature(
                integers_as, ends_in, ACTIVATIONS.get(ends_in) if undone else None, one_output
            )
    return ModelSignature(any_shape=any_shape)


def example(module: nn.Module, schema: Schema, integers_as: torch.dtype | None) -> Tensor:
    """Made-up inputs, since the operator and `predict` build the module without any member's rows."""
    given = getattr(torch, schema.input_dtype)
    dtype = float_type(module) if given.is_floating_point else integers_as or given
    rows = torch.stack([torch.full(schema.input_shape, value) for value in (0, 1, 1)])
    return rows.to(next(module.parameters()).device, dtype)


def float_type(module: nn.Module) -> torch.dtype:
    return next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)


def copy_of(module: nn.Module) -> nn.Module:
    """A deep copy. Torch will not copy a computed tensor, such as `weight_norm` leaves, so it is detached."""
    held = (value for part in module.modules() for value in vars(part).values())
    computed = {id(t): t.detach().clone() for t in held if isinstance(t, Tensor) and not t.is_leaf}
    return copy.deepcopy(module, computed)


def outputs_in(returned: Any, rows: int, any_shape: bool = False) -> Tensor:
    """The outputs among what a module returns, with one row for each row of its input."""
    outputs = _unwrapped(returned)
    if outputs.ndim < 2 and not outputs.numel() % rows:  # `squeeze()` also drops a batch of one row
        return outputs.reshape(rows, -1)
    if (
        not any_shape
        and outputs.ndim > 2
        and outputs.shape[0] == rows
        and outputs.numel() == rows * max(outputs.shape[1:])
    ):
        return outputs.flatten(1)
    return outputs


def _unwrapped(returned: Any) -> Tensor:
    if isinstance(returned, Tensor):
        return returned
    if (logits := getattr(returned, "logits", None)) is not None:
        return _unwrapped(logits)
    if isinstance(returned, tuple | list) and returned:
        return _unwrapped(returned[0])
    if isinstance(returned, Mapping) and ("logits" in returned or len(returned) == 1):
        return _unwrapped(returned.get("logits", next(iter(returned.values()))))
    if is_dataclass(returned) and not isinstance(returned, Mapping):
        return _unwrapped([getattr(returned, field.name) for field in fields(returned)])
    entries = f" with the entries {', '.join(map(str, returned))}" if isinstance(returned, Mapping) else ""
    raise SignatureError(
        f"the model returns a {type(returned).__name__}{entries}. It must return its logits: as a tensor, "
        'first in a tuple, or under the name "logits". A bare encoder needs a head that gives them'
    )


def _activation_of(outputs: Tensor, ends_in: str) -> Activation | None:
    """The last operation of outputs of any shape, among which a softmax may lie along any axis."""
    if ends_in not in ("Softmax", "LogSoftmax"):
        return ACTIVATIONS.get(ends_in)
    probabilities, apply = (
        (outputs, torch.softmax) if ends_in == "Softmax" else (outputs.exp(), torch.log_softmax)
    )
    for axis in range(1, outputs.ndim):
        if _sum_to_one(probabilities.movedim(axis, -1).flatten(0, -2)):
            return Activation(partial(apply, dim=axis), ACTIVATIONS[ends_in].undo)
    return None


def _sum_to_one(outputs: Tensor) -> bool:
    if outputs.ndim != 2 or outputs.shape[1] < 2 or not outputs.is_floating_point():
        return False
    rounding = 100 * torch.finfo(outputs.dtype).eps if outputs.element_size() > 2 else 0.01
    return bool((outputs >= 0).all() and ((outputs.double().sum(dim=1) - 1).abs() < rounding).all())


def _last_operation(outputs: Tensor) -> str:
    """Values show a softmax, but only the graph shows a sigmoid: untrained logits may lie in [0, 1] too."""
    if _sum_to_one(outputs):
        return "Softmax"
    if _sum_to_one(outputs.exp()):
        return "LogSoftmax"
    node = outputs.grad_fn
    while node and node.name().startswith(_PASSING_ON):
        node = node.next_functions[0][0]
    return node.name().partition("Backward")[0] if node else ""
