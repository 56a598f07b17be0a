"""Running out of memory is reported as that, and is never blamed on the model."""

import numpy as np
import pytest
import torch

import alphatune
from tests.markets import command, market_file
from tests.member.forms import Ending, two_classes

BEYOND_ANY_MACHINE = 2**58


def test_a_model_too_large_to_build_ends_in_one_line(tmp_path, capsys):
    keys = ["--set", "task.model=mlp", "--set", f"task.model_options.hidden=[{BEYOND_ANY_MACHINE // 8}]"]
    status, _, said = command(capsys, "check", market_file(tmp_path), *keys)
    assert status == 1 and said.splitlines()[-1].startswith("error: this machine ran out of memory")


@pytest.mark.parametrize("allocate", [torch.empty, np.empty], ids=["torch", "numpy"])
def test_a_step_that_runs_out_of_memory_says_so(allocate):
    with pytest.raises(alphatune.RunError, match=r"^this machine ran out of memory"):
        alphatune.check(two_classes(Ending(lambda _: allocate(BEYOND_ANY_MACHINE))))
