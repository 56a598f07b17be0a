"""The process-wide torch settings that make a task repeatable, set for its length and then put back."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from alphatune.errors import InputError

CPU = torch.device("cpu")


def choose_device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError('device is "cuda", but torch finds no GPU here; use "auto" or "cpu"')
    if wanted == "cpu" or not torch.cuda.is_available():
        return CPU
    return torch.device("cuda", torch.cuda.current_device())


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed initialisation and dropout without disturbing the caller's own random state."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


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
