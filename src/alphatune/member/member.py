"""A member, as the coordinator meets it: something that answers tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import assert_never

from alphatune.errors import InputError
from alphatune.member import (
    assessment,
    baseline,
    benefit,
    bidding,
    copies,
    outgoing,
    personal,
    rounds,
    solo,
    trial,
)
from alphatune.member.data import open_data
from alphatune.member.learner import Learner
from alphatune.member.learning import runtime, stacking
from alphatune.member.learning.builder import ModelBuilder
from alphatune.member.learning.training import Outcome
from alphatune.member.privacy.account import LOST_SECRET, new_secret
from alphatune.member.privacy.answers import PrivateAnswers
from alphatune.member.privacy.opening import open_private
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Reply, Task
from alphatune.terms import MemberConfig


@dataclass(frozen=True)
class Home:
    """What a member has of one run: the folder for its own models and its sealed bid, and its decision."""

    folder: Path
    bid: str | None = None
    """None if the member places its bid in the folder, as a deployed one does."""


class Member:
    """Between tasks a member keeps only its data and the agreed network. All else is in its home."""

    def __init__(
        self,
        name: str,
        config: MemberConfig,
        builder: ModelBuilder,
        recorded: str | None = None,
        secret: bytes | None = None,
    ) -> None:
        """`recorded` is the fingerprint of the member's data in a run that is being continued.

        A private member then also needs the `secret` that it began with.
        """
        self.name, self._builder, self._terms = name, builder, builder.terms
        self._learner: Learner | None = None
        self.private: PrivateAnswers | None = None
        if self._terms.privacy:
            if recorded and not secret:
                raise InputError(LOST_SECRET.format(name))
            opened = open_private(name, config, builder)
            self.private = PrivateAnswers(opened, config, secret or new_secret())
            self.profile, self.warnings = self.private.profile, opened.warnings
            self._learner, self.device = opened.learner, opened.learner.network.device
            return
        self._aim = config.aim
        self._data = open_data(
            name, config, self._terms.task, self._terms.seed, recorded, builder.plugins.folder
        )
        self.profile, self.warnings = self._data.profile, self._data.warnings
        try:
            self.device = runtime.choose_device(config.device, self._terms.task.model_for(self.profile.form))
        except InputError as error:
            raise InputError(f"members.{name}: {error}") from error

    @property
    def learner(self) -> Learner:
        if self._learner is None:
            raise RuntimeError("the schema has not been agreed")
        return self._learner

    def open_account(self, folder: Path) -> None:
        """A private member puts its secret in its folder, before any record rests on it."""
        if self.private:
            self.private.open_account(folder)

    def replies(self, tasks: Sequence[Task], home: Home) -> Iterator[Reply]:
        """Each reply is worked out when it is asked for, except that stacked models train with the first."""
        threads = self._terms.training.threads
        stacked: dict[Key, Outcome] = {}
        if self._terms.training.stack and any(isinstance(task.request, m.Train) for task in tasks):
            with runtime.repeatable(threads):
                stacked = stacking.train(self.learner.trainer(), tasks)
        for task in tasks:
            with runtime.repeatable(threads):
                answer = self.answer(task.request, task.key.round, home, stacked.get(task.key))
            yield outgoing.release(task, answer, self.private.account(home.folder) if self.private else None)

    def answer(self, request: m.AnyRequest, t: int, home: Home, stacked: Outcome | None = None) -> m.Answer:
        if self.private and not isinstance(request, m.Commit | m.Reveal):
            return self.private.answer(request, t, home.folder)
        match request:
            case m.Describe():
                return m.Description(profile=self.profile)
            case m.Agree():
                return self._agree(request)
            case m.Train():
                return rounds.train(self.learner, request, t, stacked)
            case m.MeasureBenefit():
                return benefit.measure(self.learner, request)
            case m.EstimateBenefit():
                return benefit.estimate(self.learner, request)
            case m.TrainAlone():
                made = solo.train(self.learner, request.model, home.folder)
                return m.Answer(trained=made.trained, scored=made.scored)
            case m.PilotGradient():
                return benefit.pilot_gradient(self.learner, request)
            case m.Personalise():
                return m.Answer(
                    **personal.candidates(self.learner, request.models, home.folder, afresh=True).work
                )
            case m.ScoreForTuning():
                return rounds.score_for_tuning(self.learner, request)
            case m.ScoreAllMetrics():
                return assessment.assess(self.learner, request, home.folder)
            case m.Commit():
                return bidding.commit(self.name, home.bid, request.market, home.folder)
            case m.Reveal():
                return bidding.reveal(self.name, self._terms.members, request, home.folder)
            case _:
                assert_never(request)

    def _agree(self, request: m.Agree) -> m.Readiness:
        learner = Learner.of(
            self.name, self._data, self._builder, request.data_schema, self.device, self._aim
        )
        if learner.network.digest != request.network:
            differs = "its network differs from the coordinator's in its tensors or their frozen values"
            return m.Readiness(problems=(differs,))
        self._learner = learner
        problems = tuple(trial.problems(learner))
        repetition = copies.repetition(learner) if self._terms.training.cap_copies else 1.0
        untrained_loss = None if problems else baseline.untrained_loss(learner)
        return m.Readiness(problems=problems, repetition=repetition, untrained_loss=untrained_loss)
