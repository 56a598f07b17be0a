"""Settings that every test shares. They are made before NumPy and torch are imported."""

import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from xdist.scheduler import LoadFileScheduling

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The tests already fill the cores. A market that saw another would start a worker, which takes seconds.
os.environ.update(LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
os.environ["OMP_WAIT_POLICY"] = "passive"  # Where a test asks for threads, they would spin while they wait.

# A market flushes every step to disk, which takes no time in memory. A container may have little room there.
_MEMORY = Path("/dev/shm")
if os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > 2**32:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(_MEMORY))

_SHARED_SETUP = {
    "the fork server": (
        "tests/deployed/",
        "tests/engines/test_contract.py",
        "tests/privacy/test_deployed.py",
    ),
    "the accountant's cache": ("tests/privacy/",),
    "transformers": ("tests/language/", "tests/text/"),
    "stored runs and the ONNX exporter": ("tests/records/", "tests/serving/"),
    "the market of loans": ("tests/evidence/",),
    "the markets of the reports": ("tests/report/",),
    "the market of the consoles": ("tests/console/",),
}
"""The tests that need one slow import, cache or session fixture, by what they share."""


class _BySharedSetup(LoadFileScheduling):
    """One process gets a whole file, and with it all the files that share its setup."""

    def _split_scope(self, nodeid):
        shared = (name for name, paths in _SHARED_SETUP.items() if nodeid.startswith(paths))
        return next(shared, super()._split_scope(nodeid))


def pytest_xdist_make_scheduler(config, log):
    return _BySharedSetup(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Each collection of garbage would otherwise walk all of torch and pandas."""
    gc.set_threshold(100_000)
    try:
        return (yield)
    finally:
        gc.freeze()
