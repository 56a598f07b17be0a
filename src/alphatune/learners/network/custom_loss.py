"""The user's own loss, called with the shapes and types that it was written for."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from alphatune import torch_runtime
from alphatune.errors import InputError
from alphatune.learners.network.signature import ACTIVATIONS, ModelSignature, SignatureError, copy_of
from alphatune.schema import Schema

Arrangement = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""A function from logits and targets to the two arguments of the user's loss."""

_TRIAL_ROWS = 7
_FLAT, _COLUMN = (-1,), (-1, 1)


@dataclass(frozen=True)
class CustomLoss:
    function: Callable[[Tensor, Tensor], Any]
    arrange: Arrangement
    fewest_rows: int = 1
    """It is 2 for a loss that fails on one row, as those that call `squeeze()` do."""

    @staticmethod
    def of(
        function: Callable[..., Any],
        schema: Schema,
        device: torch.device,
        signature: ModelSignature,
        precision: torch.dtype,
    ) -> "CustomLoss":
        """Try each usual arrangement on made-up rows, so that every member settles on the same one."""
        function = _instance(function)
        if isinstance(function, nn.Module):
            function = copy_of(function).to(device, precision)
        if schema.target_array:
            return CustomLoss(function, _any_shape(function, signature))
        with torch_runtime.seeded(0), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            logits = torch.randn(_TRIAL_ROWS, schema.outputs).to(device, precision)
            classes = torch.arange(_TRIAL_ROWS) % schema.outputs
            rows = logits, (classes if schema.classes else _made_up(schema.target_shape)).to(device)
            if found := _fitting(function, schema, signature, *rows):
                return found
            with_sigmoid = replace(signature, activation=ACTIVATIONS["Sigmoid"])
            if (signature.one_output or schema.labels) and _fitting(function, schema, with_sigmoid, *rows):
                raise InputError(
                    "task.loss: it takes probabilities, and the model does not end in a sigmoid. Add "
                    "`nn.Sigmoid` as its last layer, or use `nn.BCEWithLogitsLoss`"
                )
        return CustomLoss(function, next(_arrangements(function, schema, signature)))

    @property
    def class_weights(self) -> Tensor | None:
        """The weights inside one of torch's losses for classes, if they cancel out for a single row."""
        loss = self.function
        if isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) and loss.reduction == "mean":
            return loss.weight if loss.weight is not None and loss.weight.all() else None
        return None

    def mean(self, logits: Tensor, targets: Tensor) -> Tensor:
        if len(targets) < self.fewest_rows:
            logits, targets = torch.cat([logits, logits]), torch.cat([targets, targets])
        return self._call(logits, targets).mean()

    def per_row(self, logits: Tensor, targets: Tensor) -> Tensor:
        if len(targets) >= self.fewest_rows and (losses := self._call(logits, targets)).numel() > 1:
            return losses.reshape(len(targets), -1).mean(dim=1)
        # A loss that averages over its batch is asked about one row at a time.
        return torch.stack([self.mean(*row) for row in zip(logits[:, None], targets[:, None], strict=True)])

    def _call(self, logits: Tensor, targets: Tensor) -> Tensor:
        losses = self.function(*self.arrange(logits.clone(), targets))  # The function may work in place.
        if isinstance(losses, tuple | list) and losses:
            losses = losses[0]
        elif isinstance(losses, Mapping) and "loss" in losses:
            losses = losses["loss"]
        if not isinstance(losses, Tensor):
            raise SignatureError(
                f"the loss returns a {type(losses).__name__}. It must return a tensor that is computed from "
                "the outputs with torch, so that it has a gradient; leave out `.item()` and NumPy"
            )
        if losses.numel() > 1 and len(losses) != len(targets):
            raise SignatureError(
                f"the loss returns the shape {tuple(losses.shape)} for {len(targets)} rows. It must return "
                "one number, or one for each row"
            )
        return losses


def _made_up(shape: tuple[int, ...]) -> Tensor:
    """Several labels lie between 0 and 1, which a loss for yes or no needs and one for numbers allows."""
    return torch.rand(_TRIAL_ROWS, *shape) if shape else torch.randn(_TRIAL_ROWS)


def _instance(function: Callable[..., Any]) -> Callable[..., Any]:
    """A class stands for its instance, so that a market file can name `torch.nn:L1Loss`."""
    if not isinstance(function, type):
        return function
    try:
        made: Callable[..., Any] = function()
    except TypeError as error:
        raise InputError(
            f"task.loss: the class {function.__name__} needs arguments; name an instance of it instead"
        ) from error
    return made


def _fitting(
    function: Callable[..., Any], schema: Schema, signature: ModelSignature, logits: Tensor, targets: Tensor
) -> CustomLoss | None:
    """The first arrangement that runs and pairs each output with its target, or else the first that runs.

    A column of outputs against a row of targets broadcasts without an error, and then the order of the
    targets makes no difference.
    """
    running: list[tuple[bool, CustomLoss]] = []
    for arrange in _arrangements(function, schema, signature):
        loss = CustomLoss(function, arrange)
        with suppress(Exception):
            value, shifted = loss.mean(logits, targets), loss.mean(logits, targets.roll(1))
            running.append((not torch.isclose(value, shifted, equal_nan=True), loss))
    if not running:
        return None
    _, loss = max(running, key=lambda found: found[0])
    with suppress(Exception):
        loss.per_row(logits[:1], targets[:1])
        return loss
    return replace(loss, fewest_rows=2)


def _arrangements(function: object, schema: Schema, signature: ModelSignature) -> Iterator[Arrangement]:
    """The usual ways to call a loss, the plainest first."""
    if _needs_log_softmax(function, signature):
        yield lambda logits, targets: (logits.log_softmax(dim=1), targets)
    elif schema.outputs == 1 or signature.one_output:
        for as_float in (True, False):
            for output_shape, target_shape in ((_FLAT, _FLAT), (_COLUMN, _COLUMN), (_COLUMN, _FLAT)):
                yield _one_number(signature, output_shape, target_shape, as_float)
    else:
        yield lambda logits, targets: (signature.from_logits(logits), targets)
        yield lambda logits, targets: (signature.from_logits(logits), _one_hot(targets, logits))


def _any_shape(function: object, signature: ModelSignature) -> Arrangement:
    """The user's own function gets what the module gave. One of torch's gets the layout that it needs."""
    is_of_torch = (getattr(function, "__module__", None) or "").startswith("torch.nn.")
    takes_classes = isinstance(function, nn.CrossEntropyLoss | nn.NLLLoss) or function in (
        functional.cross_entropy,
        functional.nll_loss,
    )

    def arrange(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        outputs = signature.from_logits(logits)
        if is_of_torch and takes_classes and not targets.is_floating_point():
            classes_last = outputs.shape[2:] != targets.shape[1:] and outputs.shape[:-1] == targets.shape
            return outputs.movedim(-1, 1) if classes_last else outputs, targets
        if is_of_torch and outputs.numel() == targets.numel():
            return outputs.reshape(targets.shape), targets.to(outputs.dtype)
        return outputs, targets

    return arrange


def _needs_log_softmax(function: object, signature: ModelSignature) -> bool:
    """Whether one of torch's losses for classes would misread the module's own outputs, without an error."""
    converted = bool(signature.activation or signature.one_output)
    if isinstance(function, nn.NLLLoss) or function is functional.nll_loss:
        return converted or signature.ends_in == "Addmm"  # a linear layer
    return converted and (isinstance(function, nn.CrossEntropyLoss) or function is functional.cross_entropy)


def _one_number(
    signature: ModelSignature, output_shape: tuple[int, ...], target_shape: tuple[int, ...], as_float: bool
) -> Arrangement:
    def arrange(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if as_float and not targets.is_floating_point():
            targets = targets.to(logits.dtype)
        return signature.from_logits(logits).reshape(output_shape), targets.reshape(target_shape)

    return arrange


def _one_hot(targets: Tensor, logits: Tensor) -> Tensor:
    return (targets[:, None] == torch.arange(logits.shape[1], device=targets.device)).to(logits.dtype)
