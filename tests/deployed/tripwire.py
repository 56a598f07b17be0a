"""A network with dropout and BatchNorm, which a test can make fail or stall through files in $TRIPWIRE."""

import os
import time
from pathlib import Path

from torch import nn

MARKER = "xq7-private-marker"


class Network(nn.Sequential):
    def forward(self, inputs):
        folder = Path(os.environ.get("TRIPWIRE", "nowhere"))
        if self.training:
            if (folder / "fail").exists():
                raise RuntimeError(f"row 17 is {MARKER}")
            while _stalls(folder):
                (folder / "stalled").touch()
                time.sleep(0.05)
        return super().forward(inputs)


def _stalls(folder):
    """`stall` holds the number of appraisal rounds to let through, once the market has opened."""
    try:
        rounds = int((folder / "stall").read_text())
    except FileNotFoundError:
        return False
    ledgers = [path.read_text("utf-8", "replace") for path in folder.glob("*/ledger.jsonl")]
    return any(text and text.count('"kind":"appraisal-round"') >= rounds for text in ledgers)


def network(input_shape, outputs):
    return Network(nn.Linear(input_shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, outputs))
