import importlib
from pathlib import Path

import pytest

import alphatune
from examples import diabetes, heart
from tests.markets import SHARED, needs_shared_data

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for folder in ("benchmarks", "examples")
    for path in (ROOT / folder).rglob("[!_]*.py")
)
EXTRAS = {
    "benchmarks.paper.figures": "matplotlib",
    "benchmarks.speed.pfl_fedavg": "pfl",
    "examples.pretrained": "transformers",
}
"""The scripts that import an optional package, which takes seconds."""


@pytest.mark.parametrize(
    "script", [pytest.param(name, marks=pytest.mark.slow) if name in EXTRAS else name for name in SCRIPTS]
)
def test_every_benchmark_and_example_imports_and_says_what_it_is_for(script):
    if script in EXTRAS:
        pytest.importorskip(EXTRAS[script])
    assert importlib.import_module(script).__doc__


@needs_shared_data
@pytest.mark.parametrize("seeds", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_the_four_hospitals_files_run_as_they_are_to_a_mean_site_accuracy_of_078(seeds, tmp_path):
    assert heart.main(SHARED / "heart_disease", tmp_path, seeds)["delivered"] >= 0.78
    assert sum(sum(rows.values()) for rows in alphatune.load(tmp_path / "seed-0").rows.values()) == 920


def test_the_regression_beats_predicting_the_mean_at_every_member(tmp_path):
    assert min(diabetes.main(tmp_path).values()) > 0
