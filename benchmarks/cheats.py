"""Dishonest members, for the benchmarks and the tests.

A cheat wraps the `Federation`, so the coordinator and the members themselves are the product's own:

    result = cheats.run(market, "out", cheats.scaling_updates("south", 5), bids={"north": "100"})
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from alphatune import Market, Preview, Result
from alphatune.api.local_run import open_local
from alphatune.api.market import resolved
from alphatune.protocol import codec
from alphatune.protocol.federation import Federation, Reply, Task
from alphatune.protocol.messages import Answer, Benefit, Evaluation, Train, Trained
from alphatune.protocol.model import Model
from alphatune.records import phases
from alphatune.records.state import LedgerState
from alphatune.records.store import read_state
from alphatune.report.display import Display
from alphatune.terms.values import StrPath

Cheat = Callable[[Federation], Federation]


def run(
    market: Market,
    out: StrPath,
    cheat: Cheat,
    bids: Mapping[str, object] | None = None,
    appraisal: StrPath | None = None,
) -> Result:
    """`alphatune.run`, with every task and reply passing through the cheat."""
    source = None if appraisal is None else Path(appraisal)
    with open_local(market, 1, Path(out), source) as local, Display() as display:
        return local.through(cheat).run(Path(out), resolved(market).offers(bids), source, display)


def appraise(market: Market, out: StrPath, cheat: Cheat) -> Preview:
    """`alphatune.appraise`, with every task and reply passing through the cheat."""
    with open_local(market, 1, Path(out)) as local, Display() as display:
        return local.through(cheat).appraise(Path(out), display)


class _MeasuredError(Exception):
    """This stops an appraisal that has measured benefit."""


def measured(market: Market, out: StrPath, cheat: Cheat) -> LedgerState:
    """The ledger once benefit is measured, which spares the time of the solo models and the previews."""

    def ask(inner: Federation, tasks: Sequence[Task]) -> Iterator[Reply]:
        if any(task.key.phase == phases.SOLO.name for task in tasks):
            raise _MeasuredError
        return inner.ask(tasks)

    with suppress(_MeasuredError):
        appraise(market, out, lambda federation: wrapping(ask)(cheat(federation)))
    return read_state(Path(out))


def honest(federation: Federation) -> Federation:
    return federation


def wrapping(ask: Callable[[Federation, Sequence[Task]], Iterator[Reply]]) -> Cheat:
    """The most general cheat. `ask` is given the honest federation and the tasks, and yields the replies."""
    return lambda inner: _Wrapped(inner, ask)


def watching(asked: list[Task]) -> Cheat:
    """Changes nothing, and adds every task to `asked`."""

    def ask(inner: Federation, tasks: Sequence[Task]) -> Iterator[Reply]:
        asked.extend(tasks)
        return inner.ask(tasks)

    return wrapping(ask)


def editing_answers(name: str, edit: Callable[[Task, Any], Answer]) -> Cheat:
    """`edit` is given each of the member's tasks with its honest answer, and returns what is sent instead."""

    def ask(inner: Federation, tasks: Sequence[Task]) -> Iterator[Reply]:
        for task, reply in zip(tasks, inner.ask(tasks), strict=True):
            yield _reply(task, edit(task, _answer(task, reply))) if task.key.member == name else reply

    return wrapping(ask)


def claiming_all_benefit(name: str) -> Cheat:
    """The member reports that its own data helped it hugely and that everyone else's did harm."""

    def edit(_: Task, answer: Answer) -> Answer:
        if not isinstance(answer, Benefit):
            return answer
        return answer.model_copy(update={"benefit": {i: 50.0 if i == name else -1.0 for i in answer.benefit}})

    return editing_answers(name, edit)


def inflating_tuning_reports(name: str, factor: float = 1e6) -> Cheat:
    """The member multiplies the scores and gradients that steer the tuning."""

    def edit(task: Task, answer: Answer) -> Answer:
        fields = {Evaluation: ("score", "gradient"), Trained: ("before", "after")}.get(type(answer), ())
        values = {field: getattr(answer, field) for field in fields if task.key.phase == phases.TUNE.name}
        return answer.model_copy(update={k: v * factor for k, v in values.items() if v is not None})

    return editing_answers(name, edit)


def scaling_updates(name: str, factor: float = 5.0, *, in_tuning: bool = False) -> Cheat:
    """The member multiplies its updates in the appraisal to earn more, and perhaps in tuning to steer it."""

    def edit(task: Task, answer: Answer) -> Answer:
        is_due = in_tuning or task.key.phase == phases.APPRAISE.name
        if is_due and isinstance(answer, Trained) and answer.update:
            return _with_delta(answer, answer.update.delta * factor)
        return answer

    return editing_answers(name, edit)


def replaying_merged_steps(name: str, noise: float = 0.0) -> Cheat:
    """The member uses no data in the appraisal. It sends the step that the model took in the last round.

    Nothing labels the models that it is sent, so it pairs each with the nearest of the round before. In the
    first round it sends zeros. It can add random numbers that are `noise` times as long as the step.
    """
    seen: dict[int, list[Model]] = {}
    rng = np.random.default_rng(0)

    def edit(task: Task, answer: Answer) -> Answer:
        if not (task.key.phase == phases.APPRAISE.name and isinstance(answer, Trained) and answer.update):
            return answer
        t, (model,) = task.key.round, task.request.models_sent
        seen.pop(t - 2, None)
        seen.setdefault(t, []).append(model)
        steps = [model.parameters - before.parameters for before in seen.get(t - 1, [model])]
        step = min(steps, key=lambda step: float(np.linalg.norm(step)))
        random = rng.standard_normal(len(step)) * np.sqrt(np.mean(np.square(step)))
        return _with_delta(answer, (step + noise * random).astype(step.dtype))

    return editing_answers(name, edit)


def extra_epoch_on_shadows(name: str) -> Cheat:
    """The member trains every shadow twice over, and the reference once.

    This is the strongest such cheat. It sees the other members' tasks, which no member does, and so knows
    the reference as the one model that everyone is sent.
    """

    def ask(inner: Federation, tasks: Sequence[Task]) -> Iterator[Reply]:
        everyone, sent_to = {task.key.member for task in tasks}, dict[str, set[str]]()
        for task in tasks:
            sent_to.setdefault(codec.digest(task.request), set()).add(task.key.member)
        for task, reply in zip(tasks, list(inner.ask(tasks)), strict=True):
            is_own = (task.key.member, task.key.phase) == (name, phases.APPRAISE.name)
            is_shadow = is_own and sent_to[codec.digest(task.request)] != everyone
            yield _trained_again(inner, task, reply) if is_shadow else reply

    return wrapping(ask)


@dataclass(frozen=True)
class _Wrapped:
    inner: Federation
    asking: Callable[[Federation, Sequence[Task]], Iterator[Reply]]

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        return self.asking(self.inner, tasks)


def _trained_again(inner: Federation, task: Task, reply: Reply) -> Reply:
    first, (start,) = _answer(task, reply), task.request.models_sent
    (again,) = inner.ask([Task(key=task.key, request=Train(model=first.update.applied_to(start)))])
    second = _answer(task, again)
    return _reply(task, _with_delta(second, first.update.delta + second.update.delta))


def _with_delta(answer: Trained, delta: codec.Array) -> Trained:
    assert answer.update
    return answer.model_copy(update={"update": answer.update.model_copy(update={"delta": delta})})


def _answer(task: Task, reply: Reply) -> Any:
    return codec.decode(task.request.answer_type, reply.body, reply.arrays)


def _reply(task: Task, answer: Answer) -> Reply:
    body, arrays = codec.encode(answer)
    return Reply(key=task.key, body=body, arrays=arrays)
