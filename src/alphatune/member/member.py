"""A member, as the coordinator meets it: something that answers tasks."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, assert_never

from alphatune.errors import InputError, RunError
from alphatune.mechanism.randomness import derive_seed
from alphatune.member import bidding
from alphatune.member.data import open_data
from alphatune.member.learning import metrics, runtime, stacking
from alphatune.member.learning.builder import ModelBuilder
from alphatune.member.learning.curvature import Tangents
from alphatune.member.learning.loss import Loss
from alphatune.member.learning.network import Network
from alphatune.member.learning.scoring import Scorer
from alphatune.member.learning.training import Outcome, Trainer
from alphatune.protocol import codec
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Reply, Task
from alphatune.protocol.model import Model, Update
from alphatune.records.files import write_atomically
from alphatune.schema import Schema
from alphatune.terms import MemberConfig


@dataclass(frozen=True)
class _Ready:
    schema: Schema
    network: Network
    initial: Model
    loss: Loss


class Member:
    """Between tasks it keeps its data, and in `home` its solo model and its sealed bid."""

    _ready: _Ready

    def __init__(self, name: str, config: MemberConfig, builder: ModelBuilder) -> None:
        self.name, self.bid = name, str(config.bid)
        self._builder, self._terms = builder, builder.terms
        self._data = open_data(name, config, self._terms.task, self._terms.seed)
        model = self._terms.task.model_for(self._data.profile.form)
        try:
            self.device = runtime.choose_device(config.device, model)
        except InputError as error:
            raise InputError(f"members.{name}: {error}") from error

    def replies(self, tasks: Sequence[Task], home: Path) -> Iterator[Reply]:
        """Each is worked out when it is asked for, except that stacked models are trained with the first."""
        stacked: dict[Key, Outcome] = {}
        if self._terms.training.stack and any(isinstance(task.request, m.Train) for task in tasks):
            with runtime.repeatable(self._terms.training.threads):
                stacked = stacking.train(self._trainer(), tasks)
        for task in tasks:
            yield self.reply(task, home, stacked.get(task.key))

    def reply(self, task: Task, home: Path, stacked: Outcome | None = None) -> Reply:
        with runtime.repeatable(self._terms.training.threads):
            body, arrays = codec.encode(self.answer(task.request, task.key.round, home, stacked))
        return Reply(key=task.key, body=body, arrays=arrays)

    def answer(self, request: m.AnyRequest, t: int, home: Path, stacked: Outcome | None = None) -> m.Answer:
        match request:
            case m.Describe():
                return m.Description(profile=self._data.profile)
            case m.Agree():
                return m.Readiness(problems=tuple(self._agree(request)))
            case m.Train():
                return self._train(request, t, stacked)
            case m.MeasureBenefit():
                return self._compare(request)
            case m.EstimateBenefit():
                return self._project(request)
            case m.TrainAlone():
                return self._train_alone(request.model, home)
            case m.ScoreForTuning():
                return self._evaluate(request)
            case m.ScoreAllMetrics():
                return self._assess(request, home)
            case m.Commit():
                return bidding.commit(self.name, self.bid, request.market, home)
            case m.Reveal():
                return bidding.reveal(self.name, self._terms.members, request, home)
            case _:
                assert_never(request)

    def _agree(self, request: m.Agree) -> list[str]:
        """Try the network, the loss and the metrics on real rows, so that they fail now if they will."""
        terms, schema = self._terms, request.data_schema
        network, initial = self._builder.network(schema, self.device)
        if network.digest != request.network:
            return ["its network differs from the coordinator's in its tensors or their frozen values"]
        self._ready = _Ready(
            schema, network, initial, Loss.of(terms, schema, self._builder.plugins, self.device)
        )
        needed = {"appraisal": terms.appraisal.metric, "tuning": terms.tuning.metric}
        if terms.training.searched:
            needed["tuning.fedex"] = terms.tuning.fedex.metric
        scorer = self._scorer("validation")
        try:
            predictions = scorer.predict(initial)
            lone_rows = 1 in (*terms.training.batch_size, self._data.profile.rows.train)
            if lone_rows and network.normalises_batches:
                one_row = terms.training.hyperparameters().model_copy(update={"steps": 1, "batch_size": 1})
                self._trainer().train(initial, one_row, 1)
            if terms.training.stack:
                stacking.try_out(self._trainer(), initial)
            undefined = [key for key, metric in needed.items() if scorer.score(metric, predictions) is None]
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name}: the model, loss or metric fails on its rows: {type(error).__name__}: {error}"
            ) from error
        return [
            f'{key}.metric: "{needed[key]}" is undefined on its validation rows, as AUC is with one class, '
            "so money cannot rest on it; choose another metric"
            for key in undefined
        ]

    def _trainer(self) -> Trainer:
        ready = self._ready
        rows = self._data.rows(ready.schema, "train", self.device)
        return Trainer(self.name, self._terms, ready.network, ready.loss, rows)

    def _scorer(self, split: Literal["validation", "test"]) -> Scorer:
        ready, seed = self._ready, derive_seed(self._terms.seed, "bootstrap", split, self.name)
        rows = self._data.rows(ready.schema, split, self.device)
        return Scorer(ready.network, ready.loss, ready.schema, self._builder.plugins, rows, seed)

    def _train(self, request: m.Train, t: int, stacked: Outcome | None) -> m.Trained:
        terms, start = self._terms, request.model
        hyperparameters, tangents = terms.training.hyperparameters(request.choice), None
        if request.tangents:
            exact = terms.appraisal.curvature == "hessian"
            tangents = Tangents(
                self._ready.network, self._ready.loss, request.tangents, exact, hyperparameters.weight_decay
            )
        outcome = stacked or self._trainer().train(
            start, hyperparameters, t, tangents.observe if tangents else None
        )
        trained = m.Trained(update=outcome.update, loss=outcome.loss, trained=outcome.examples)
        if tangents:
            carried = {"tangents": tangents.result(), "trained": outcome.examples + tangents.examples}
            return trained.model_copy(update=carried)
        if not (request.choice and outcome.update):
            return trained
        scorer, keys = self._scorer("validation"), terms.tuning.fedex
        models = {"after": _updated(start, outcome.update)} | ({"before": start} if keys.diff else {})
        scores = {when: scorer.score(keys.metric, scorer.predict(model)) for when, model in models.items()}
        if None in scores.values():
            return m.Trained(update=None, trained=outcome.examples)
        return trained.model_copy(update={**scores, "scored": len(models) * len(scorer.rows)})

    def _compare(self, request: m.MeasureBenefit) -> m.Benefit:
        """Eq. 4, signed so that positive means help."""
        scorer, metric = self._scorer("validation"), self._terms.appraisal.objective
        measured = [found for found in scorer.measure_each(metric.name, request.models) if found]
        if len(measured) < len(request.models):
            raise RunError(f"{self.name} got no finite {metric.name} for a model, so nobody pays")
        contrasts = {
            name: metrics.contrast((-metric.as_loss(weight), measured[i]) for i, weight in terms.items())
            for name, terms in request.contrasts.items()
        }
        return _benefit(contrasts, len(measured) * len(scorer.rows))

    def _project(self, request: m.EstimateBenefit) -> m.Benefit:
        scorer = self._scorer("validation")
        slopes = scorer.slopes(request.model, request.directions)
        contrasts = {name: metrics.contrast([(1.0, slope)]) for name, slope in slopes.items()}
        return _benefit(contrasts, len(slopes) * len(scorer.rows))

    def _evaluate(self, request: m.ScoreForTuning) -> m.Evaluation:
        scorer, metric = self._scorer("validation"), self._terms.tuning.metric
        if not request.gradient:
            return m.Evaluation(
                score=scorer.score(metric, scorer.predict(request.model)), scored=len(scorer.rows)
            )
        predictions, gradient = scorer.gradient(request.model, metric)
        score = scorer.score(metric, predictions) if abs(gradient).max() <= m.LARGEST_SCORE else None
        return m.Evaluation(
            score=score, gradient=None if score is None else gradient, scored=2 * len(scorer.rows)
        )

    def _solo_path(self, home: Path) -> Path:
        made_from = [
            self._terms.appraisal_binding(),
            self._data.profile.fingerprint,
            self._ready.network.digest,
        ]
        digest = hashlib.sha256(json.dumps(made_from, sort_keys=True).encode())
        digest.update(self._ready.schema.model_dump_json().encode())
        return home / f"solo-{digest.hexdigest()[:16]}.safetensors"

    def _train_alone(self, model: Model, home: Path) -> m.Answer:
        """The reference's recipe and rounds, with nobody to merge with. An empty file is a divergence."""
        trainer, examples, content = self._trainer(), 0, b""
        for t in range(1, self._terms.rounds + 1):
            outcome = trainer.train(model, self._terms.training.hyperparameters(), t)
            examples += outcome.examples
            if not outcome.update:
                break
            model = _updated(model, outcome.update)
        else:
            content = self._builder.spec(self._ready.schema).export(model)
        write_atomically(self._solo_path(home), content)
        return m.Answer(trained=examples)

    def _assess(self, request: m.ScoreAllMetrics, home: Path) -> m.Assessment:
        terms, scorer, path = self._terms, self._scorer(request.split), self._solo_path(home)
        retrained = m.Answer() if path.exists() else self._train_alone(self._ready.initial, home)
        content = path.read_bytes()
        solo = self._builder.spec(self._ready.schema).restore(content) if content else None
        names = dict.fromkeys([*terms.task.metrics, terms.appraisal.metric, terms.tuning.metric])
        measured = {}
        for label, model in (("solo", solo), *request.models.items()):
            predictions = scorer.predict(model) if model else None
            measured[label] = {
                name: scorer.measure(name, predictions) if predictions else None for name in names
            }
        scored = len(measured) * len(scorer.rows)
        return metrics.assessment(measured).model_copy(
            update={"trained": retrained.trained, "scored": scored}
        )


def _updated(start: Model, update: Update) -> Model:
    return Model(parameters=start.parameters + update.delta, buffers=update.buffers, counters=update.counters)


def _benefit(contrasts: dict[str, tuple[float, float]], scored: int) -> m.Benefit:
    if not all(abs(number) <= m.LARGEST_SCORE for pair in contrasts.values() for number in pair):
        raise RunError("a benefit is not finite, so nobody pays")
    return m.Benefit(
        benefit={name: value for name, (value, _) in contrasts.items()},
        error={name: error for name, (_, error) in contrasts.items()},
        scored=scored,
    )
