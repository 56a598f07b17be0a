"""The careful cheats that an audit must catch, by members and by the operator."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from alphatune import Market
from alphatune.api.market import resolved
from alphatune.coordinator.appraisal import in_run
from alphatune.coordinator.tuning import steering
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member.member import Member, MemberDirectory
from alphatune.protocol import codec
from alphatune.protocol.federation import Federation, Key, Reply, Task
from alphatune.protocol.messages import Agree, Answer, Gradient, Train, Trained
from alphatune.records import phases
from alphatune.records.entries import Agreed
from benchmarks import cheats
from benchmarks.cheats import Cheat


def extra_epoch(name: str) -> Cheat:
    """The member trains each model of the appraisal twice over, and reports the work of once."""

    def ask(inner: Federation, tasks: Sequence[Task]) -> Iterator[Reply]:
        def twice(task: Task, first: Any) -> Answer:
            if not _is_appraisal_training(task):
                return first
            start = first.update.applied_to(task.request.models_sent[0])
            (reply,) = inner.ask(
                [Task(key=task.key, request=task.request.model_copy(update={"model": start}))]
            )
            more = codec.decode(Trained, reply.body, reply.arrays).update
            update = more.model_copy(update={"delta": first.update.delta + more.delta})
            return first.model_copy(update={"update": update})

        honest = list(inner.ask(tasks))
        return cheats.editing_answers(name, twice)(cheats.wrapping(lambda *_: iter(honest))(inner)).ask(tasks)

    return cheats.wrapping(ask)


def training_on_other_data(name: str, other: Market, agreed: Agreed) -> Cheat:
    """The member fingerprints and validates on its own rows, and trains on those that `other` gives it."""
    double = Member(name, resolved(other).configs[name], ModelBuilder(other.terms, resolved(other).plugins))
    home, key = MemberDirectory(Path()), Key(member=name, phase=phases.AGREE.name, round=0, slot=0)
    agree = Agree(data_schema=agreed.data_schema, network=agreed.network)
    list(double.replies([Task(key=key, request=agree)], home))

    def edit(task: Task, answer: Answer) -> Answer:
        if not isinstance(task.request, Train):
            return answer
        (reply,) = double.replies([task], home)
        return codec.decode(Trained, reply.body, reply.arrays).model_copy(update={"trained": answer.trained})

    return cheats.editing_answers(name, edit)


def false_validation_gradient(name: str) -> Cheat:
    """The member only shifts its gradients in the pilots by one index, which keeps their length."""

    def edit(_: Task, answer: Answer) -> Answer:
        return (
            answer.model_copy(update={"gradient": np.roll(answer.gradient, 1)})
            if isinstance(answer, Gradient)
            else answer
        )

    return cheats.editing_answers(name, edit)


def only_in(rounds: Collection[tuple[str, int]], cheat: Cheat) -> Cheat:
    """The cheat in some rounds, each given by its phase and number, and honesty in the rest."""

    def ask(inner: Federation, tasks: Sequence[Task]) -> Iterator[Reply]:
        is_on = any((task.key.phase, task.key.round) in rounds for task in tasks[:1])
        return (cheat(inner) if is_on else inner).ask(tasks)

    return cheats.wrapping(ask)


def tilting_a_merge(t: int) -> AbstractContextManager[Any]:
    """While this holds, the operator makes the step of one round of steering 1% longer."""
    calls = itertools.count(1)

    def tilt(server: Any, merged: Any, terms: Any) -> Any:
        longer = merged.model_copy(update={"delta": merged.delta * 1.01})
        return honest(server, longer if next(calls) == t else merged, terms)

    honest = steering.server_update
    return mock.patch.object(steering, "server_update", tilt)


def favouring_in_benefit(index: int) -> AbstractContextManager[Any]:
    """While this holds, the operator credits the member at this index in name order with 1% too much."""

    def favour(**fields: Any) -> Any:
        for matrix in fields["benefit"]:
            matrix[index] = [cell + abs(cell) / 100 for cell in matrix[index]]
        return honest(**fields)

    honest = in_run.Pilots
    return mock.patch.object(in_run, "Pilots", favour)


def shifting_benefit(buyer: int, seller: int, pilot: int | None = None) -> AbstractContextManager[Any]:
    """While this holds, the operator moves 5% of a buyer's benefit from its other sellers to one.

    Harm counts by its size, so that there is something to move where nobody helps the buyer. The members
    are indices in name order. With `pilot`, that pilot alone bears the whole shift.
    """

    def shift(**fields: Any) -> Any:
        benefit = np.array(fields["benefit"])
        taken = np.abs(benefit[:, :, buyer].mean(axis=0))
        taken[buyer] = 0
        moved, taken[seller] = 0.05 * taken.sum(), 0
        change = -moved * taken / (taken.sum() or 1)
        change[seller] = moved
        if pilot is None:
            benefit[:, :, buyer] += change
        else:
            benefit[pilot, :, buyer] += len(benefit) * change
        return honest(**fields | {"benefit": benefit.tolist()})

    honest = in_run.Pilots
    return mock.patch.object(in_run, "Pilots", shift)


def _is_appraisal_training(task: Task) -> bool:
    return task.key.phase == phases.APPRAISE.name and isinstance(task.request, Train)
