"""What the coordinator may expect of any engine.

The tests of single tasks share one start of the members for each engine, and leave its ledger as it was.
"""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from alphatune.coordinator import loop
from alphatune.coordinator.context import agree_schema
from alphatune.errors import RunError
from alphatune.learners.network.builder import ModelBuilder
from alphatune.protocol import codec
from alphatune.protocol.federation import Key, Task
from alphatune.protocol.messages import Describe, Description, Train, Trained
from alphatune.records import phases
from alphatune.report.publishing import publish
from alphatune.terms.plugins import Plugins
from tests.deployed.scenario import LEAN, NAMES, Scenario
from tests.engines.engines import ENGINES, direct, flare
from tests.markets import outcome

MARKETS = {
    "recommended": {"rounds": 3, "more": LEAN, "asks": {NAMES[1]: "0.50", NAMES[2]: "5000.00"}},
    "paper": {"preset": "paper"},
}
"""Over a link, `test_deployed` and `test_rehearsal` compare the same in every run of the tests."""
CASES = [
    pytest.param(
        engine,
        name,
        id=f"{engine.__name__}-{name}",
        marks=[pytest.mark.slow] if engine in (direct, flare) else [],
    )
    for engine, name in product(ENGINES, MARKETS)
]


@contextmanager
def opened_market(engine, keys, folder):
    """The members on an engine, with the first round of the appraisal due."""
    scenario = Scenario(folder, **keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRIPWIRE", str(scenario.folder))
        with engine(scenario) as (federation, store, public_keys):
            terms = scenario.market().terms
            plugins = Plugins(scenario.folder)
            context = agree_schema(terms, federation, ModelBuilder(terms, plugins).spec, plugins)
            context = replace(context, keys=public_keys)
            loop.run(context, store, lambda *_: None, before=phases.APPRAISE)
            yield SimpleNamespace(scenario=scenario, context=context, store=store, ask=federation.ask)


@pytest.fixture(
    scope="module",
    params=[pytest.param(engine, marks=[pytest.mark.slow] if engine is flare else []) for engine in ENGINES],
)
def opened(request, tmp_path_factory):
    """FLARE takes long to start, and `test_rehearsal` starts it in every run of the tests."""
    with opened_market(request.param, {}, tmp_path_factory.mktemp("engine")) as market:
        yield market


def training(opened, name, slot=0, scale=1):
    initial = opened.context.spec.initial
    model = initial.model_copy(update={"parameters": initial.parameters * np.float32(scale)})
    key = Key(member=name, phase="appraise", round=1, slot=slot)
    return Task(key=key, request=Train(model=model, pilot=0))


def test_no_task_gets_no_reply(opened):
    assert list(opened.ask([])) == []


def test_replies_come_one_for_each_task_and_in_the_tasks_order(opened):
    tasks = [training(opened, NAMES[i], slot) for i, slot in [(2, 0), (0, 0), (2, 1), (1, 0), (0, 1)]]
    assert [reply.key for reply in opened.ask(tasks)] == [task.key for task in tasks]


def test_each_member_answers_from_its_own_rows(opened):
    tasks = [Task(key=Key(member=name, phase="agree", round=0, slot=0), request=Describe()) for name in NAMES]
    profiles = [Description.model_validate_json(reply.body).profile for reply in opened.ask(tasks)]
    assert [sum(dict(profile.rows).values()) for profile in profiles] == [80, 90, 100]


def test_asking_again_gives_the_same_bytes_whatever_was_asked_between(opened):
    first, other, again = opened.ask([training(opened, NAMES[0], scale=scale) for scale in (1, 2, 1)])
    (later,) = opened.ask([training(opened, NAMES[0])])
    assert codec.digest(first) == codec.digest(again) == codec.digest(later) != codec.digest(other)


def test_arrays_keep_their_shapes_and_types_and_the_request_is_untouched(opened):
    task = training(opened, NAMES[1])
    before = codec.digest(task)
    (reply,) = opened.ask([task])
    update = codec.decode(Trained, reply.body, reply.arrays).update
    assert [(a.shape, a.dtype) for _, a in update] == [(a.shape, a.dtype) for _, a in task.request.model]
    assert update.counters.tolist() == [1]
    assert codec.digest(task) == before


def test_replies_that_were_not_collected_never_answer_a_later_question(opened):
    replies = opened.ask([training(opened, name, slot=7) for name in NAMES])
    next(replies)
    replies.close()
    tasks = [training(opened, name) for name in NAMES]
    assert [reply.key for reply in opened.ask(tasks)] == [task.key for task in tasks]


def test_a_members_failure_is_an_error_that_names_it_and_never_a_reply(opened):
    (switch := opened.scenario.folder / "fail").touch()
    try:
        with pytest.raises(RunError, match="clinic failed to train in round 1, so nobody pays"):
            list(opened.ask([training(opened, "clinic")]))
    finally:
        switch.unlink()
    assert len(list(opened.ask([training(opened, "clinic")]))) == 1


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return cache(lambda name: Scenario(tmp_path_factory.mktemp(name), **MARKETS[name]).plain_outcome())


@pytest.mark.parametrize(("engine", "name"), CASES)
def test_the_market_gives_the_plain_runs_models_and_payments_bit_for_bit(engine, name, plain, tmp_path):
    with opened_market(engine, keys := MARKETS[name], tmp_path) as opened:
        loop.run(opened.context, opened.store, lambda *_: None)
        publish(opened.store.folder, opened.store.state)
        result, *_ = settled = outcome(opened.store.folder)
        assert settled == plain(name)
    assert result["payments"][NAMES[0]] > 0
    assert (NAMES[2] in result["trained"]) == ("asks" not in keys)
