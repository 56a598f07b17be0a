"""A network that notes which processes train it, and that a test can make crash in a worker."""

import os
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import torch
from torch import nn

CRASHES = {
    "memory": lambda: bytearray(2**60),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "terminate": lambda: (os.kill(os.getpid(), signal.SIGTERM), time.sleep(60)),
    "exit": lambda: os._exit(3),
}


class Network(nn.Sequential):
    def forward(self, inputs):
        """$WATCHED is a folder in which the file `main` holds the id of the process that runs the market."""
        folder = Path(os.environ.get("WATCHED", "nowhere"))
        if folder.is_dir() and (folder / "main").read_text() != str(os.getpid()):
            (folder / f"{os.getpid()}.pid").touch()
            for name, crash in CRASHES.items():
                if (folder / name).exists():
                    crash()
        return super().forward(inputs)


def network(input_shape, outputs, width=4):
    return Network(
        nn.Linear(input_shape[0], width), nn.ReLU(), nn.Linear(width, width), nn.Linear(width, outputs)
    )


def can_be_forked():
    return sys.platform == "linux" and not torch.cuda.is_available()


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def forking():
    """Threads that other tests left behind are idle, and need not rule out a fork."""
    return mock.patch("alphatune.engines.pool.can_fork", can_be_forked)
