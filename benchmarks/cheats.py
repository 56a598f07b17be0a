"""Dishonest members, for the benchmarks and the tests. Each patches the local engine while it is open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from alphatune.coordinator.appraisal import APPRAISERS, retraining
from alphatune.member.learning.training import Trainer
from alphatune.member.member import Member
from alphatune.protocol.messages import Answer, Benefit, Evaluation, Trained


@contextmanager
def editing_answers(name: str, edit: Callable[[Any, Answer], Answer]) -> Iterator[None]:
    """`edit` is given each request to the member and its honest answer."""
    honest = Member.answer

    def answer(member: Member, request: Any, *rest: Any) -> Answer:
        truth = honest(member, request, *rest)
        return edit(request, truth) if member.name == name else truth

    with mock.patch.object(Member, "answer", answer):
        yield


def claiming_all_benefit(name: str) -> Any:
    """Reports that its own data helped it hugely and that everyone else's did harm."""

    def edit(_: Any, answer: Answer) -> Answer:
        if not isinstance(answer, Benefit):
            return answer
        return answer.model_copy(update={"benefit": {i: 50.0 if i == name else -1.0 for i in answer.benefit}})

    return editing_answers(name, edit)


def inflating_tuning_reports(name: str, factor: float = 1e6) -> Any:
    def edit(_: Any, answer: Answer) -> Answer:
        fields = {Evaluation: ("score", "gradient"), Trained: ("before", "after")}.get(type(answer), ())
        values = {field: getattr(answer, field) for field in fields}
        return answer.model_copy(update={k: v * factor for k, v in values.items() if v is not None})

    return editing_answers(name, edit)


@contextmanager
def extra_epoch_on_shadows(name: str, from_round: int = 2) -> Iterator[None]:
    """The strongest such cheat: it is simply told which model is the reference, which no member is."""
    honest_round, honest_training = retraining.appraise_round, Trainer.train
    reference: list[np.ndarray] = []

    def appraise_round(context: Any, exchange: Any, state: Any, t: int) -> Any:
        reference[:] = [state.servers[0].model.parameters] if t >= from_round else []
        try:
            return honest_round(context, exchange, state, t)
        finally:
            reference.clear()

    def train(trainer: Trainer, start: Any, hyperparameters: Any, *rest: Any) -> Any:
        if trainer.name == name and reference and not np.array_equal(start.parameters, reference[0]):
            hyperparameters = hyperparameters.model_copy(update={"epochs": hyperparameters.epochs + 1})
        return honest_training(trainer, start, hyperparameters, *rest)

    with (
        mock.patch.dict(
            APPRAISERS, {k: replace(APPRAISERS[k], step=appraise_round) for k in ("exact", "probe")}
        ),
        mock.patch.object(Trainer, "train", train),
    ):
        yield
