"""A member, as the coordinator meets it: something that answers tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import assert_never

from alphatune import torch_runtime
from alphatune.errors import InputError
from alphatune.inputs import model_for
from alphatune.learners.network import preflight
from alphatune.learners.network.builder import ModelBuilder
from alphatune.learners.network.learner import Learner
from alphatune.member import assessment, bidding, outgoing, overlap, own_models, rounds
from alphatune.member.boosting import Booster
from alphatune.member.private_answers import PrivateAnswers
from alphatune.member.sold_rows import Holdings, open_holdings, private_holdings
from alphatune.privacy.account import LOST_SECRET, new_secret
from alphatune.privacy.opening import open_private
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Reply, Task
from alphatune.records.entries import Agreed
from alphatune.rows.narrowing import narrowed, sections_of
from alphatune.schema import Profile
from alphatune.terms import MemberConfig
from alphatune.terms.offer import Offer


@dataclass(frozen=True)
class MemberDirectory:
    """What a member has of one run: the folder for its own models and its sealed bid, and its decision."""

    folder: Path
    offer: Offer | None = None
    """None if the member places its offer in the folder, as a deployed one does."""


class Member:
    """Between tasks a member keeps only its data and the agreed network. All else is in its directory."""

    def __init__(
        self,
        name: str,
        config: MemberConfig,
        builder: ModelBuilder,
        is_continued: bool = False,
        secret: bytes | None = None,
        kept: Path | None = None,
        holdings: Holdings | None = None,
    ) -> None:
        """In a run that `is_continued`, a private member needs the `secret` that it began with.

        `kept` is a folder with its record of the rows that it has sold, should the earlier run lack that.
        `holdings` are its rows, if they have been read already.
        """
        self.name, self._builder, self._terms = name, builder, builder.terms
        self._learner: Learner | None = None
        self._booster: Booster | None = None
        self.key_ring: overlap.KeyRing = overlap.OneMachine()
        self.private: PrivateAnswers | None = None
        if self._terms.privacy:
            if is_continued and not secret:
                raise InputError(LOST_SECRET.format(name))
            opened = open_private(name, config, builder)
            data = replace(opened.learner.data, profile=opened.profile, warnings=opened.warnings)
            self._holdings = private_holdings(name, data, opened.learner.schema, self._terms, kept)
            opened = replace(opened, profile=self._holdings.data.profile)
            self.private = PrivateAnswers(opened, config, secret or new_secret())
            self.profile, self.warnings = self.private.profile, self._holdings.data.warnings
            self._learner, self.device = opened.learner, opened.learner.network.device
            return
        self._aim = config.aim
        self._holdings = holdings or open_holdings(name, config, self._terms, builder.plugins.folder, kept)
        self._data = self._holdings.data
        self.profile, self.warnings = self._data.profile, self._data.warnings
        try:
            self.device = torch_runtime.choose_device(
                config.device, model_for(self._terms.task, self.profile.form)
            )
        except InputError as error:
            raise InputError(f"members.{name}: {error}") from error

    @property
    def learner(self) -> Learner:
        if self._learner is None:
            raise RuntimeError("the schema has not been agreed")
        return self._learner

    @property
    def booster(self) -> Booster:
        self._booster = self._booster or Booster(self.learner, self.key_ring)
        return self._booster

    def profile_in(self, agreed: Agreed) -> Profile:
        """The member's profile, with the counts of the rows that it uses under this agreement."""
        if self.private or self.profile.fingerprint != agreed.fingerprints.get(self.name):
            return self.profile
        return narrowed(self._data, agreed.data_schema, agreed.narrowed.get(self.name, ())).profile

    def open_account(self, folder: Path) -> None:
        """Put the member's secret and its record of rows sold in its folder before anything rests on them."""
        if self.private:
            self.private.open_account(folder)
        self._holdings.keep_sold(folder)

    def replies(self, tasks: Sequence[Task], directory: MemberDirectory) -> Iterator[Reply]:
        """Each reply is worked out when it is asked for."""
        for task in tasks:
            with torch_runtime.repeatable(self._terms.training.threads):
                answer = self.answer(task.request, task.key.round, directory)
            account = self.private.account(directory.folder) if self.private else None
            yield outgoing.release(task, answer, account)

    def answer(self, request: m.AnyRequest, t: int, directory: MemberDirectory) -> m.Answer:
        if self.private and not isinstance(request, m.Commit | m.Reveal):
            return self.private.answer(request, t, directory.folder)
        match request:
            case m.Describe():
                return m.Description(profile=self.profile, sealed_keys=self.key_ring.deal(request.dealer))
            case m.Agree():
                return self._agree(request)
            case m.Train():
                return rounds.train(self.learner, request, t)
            case m.MeasureBenefit():
                return rounds.measure_benefit(self.learner, request)
            case m.EstimateBenefit():
                return rounds.estimate_benefit(self.learner, request)
            case m.TrainAlone():
                made = own_models.train_solo(self.learner, request.model, directory.folder)
                return m.Answer(trained=made.trained, scored=made.scored)
            case m.PilotGradient():
                return rounds.pilot_gradient(self.learner, request)
            case m.CountRows():
                return self.booster.count(request, directory.folder)
            case m.GrowTrees():
                return self.booster.grow(request, directory.folder)
            case m.ScoreTrees():
                return self.booster.score(request)
            case m.Personalise():
                return m.Answer(
                    **own_models.candidates(self.learner, request.models, directory.folder, afresh=True).work
                )
            case m.ScoreForTuning():
                return rounds.score_for_tuning(self.learner, request)
            case m.ScoreAllMetrics():
                return assessment.assess(self.learner, request, directory.folder)
            case m.Commit():
                self._holdings.keep_brought(directory.folder, self.learner.schema)
                return bidding.commit(self.name, directory.offer, request.market, directory.folder)
            case m.Reveal():
                return bidding.reveal(self.name, self._terms.members, request, directory.folder)
            case _:
                assert_never(request)

    def _agree(self, request: m.Agree) -> m.Readiness:
        if unfit := self._data.problems(request.data_schema):
            return m.Readiness(problems=tuple(unfit))
        data = narrowed(self._data, request.data_schema, request.narrowed)
        learner = Learner.of(self.name, data, self._builder, request.data_schema, self.device, self._aim)
        if learner.network.digest != request.network:
            differs = "its network differs from the coordinator's in its tensors or their frozen values"
            return m.Readiness(problems=(differs,))
        self._learner, self._booster = learner, None
        problems = tuple(preflight.problems(learner))
        untrained_loss = None if problems else preflight.untrained_loss(learner)
        rows = None
        if request.sealed_key is not None:
            identity, key = (
                self._data.identity_under(request.data_schema),
                self.key_ring.open(request.sealed_key, request.dealer),
            )
            rows = overlap.row_digests(identity, sections_of(self._data), key, self._data.is_new)
        return m.Readiness(
            problems=problems,
            untrained_loss=untrained_loss,
            rows=rows,
            narrowed=data.profile if request.narrowed else None,
        )
