"""The process-wide torch settings that make a task repeatable, set for its length and then put back."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from alphatune.errors import InputError

CPU = torch.device("cpu")


def choose_device(wanted: str, model: str) -> torch.device:
    """A step of the built-in dense models takes less time on a core than launching it on a GPU does."""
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
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before[0])
        cudnn.deterministic, cudnn.benchmark = before[1:]
