"""Any `nn.Module`, seen as the three flat arrays that travel.

A tensor travels if training can change it. A submodule whose parameters are all frozen stays in
evaluation mode, so that its running statistics are frozen too.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from alphatune.learners.network.dense import DenseStack
from alphatune.learners.network.signature import ModelSignature, SignatureError, float_type, outputs_in
from alphatune.learners.trees.module import Boosted
from alphatune.protocol.forest import BoostedModel
from alphatune.protocol.model import Model

_BATCH_NORM = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm


class Network:
    def __init__(
        self, module: nn.Module, device: torch.device, signature: ModelSignature | None = None
    ) -> None:
        self.module, self.device, self.signature = module.to(device), device, signature or ModelSignature()
        self.parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
        if not self.parameters:
            raise ValueError("it has no trainable parameter; leave `requires_grad` on for at least one")
        if unreal := [name for name, p in self.parameters.items() if p.is_complex()]:
            raise ValueError(
                f"its parameter {unreal[0]} is complex, and only real numbers travel; keep it as real pairs "
                "and apply `torch.view_as_complex` in `forward`"
            )
        self._frozen = list(_frozen_parts(module))
        still = {id(buffer) for part in self._frozen for buffer in part.buffers()}
        live = {n: b for n, b in self._named_buffers() if id(b) not in still and not _is_constant(b)}
        self._buffers = [name for name, buffer in live.items() if buffer.is_floating_point()]
        self._counters = [name for name in live if name not in self._buffers]
        floats = [*self.parameters.values(), *self._tensors(self._buffers)]
        self.precision = torch.float64 if any(t.dtype == torch.float64 for t in floats) else torch.float32
        self._input_type = float_type(module)
        self.sizes = tuple(p.numel() for p in self.parameters.values())
        asleep = {layer for part in self._frozen for layer in part.modules()}
        self.recurrent = any(isinstance(m, nn.RNNBase) for m in module.modules())
        self.normalises_batches = any(isinstance(m, _BATCH_NORM) for m in set(module.modules()) - asleep)

    @cached_property
    def dense(self) -> DenseStack | None:
        return DenseStack.of(self.module, [*self.parameters.values()], self.signature)

    @cached_property
    def digest(self) -> str:
        travelling = {
            id(t) for t in (*self.parameters.values(), *self._tensors(self._buffers + self._counters))
        }
        digest = hashlib.sha256()
        for name, tensor in (*self.module.named_parameters(), *self._named_buffers()):
            digest.update(f"{name} {tuple(tensor.shape)} {tensor.dtype} {id(tensor) in travelling}".encode())
            if id(tensor) not in travelling:
                values = tensor.detach().cpu().to_dense().contiguous()
                digest.update(values.reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def load(self, model: Model, training: bool = False) -> None:
        _scatter(model.parameters, list(self.parameters.values()))
        _scatter(model.buffers, self._tensors(self._buffers))
        _scatter(model.counters, self._tensors(self._counters))
        self.set_mode(training)

    def with_trees_of(self, model: Model) -> "Network":
        """The network that gives the model's outputs. It shares its weights with this one."""
        if not (isinstance(model, BoostedModel) and model.share):
            return self
        return Network(Boosted(self.module, model.forest, model.share).eval(), self.device, self.signature)

    def set_mode(self, training: bool) -> None:
        self.module.train(training)
        for part in self._frozen:
            part.eval()

    def snapshot(self, parameters: Sequence[Tensor] | None = None) -> Model:
        return Model(
            parameters=self.flatten(parameters or list(self.parameters.values())),
            buffers=self.flatten(self._tensors(self._buffers)),
            counters=self.flatten(self._tensors(self._counters), torch.int64),
        )

    def flatten(self, tensors: Sequence[Tensor], dtype: torch.dtype | None = None) -> NDArray[Any]:
        dtype = dtype or self.precision
        pieces = [tensor.detach().reshape(-1).to(dtype) for tensor in tensors]
        return (torch.cat(pieces) if pieces else torch.empty(0, dtype=dtype)).cpu().numpy()

    def unflatten(self, vectors: NDArray[Any]) -> dict[str, Tensor]:
        """Cut the last axis into tensors shaped like the trainable ones."""
        pieces = torch.split(torch.tensor(vectors, device=self.device), list(self.sizes), dim=-1)
        shaped = zip(self.parameters.items(), pieces, strict=True)
        return {name: piece.reshape((*vectors.shape[:-1], *p.shape)) for (name, p), piece in shaped}

    def in_own_types(self, directions: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: direction.to(self.parameters[name].dtype) for name, direction in directions.items()}

    def forward(self, inputs: Tensor, parameters: Mapping[str, Tensor] | None = None) -> Tensor:
        """Logits of shape (rows, outputs), in single precision at least."""
        dtype = self._input_type if inputs.is_floating_point() else self.signature.integers_as
        inputs = inputs.to(self.device, dtype)
        if parameters is None:
            outputs = self.module(inputs)
        else:
            outputs = torch.func.functional_call(self.module, dict(parameters), (inputs,))
        outputs = outputs_in(outputs, inputs.shape[0], self.signature.any_shape)
        return self.signature.to_logits(outputs.to(self.precision))

    def state_dict(self) -> dict[str, Any]:
        """What a model file holds."""
        return self.module.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(state)

    def _named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return self.module.named_buffers()

    def _tensors(self, names: Sequence[str]) -> list[Tensor]:
        # Looked up afresh, since a module may replace a buffer instead of changing it in place.
        return [attrgetter(name)(self.module) for name in names]


def gradients_of(loss: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Dense gradients, zero for an unused parameter. Reentrant checkpoints allow only `backward`."""
    for parameter in parameters:
        parameter.grad = None
    loss.backward()  # type: ignore[no-untyped-call]
    found = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in parameters]
    for parameter in parameters:
        parameter.grad = None
    return found


def _is_constant(buffer: Tensor) -> bool:
    """Whether a buffer is sparse, as a graph is, or starts with an infinity, as an attention mask does."""
    return buffer.layout != torch.strided or buffer.is_complex() or not buffer.isfinite().all()


def _frozen_parts(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        parameters = list(child.parameters())
        if parameters and not any(p.requires_grad for p in parameters):
            yield child
        else:
            yield from _frozen_parts(child)


def _scatter(vector: NDArray[Any], tensors: Sequence[Tensor]) -> None:
    if tensors:
        sizes = [t.numel() for t in tensors]
        if sum(sizes) != len(vector):
            raise SignatureError(
                "a buffer of the model changes its size as the model runs, so it cannot be merged. Give it "
                "its final size in the factory, for instance by running the model once there"
            )
        flat = torch.from_numpy(np.require(vector, requirements=("C", "W")))
        for tensor, piece in zip(tensors, flat.split_with_sizes(sizes), strict=True):
            tensor.detach().copy_(piece.view_as(tensor))
