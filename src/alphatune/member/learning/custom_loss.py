"""The user's own loss, called with the shapes and types that it was written for."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from alphatune.errors import InputError
from alphatune.member.learning import runtime
from alphatune.member.learning.convention import Convention, ConventionError, copy_of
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
        convention: Convention,
        precision: torch.dtype,
    ) -> "CustomLoss":
        """Try each usual arrangement on made-up rows, so that every member settles on the same one.

        A column of outputs against a row of targets broadcasts without an error. Such a loss is the same
        for any order of the targets, which is how it is told from one that pairs them.
        """
        function = _instance(function)
        if isinstance(function, nn.Module):
            function = copy_of(function).to(device, precision)
        candidates = [CustomLoss(function, way) for way in _arrangements(function, schema, convention)]
        running = []
        with runtime.seeded(0), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            logits = torch.randn(_TRIAL_ROWS, schema.outputs).to(device, precision)
            classes = torch.arange(_TRIAL_ROWS) % schema.outputs
            targets = (classes if schema.classes else torch.randn(_TRIAL_ROWS)).to(device)
            for loss in candidates:
                with suppress(Exception):
                    paired = not torch.isclose(loss.mean(logits, targets), loss.mean(logits, targets.roll(1)))
                    running.append((paired, loss))
            chosen = max(running, key=lambda found: found[0], default=(False, candidates[0]))[1]
            with suppress(Exception):
                chosen.per_row(logits[:1], targets[:1])
                return chosen
        return replace(chosen, fewest_rows=2)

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
        losses = self.function(*self.arrange(logits, targets))
        if isinstance(losses, tuple | list) and losses:
            losses = losses[0]
        elif isinstance(losses, Mapping) and "loss" in losses:
            losses = losses["loss"]
        if not isinstance(losses, Tensor):
            raise ConventionError(
                f"the loss returns a {type(losses).__name__}. It must return a tensor that is computed from "
                "the outputs with torch, so that it has a gradient; leave out `.item()` and NumPy"
            )
        if losses.numel() > 1 and len(losses) != len(targets):
            raise ConventionError(
                f"the loss returns the shape {tuple(losses.shape)} for {len(targets)} rows. It must return "
                "one number, or one for each row"
            )
        return losses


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


def _arrangements(function: object, schema: Schema, convention: Convention) -> Iterator[Arrangement]:
    """The usual ways to call a loss, the plainest first."""
    gives_logits = not (convention.activation or convention.one_output)
    if not gives_logits and _takes_log_probabilities(function):
        yield lambda logits, targets: (logits.log_softmax(dim=1), targets)
    elif schema.outputs == 1 or convention.one_output:
        for as_float in (True, False):
            for output_shape, target_shape in ((_FLAT, _FLAT), (_COLUMN, _COLUMN), (_COLUMN, _FLAT)):
                yield _one_number(convention, output_shape, target_shape, as_float)
    else:
        yield lambda logits, targets: (convention.from_logits(logits), targets)
        yield lambda logits, targets: (convention.from_logits(logits), _one_hot(targets, logits))


def _takes_log_probabilities(function: object) -> bool:
    built = isinstance(function, nn.CrossEntropyLoss | nn.NLLLoss)
    return built or function in (functional.cross_entropy, functional.nll_loss)


def _one_number(
    convention: Convention, output_shape: tuple[int, ...], target_shape: tuple[int, ...], as_float: bool
) -> Arrangement:
    def arrange(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if as_float and not targets.is_floating_point():
            targets = targets.to(logits.dtype)
        return convention.from_logits(logits).reshape(output_shape), targets.reshape(target_shape)

    return arrange


def _one_hot(targets: Tensor, logits: Tensor) -> Tensor:
    return (targets[:, None] == torch.arange(logits.shape[1], device=targets.device)).to(logits.dtype)
