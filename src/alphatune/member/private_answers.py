"""A private member's answer to each request. A request that is not listed here is refused."""

import logging
from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

from alphatune.data.splits import Split
from alphatune.errors import RunError
from alphatune.learners.network.training import learning_rate
from alphatune.member import assessment, own_models
from alphatune.methods import appraisal_binding, appraisal_of, settled_rounds
from alphatune.privacy import gradients, offsets, schedule
from alphatune.privacy.account import Account, Spending
from alphatune.privacy.lifetime import Claim
from alphatune.privacy.opening import Opened
from alphatune.privacy.parts import Parts
from alphatune.privacy.row_cells import cells_of
from alphatune.privacy.schedule import Purpose, Which
from alphatune.privacy.sums import NoisySums, SecretStream, keyed
from alphatune.protocol import codec
from alphatune.protocol import messages as m
from alphatune.records import attendance, own_scores
from alphatune.records.files import sha256
from alphatune.records.state import LedgerState
from alphatune.schema.profile import Budget
from alphatune.tasks.scores import Objective
from alphatune.terms import MemberConfig

_NO_REQUEST = m.Describe()
"""What stands in the key and the log of a sum that depends on no request."""


class PrivateAnswers:
    def __init__(self, opened: Opened, config: MemberConfig, secret: bytes) -> None:
        self.learner, self.secret, self._opened = opened.learner, secret, opened
        self._terms = terms = opened.learner.terms
        assert terms.privacy
        self._keys = keys = terms.privacy
        self._budget = Budget(epsilon=config.epsilon or keys.epsilon, delta=config.delta or keys.delta)
        self._uses = schedule.schedule(terms, opened.layout, self._budget)
        self.noise = schedule.noise_of(self._uses, terms, self._budget)
        data = self.learner.data
        groups = None if data.groups is None else data.groups.tolist()
        commitment = keyed(secret, "commitment", data.profile.fingerprint, groups).hex()
        self.profile = opened.profile.model_copy(update={"fingerprint": commitment, "noise": self.noise})
        self._counted: dict[Split, Tensor] = {}
        self.account = cache(partial(Account, self.learner.name))
        """The account in a folder. Nothing can be charged to it unless some process has opened it."""
        self.before_spending: Callable[[], None] = lambda: None
        """It is called before each noisy answer is logged, and may raise to hold the answer back."""

    def claim(self) -> Claim:
        """What this market asks of the member's rows. Only under the same secret does it repeat its noise."""
        data, terms, budget = self.learner.data, self._terms, self._budget
        context = self.profile.fingerprint, appraisal_binding(terms), budget.model_dump()
        key = keyed(self.secret, "claim", *context).hex()
        return Claim(key, terms.name, budget, cells_of(data, terms.task), data.groups)

    def open_account(self, home: Path) -> None:
        self.account(home).open(self.secret, self.noise)

    def require_logged(self, home: Path, state: LedgerState) -> None:
        """Refuse a log that holds fewer answers than the ledger records this member as giving."""
        name, appraised, tuned = self.learner.name, len(state.appraisal_rounds), len(state.tuning_rounds)
        if absence := state.absent.get(name):
            appraised = max(absence.round - 1, 0) if absence.phase in ("agree", "appraise") else appraised
            tuned = absence.round - 1 if absence.phase == "tune" else 0 if absence.withdraws else tuned
        given = self._appraisal_answers(appraised, attendance.retaken_rounds(state, "appraise"))
        if tuned:
            steered = set(range(1, tuned + 1)) - attendance.retaken_rounds(state, "tune")
            given += tuned * (name in state.cleared.trained) + len(steered) * (
                name in state.cleared.took_part
            )
        self.account(home).require_at_least(given)

    def answer(self, request: m.AnyRequest, t: int, home: Path) -> m.Answer:
        learner, terms = self.learner, self._terms
        an_epoch = terms.training.hyperparameters().examples(self.profile.rows.train)
        match request:
            case m.Describe():
                return m.Description(profile=self.profile)
            case m.Agree():
                is_same = (request.data_schema, request.network) == (learner.schema, learner.network.digest)
                differs = "the schema or the network is not the one that the terms declare"
                return m.Readiness(problems=() if is_same else (differs,))
            case m.Train() if not (request.choice or request.tangents):
                return self._train(request, t, home)
            case m.PilotGradient():
                return self._pilot_gradient(request, t, home)
            case m.ScoreForTuning(gradient=True):
                return self._steering_gradient(request, t, home)
            case m.TrainAlone():
                self._at_home(lambda: own_models.train_solo(learner, learner.initial, home))
                return m.Answer(
                    trained=an_epoch * (terms.rounds + terms.personal.enabled * terms.fine_tuning_rounds)
                    + an_epoch * terms.rounds // 4
                )
            case m.Personalise():
                self._at_home(lambda: own_models.candidates(learner, request.models, home))
                return m.Answer(trained=an_epoch * terms.fine_tuning_rounds)
            case m.ScoreAllMetrics():
                return self._assess(request, home)
        raise RunError(f'{learner.name} refuses this "{request.kind}", which has no private form')

    def _train(self, request: m.Train, t: int, home: Path) -> m.Trained:
        terms, pilot = self._terms, request.pilot
        objective: Objective = self.learner.loss.for_training
        sums = self._sums("training", pilot, request, t)
        lr = learning_rate(terms, terms.training.hyperparameters(), t)
        if pilot is not None:
            lr *= terms.appraisal.lr_factor
            objective = offsets.shifted(objective, self._base_rates(pilot, sums.use.parts, home))
        update = gradients.train(self.learner, request.model, objective, lr, sums, self._keys.clip)
        answer = m.Trained(update=update, trained=round(sums.use.count * sums.use.rate * sums.use.rows))
        return self._charged(answer, request, t, home, pilot, "training")

    def _pilot_gradient(self, request: m.PilotGradient, t: int, home: Path) -> m.Gradient:
        learner, model, pilot, clip = self.learner, request.model, request.pilot, self._keys.validation_clip
        sums = self._sums("appraisal", pilot, request, t)
        start = self._base_rates(pilot, sums.use.parts, home)
        fitted = offsets.fitted(learner, model, start, self._sums("offsets", pilot, request, t), clip)
        objective = offsets.shifted(learner.loss.surrogate("loss"), fitted)
        gradient = gradients.validation_gradient(learner, model, objective, sums, clip)
        answer = m.Gradient(gradient=gradient, scored=2 * (1 + schedule.OFFSET_STEPS) * sums.use.rows)
        return self._charged(answer, request, t, home, pilot, "appraisal", "offsets")

    def _steering_gradient(self, request: m.ScoreForTuning, t: int, home: Path) -> m.Evaluation:
        learner, sums = self.learner, self._sums("steering", None, request, t)
        objective = learner.scorer().loss.surrogate("loss")
        gradient = gradients.validation_gradient(
            learner, request.model, objective, sums, self._keys.validation_clip
        )
        answer = m.Evaluation(score=None, gradient=gradient, scored=2 * sums.use.rows)
        return self._charged(answer, request, t, home, None, "steering")

    def _base_rates(self, pilot: int, parts: Parts, home: Path) -> Tensor:
        """The offsets that keep base rates out of a pilot. One noisy sum of a source serves every request."""
        source, terms = self._opened.layout.source_of(parts), self._terms
        if source not in self._counted:
            sums = self._sums("base_rates", source, _NO_REQUEST, 0)
            self._counted[source] = offsets.base_rates(self.learner, sums).to(self.learner.network.device)
        counted = self._counted[source]
        self._charge(sha256(counted.cpu().numpy().tobytes()), _NO_REQUEST, 0, home, source, "base_rates")
        # The first pilot becomes the free model, so it keeps them unless FedAvg has time to learn them later.
        is_kept = not pilot and appraisal_of(terms).rounds(terms) < 2 * settled_rounds(terms)[-1]
        return torch.zeros_like(counted) if is_kept else counted

    def _assess(self, request: m.ScoreAllMetrics, home: Path) -> m.Assessment:
        """The scores go into the member's folder, and the answer says only what has been spent."""
        self._at_home(
            lambda: own_scores.write(home, request.split, assessment.assess(self.learner, request, home))
        )
        rounds, lines = appraisal_of(self._terms).rounds(self._terms), self.account(home).lines()
        pilots = {schedule.title("appraisal", pilot) for pilot in range(self._terms.appraisal.folds)}
        asked = self._appraisal_answers(rounds, range(1, rounds + 1)) + sum(
            each.use in pilots for each in lines
        )
        # A preview counts the appraisal alone, so that it stays the same when it is asked for again.
        spent = self.account(home).spent(self._budget, asked if request.split == "validation" else None)
        return m.Assessment(scores={}, errors={}, gap_errors={}, spent=spent)

    def _appraisal_answers(self, rounds: int, without_gradients: Collection[int]) -> int:
        """The lines that the first rounds of the appraisal add to the log. Base rates come in the first.

        A round that is taken again after an absence asks for no gradients.
        """
        workload = appraisal_of(self._terms).workload(self._terms, self.learner.builder.plugins)
        base_rates = sum(purpose == "base_rates" for purpose, _ in self._uses) if rounds else 0
        return base_rates + sum(
            count
            for t in range(1, rounds + 1)
            for kind, count in workload.requests(t).items()
            if kind != "pilot-gradient" or t not in without_gradients
        )

    def _sums(self, purpose: Purpose, which: Which, request: m.AnyRequest, t: int) -> NoisySums:
        """The key covers all that the answer depends on, so two different answers never share their noise."""
        if not (use := self._uses.get((purpose, which))):
            raise RunError(
                f"{self.learner.name} refuses a request for pilot {which}, which the terms do not have"
            )
        context = (
            self.profile.model_dump_json(),
            appraisal_binding(self._terms),
            which,
            t,
            codec.digest(request),
        )
        sample = self._terms.appraisal.sample if purpose == "training" and which is not None else 1.0
        return NoisySums(
            self._opened.units(use.parts, sample), use, SecretStream(keyed(self.secret, purpose, *context))
        )

    def _charged(
        self, answer: m.A, request: m.AnyRequest, t: int, home: Path, pilot: int | None, *purposes: Purpose
    ) -> m.A:
        self._charge(codec.digest(answer), request, t, home, pilot, *purposes)
        return answer

    def _charge(
        self, digest: str, request: m.AnyRequest, t: int, home: Path, which: Which, *purposes: Purpose
    ) -> None:
        uses = [self._uses[purpose, which] for purpose in purposes]
        spending = Spending(
            use=schedule.title(purposes[0], which),
            round=t,
            asked=codec.digest(request),
            answer=digest,
            sums=tuple(use.sums() for use in uses),
        )
        self.before_spending()
        self.account(home).charge(spending, uses[0].rounds)

    def _at_home(self, work: Callable[[], object]) -> None:
        """Work without noise. Whether it fails depends on the rows, so only the owner is told."""
        try:
            work()
        except OSError:
            raise
        except Exception as error:
            logging.getLogger("alphatune").warning(
                "%s lacks some of its own models or scores. The market goes on, and is not told: %s",
                self.learner.name,
                error,
            )
