"""What the coordinator may expect of any engine.

Members are seated once for each engine and preset. The tests ask what is due in the first round, and the last
one runs the market to its end.
"""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from alphatune.api.publishing import publish
from alphatune.coordinator import loop
from alphatune.coordinator.context import agree_schema
from alphatune.errors import RunError
from alphatune.member.learning.builder import ModelBuilder
from alphatune.protocol import codec
from alphatune.protocol.federation import Key, Task
from alphatune.protocol.messages import Describe, Description, Train, Trained
from alphatune.records import phases
from alphatune.terms.plugins import Plugins
from tests.engines.engines import ENGINES, flare
from tests.flare.scenario import NAMES, Scenario
from tests.markets import outcome

CASES = [
    pytest.param(
        (engine, preset),
        id=f"{engine.__name__}-{preset}",
        marks=[pytest.mark.slow] if (engine, preset) == (flare, "paper") else [],
    )
    for engine, preset in product(ENGINES, ("recommended", "paper"))
]


@pytest.fixture(scope="module", params=CASES)
def seated(request, tmp_path_factory):
    engine, preset = request.param
    scenario = Scenario(tmp_path_factory.mktemp(engine.__name__), preset)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRIPWIRE", str(scenario.folder))
        with engine(scenario) as (federation, store, keys):
            terms = scenario.market().terms
            plugins = Plugins(scenario.folder)
            context = agree_schema(terms, federation, ModelBuilder(terms, plugins).spec, plugins)
            context = replace(context, keys=keys)
            loop.run(context, store, lambda *_: None, before=phases.APPRAISE)
            yield SimpleNamespace(scenario=scenario, context=context, store=store, ask=federation.ask)


def training(seated, name, slot=0, scale=1):
    initial = seated.context.spec.initial
    model = initial.model_copy(update={"parameters": initial.parameters * np.float32(scale)})
    return Task(key=Key(member=name, phase="appraise", round=1, slot=slot), request=Train(model=model))


def test_no_task_gets_no_reply(seated):
    assert list(seated.ask([])) == []


def test_replies_come_one_for_each_task_and_in_the_tasks_order(seated):
    tasks = [training(seated, NAMES[i], slot) for i, slot in [(2, 0), (0, 0), (2, 1), (1, 0), (0, 1)]]
    assert [reply.key for reply in seated.ask(tasks)] == [task.key for task in tasks]


def test_each_member_answers_from_its_own_rows(seated):
    tasks = [Task(key=Key(member=name, phase="agree", round=0, slot=0), request=Describe()) for name in NAMES]
    profiles = [Description.model_validate_json(reply.body).profile for reply in seated.ask(tasks)]
    assert [sum(dict(profile.rows).values()) for profile in profiles] == [80, 90, 100]


def test_asking_again_gives_the_same_bytes_whatever_was_asked_between(seated):
    first, other, again = seated.ask([training(seated, NAMES[0], scale=scale) for scale in (1, 2, 1)])
    (later,) = seated.ask([training(seated, NAMES[0])])
    assert codec.digest(first) == codec.digest(again) == codec.digest(later) != codec.digest(other)


def test_arrays_keep_their_shapes_and_types_and_the_request_is_untouched(seated):
    task = training(seated, NAMES[1])
    before = codec.digest(task)
    (reply,) = seated.ask([task])
    update = codec.decode(Trained, reply.body, reply.arrays).update
    assert [(a.shape, a.dtype) for _, a in update] == [(a.shape, a.dtype) for _, a in task.request.model]
    assert update.counters.tolist() == [1]
    assert codec.digest(task) == before


def test_replies_that_were_not_collected_never_answer_a_later_question(seated):
    replies = seated.ask([training(seated, name, slot=7) for name in NAMES])
    next(replies)
    replies.close()
    tasks = [training(seated, name) for name in NAMES]
    assert [reply.key for reply in seated.ask(tasks)] == [task.key for task in tasks]


def test_a_members_failure_is_an_error_that_names_it_and_never_a_reply(seated):
    (switch := seated.scenario.folder / "fail").touch()
    try:
        with pytest.raises(RunError, match="clinic failed to train in round 1, so nobody pays"):
            list(seated.ask([training(seated, "clinic")]))
    finally:
        switch.unlink()
    assert len(list(seated.ask([training(seated, "clinic")]))) == 1


def test_the_market_gives_the_plain_runs_models_and_payments_bit_for_bit(seated):
    loop.run(seated.context, seated.store, lambda *_: None)
    publish(seated.store.folder, seated.store.state)
    result, *_ = settled = outcome(seated.store.folder)
    assert settled == seated.scenario.plain_outcome()
    assert result["payments"][NAMES[0]] > 0
