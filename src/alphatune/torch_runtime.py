"""The device, and the process-wide torch settings that a task sets for its length and then puts back."""

import errno
import os
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch.nn.attention import SDPBackend, sdpa_kernel

from alphatune.errors import OUT_OF_MEMORY, InputError, RunError

CPU = torch.device("cpu")


def choose_device(wanted: str, model: str) -> torch.device:
    """A step of the built-in dense models takes less time on the CPU than launching it on a GPU does."""
    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError('device is "cuda", but torch finds no GPU here; use "auto" or "cpu"')
    if wanted == "cpu" or (wanted == "auto" and model in ("linear", "mlp")) or not torch.cuda.is_available():
        return CPU
    return torch.device("cuda", torch.cuda.current_device())


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed initialisation, dropout and a data set's random transforms, and keep the caller's random state."""
    gpus = [device.index] if device.type == "cuda" else []
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def repeatable(threads: int) -> Iterator[None]:
    """Rounding depends on the thread count and, on a GPU, on the algorithms that cuDNN picks."""
    cudnn = torch.backends.cudnn
    before = torch.get_num_threads(), cudnn.deterministic, cudnn.benchmark
    torch.set_num_threads(threads)
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with blas_threads(threads), torch.enable_grad(), reporting_memory():
            yield
    finally:
        torch.set_num_threads(before[0])
        cudnn.deterministic, cudnn.benchmark = before[1:]


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    others = {library: count for library in _blas() if (count := library.get_num_threads()) != threads}
    for library in others:
        library.set_num_threads(threads)
    try:
        yield
    finally:
        for library, count in others.items():
            library.set_num_threads(count)


@cache
def _blas() -> list[Any]:
    """The libraries that multiply NumPy's matrices. To find them takes milliseconds."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def reporting_memory() -> Iterator[None]:
    """Report a failed allocation as such, whichever step it was blamed on."""
    try:
        yield
    except Exception as error:
        if _is_out_of_memory(error):
            raise RunError(OUT_OF_MEMORY) from error
        raise


def _is_out_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    # On the CPU, torch raises a plain RuntimeError, which only its text tells apart.
    signs = ("DefaultCPUAllocator", "bad_alloc", os.strerror(errno.ENOMEM))
    return (
        isinstance(error, MemoryError | torch.OutOfMemoryError)
        or any(sign in str(error) for sign in signs)
        or _is_out_of_memory(error.__cause__)
    )


def differentiable(recurrent: bool) -> AbstractContextManager[None]:
    """Avoid cuDNN for recurrent layers, for which it has no backward pass in evaluation mode."""
    return _disabled(torch.backends.cudnn) if recurrent else nullcontext()


@contextmanager
def unfused(recurrent: bool) -> Iterator[None]:
    """Avoid the fused kernels for attention and recurrence, which have no forward-mode derivatives."""
    attention = torch.backends.mha
    before = attention.get_fastpath_enabled()
    attention.set_fastpath_enabled(False)
    on_cpu = _disabled(torch.backends.mkldnn) if recurrent else nullcontext()
    try:
        with on_cpu, differentiable(recurrent), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        attention.set_fastpath_enabled(before)


@contextmanager
def _disabled(backend: Any) -> Iterator[None]:
    """A backend's own `flags` would also reset its other settings, `deterministic` among them."""
    before, backend.enabled = backend.enabled, False
    try:
        yield
    finally:
        backend.enabled = before
