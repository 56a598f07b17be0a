"""A model that cannot fit is refused before it is built, and running out of memory is reported as that."""

import re
import resource
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.learners.network import built_in, memory, sizes
from alphatune.learners.network.builder import ModelBuilder
from alphatune.terms.plugins import Plugins
from alphatune.torch_runtime import CPU
from tests.markets import command, market, market_file, pair, pictures
from tests.member.forms import Ending, two_classes

BEYOND_ANY_MACHINE = 2**58


WIDTHS = st.lists(st.integers(1, 9), max_size=3)


def allow(monkeypatch, size):
    monkeypatch.setattr(memory, "usable_memory", lambda: size)


@pytest.fixture
def _nothing_is_built(monkeypatch):
    allow(monkeypatch, 8 * 10**9)
    monkeypatch.setattr(ModelBuilder, "_build", lambda *_: pytest.fail("the model was built"))


@given(st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40)), st.integers(1, 5), WIDTHS)
def test_the_size_that_is_worked_out_is_that_of_the_model_that_is_built(shape, outputs, widths):
    for name, options in {"linear": {}, "mlp": {"hidden": widths}, "cnn": {"channels": widths}}.items():
        built = built_in.BUILT_IN[name](shape, outputs, **options)
        planned = sizes.SIZES[name](shape, outputs, **options)
        assert planned.parameters == sum(tensor.numel() for tensor in built.parameters())


@pytest.mark.usefixtures("_nothing_is_built")
@pytest.mark.parametrize("key", ["task.hidden", "task.model_options.hidden"])
@pytest.mark.parametrize("widths", [[20_000, 20_000], [10**9] * 2], ids=str)
def test_a_model_too_large_is_refused_by_its_key_and_the_memory_it_needs(key, widths, tmp_path, capsys):
    keys = ["--set", "task.model=mlp", "--set", f"{key}={widths}"]
    path = market_file(tmp_path)
    (tmp_path / "a.csv").write_text("")  # It would be refused too, if the data were read.
    status, _, said = command(capsys, "check", path, *keys)
    assert status == 2 and len(said.splitlines()) == 1
    assert re.match(rf"error: {key}: .* needs about [\d,.]+ GB of memory.* allows 8\.0 GB", said)


@pytest.mark.usefixtures("_nothing_is_built")
@pytest.mark.parametrize("channels", [[30_000, 30_000], [1_000_000, 1]], ids=["parameters", "activations"])
def test_a_cnn_too_large_is_refused_by_its_channels(channels):
    members = {name: {"data": pictures(seed, 60, side=32)} for seed, name in enumerate("ab")}
    with pytest.raises(alphatune.InputError, match=r"^task\.model_options\.channels: .* GB of memory"):
        alphatune.check(market({"task.model": "cnn", "task.model_options.channels": channels}, members))


@pytest.mark.usefixtures("_nothing_is_built")
def test_a_model_that_is_too_large_only_for_these_inputs_is_refused_once_they_are_known():
    members = {name: {"data": pictures(seed, 60, side=32)} for seed, name in enumerate("ab")}
    with pytest.raises(
        alphatune.InputError, match=r"^task\.hidden: a model of at least 307,600,003 parameters"
    ):
        alphatune.check(market({"task.model": "mlp", "task.hidden": [100_000]}, members))


def test_the_operator_needs_room_for_every_candidate_and_a_member_does_not(monkeypatch):
    allow(monkeypatch, 10**6)
    few = pair({"task.model": "mlp", "task.hidden": [100]})
    many = few.replace({"tuning.method": "halving", "tuning.candidates": 500, "rounds": 9})
    schema = alphatune.check(few).agreed.data_schema
    with pytest.raises(alphatune.InputError, match=r"^task\.hidden: .*tuning\.candidates$"):
        alphatune.check(many)
    assert sum(ModelBuilder(many.terms, Plugins(Path())).network(schema, CPU)[0].sizes) == 803


def test_the_users_own_model_is_refused_before_it_is_copied_for_every_pilot(monkeypatch):
    allow(monkeypatch, 10**5)
    keys = {"task.model": lambda width: built_in.mlp([4], 3, [width]), "task.model_options.width": 100}
    with pytest.raises(
        alphatune.InputError, match=r"^task\.model_options\.width: a model of at least 803 parameters"
    ):
        alphatune.check(pair(keys))


@pytest.mark.parametrize(
    ("hidden", "said"),
    [([1] * 300_000, "limit is 1,000"), (["x", 10**9], "integer"), ([-5, -(10**9)], "1 or more")],
    ids=["layers", "words", "negative"],
)
def test_widths_that_make_no_network_are_refused(hidden, said):
    with pytest.raises(alphatune.InputError, match=f'cannot build "mlp".*{said}'):
        alphatune.check(pair({"task.model": "mlp", "task.model_options.hidden": hidden}))


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces these limits")
def test_a_containers_limit_and_what_is_left_of_a_cap_on_the_process_bound_the_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", limit := tmp_path / "memory.max")
    limit.write_text("max\n")
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, before[1]))
    try:
        assert memory.usable_memory() == pytest.approx(10**9, rel=0.1)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    limit.write_text("12345\n")
    assert memory.usable_memory() == 12345


@pytest.mark.parametrize("allocate", [torch.empty, np.empty], ids=["torch", "numpy"])
def test_a_step_that_runs_out_of_memory_says_so(allocate):
    with pytest.raises(alphatune.RunError, match=r"^this machine ran out of memory"):
        alphatune.check(two_classes(Ending(lambda _: allocate(BEYOND_ANY_MACHINE))))
