"""The released source, taken from this repository's history so that its own code can be run beside ours."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

FORMAT_1_COMMIT = "5ac5790"
ROOT = Path(__file__).parents[1]


def released_source(folder, commit=FORMAT_1_COMMIT):
    """Unpack `src` of that commit into `folder`, and return the path to import it from."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "src"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the released commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Path(folder, "src")


def run_released(source, program, *args):
    """Run a Python program against the released source, and return what it printed."""
    guard = f"import alphatune; assert alphatune.__file__.startswith({str(source)!r})\n"
    command = [sys.executable, "-c", guard + program, *map(str, args)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(source)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
