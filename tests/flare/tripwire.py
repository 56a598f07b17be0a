"""A network with dropout and BatchNorm, which a test can make fail or stall through files in $TRIPWIRE."""

import os
import time
from pathlib import Path

from torch import nn

MARKER = "xq7-private-marker"


class Network(nn.Sequential):
    steps = 0

    def forward(self, inputs):
        folder = Path(os.environ.get("TRIPWIRE", "nowhere"))
        if self.training:
            self.steps += 1
            if (folder / "fail").exists():
                raise RuntimeError(f"row 17 is {MARKER}")
            while self._stalls(folder):
                (folder / "stalled").touch()
                time.sleep(0.05)
        return super().forward(inputs)

    def _stalls(self, folder):
        """`stall` holds the number of training steps to let through."""
        try:
            return self.steps > int((folder / "stall").read_text())
        except FileNotFoundError:
            return False


def network(input_shape, outputs):
    return Network(nn.Linear(input_shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, outputs))
