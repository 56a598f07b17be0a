"""A loss together with its gradient in the outputs, which is called its slope here."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from alphatune.member.learning.kinds.base import Objective, Reduction
from alphatune.member.learning.kinds.classification import Classification
from alphatune.member.learning.network import gradients_of

WithSlope = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""A function from outputs and targets to a loss and its slope."""


def by_autograd(objective: Objective, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    outputs = outputs.detach().requires_grad_()
    loss = objective(outputs, targets)
    return loss.detach(), gradients_of(loss, [outputs])[0]


def _cross_entropy(outputs: Tensor, targets: Tensor, reduction: Reduction) -> tuple[Tensor, Tensor]:
    logs = outputs.log_softmax(1)
    by_log = torch.zeros_like(logs).scatter_(1, targets.unsqueeze(1), -1 / logs.shape[0])
    slope = torch._log_softmax_backward_data(by_log, logs, 1, logs.dtype)
    return functional.nll_loss(logs, targets, reduction=reduction), slope


WRITTEN_OUT: dict[type, Callable[[Tensor, Tensor, Reduction], tuple[Tensor, Tensor]]] = {
    Classification: _cross_entropy
}
"""By kind of task, its built-in loss with the slope of the mean. Each matches autograd bit for bit."""
