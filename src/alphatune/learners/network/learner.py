"""A member once the schema is agreed: its rows, the network and the loss, ready to train and to score."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import torch

from alphatune.learners.network.builder import ModelBuilder
from alphatune.learners.network.language_scoring import LanguageScorer
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.network import Network
from alphatune.learners.network.offsets import without_base_level, without_base_rates
from alphatune.learners.network.scoring import Scorer
from alphatune.learners.network.training import Trainer
from alphatune.mechanism.randomness import derive_seed
from alphatune.protocol.model import Model, ModelSpec
from alphatune.records.model_card import OwnerData
from alphatune.rows import folds
from alphatune.rows.batches import Rows
from alphatune.rows.member_data import MemberData
from alphatune.schema import Schema
from alphatune.schema.thresholds import Aim
from alphatune.terms import Terms

_SCORERS: dict[str, type[Scorer]] = {"tokens": LanguageScorer}
"""The forms of input whose networks are scored in a way of their own."""


@dataclass(frozen=True)
class Learner:
    name: str
    data: MemberData
    builder: ModelBuilder
    schema: Schema
    network: Network
    initial: Model
    loss: Loss
    aim: Aim
    """What the member wants of its own models' thresholds."""
    _folds: list[tuple[Rows, Rows]] = field(default_factory=list)
    _scorers: dict[str, Scorer] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        name: str,
        data: MemberData,
        builder: ModelBuilder,
        schema: Schema,
        device: torch.device,
        aim: Aim | None = None,
    ) -> "Learner":
        network, initial = builder.network(schema, device)
        loss = Loss.of(builder.terms, schema, builder.plugins, device, network)
        return Learner(name, data, builder, schema, network, initial, loss, aim or Aim())

    @property
    def terms(self) -> Terms:
        return self.builder.terms

    @cached_property
    def schema_json(self) -> str:
        return self.schema.model_dump_json()

    @cached_property
    def owner_data(self) -> OwnerData:
        return OwnerData.of(self.data.config, self.data.profile, self.schema)

    @property
    def spec(self) -> ModelSpec:
        return self.builder.spec(self.schema)

    def trainer(self) -> Trainer:
        rows = self.data.rows(self.schema, "train", self.network.device)
        return Trainer(self.name, self.terms, self.network, self.loss, rows)

    def scorer(self, split: Literal["validation", "test"] = "validation") -> Scorer:
        if split not in self._scorers:
            seed = derive_seed(self.terms.seed, "bootstrap", split, self.name)
            rows = self.data.rows(self.schema, split, self.network.device)
            scorer = _SCORERS.get(self.schema.form, Scorer)
            self._scorers[split] = scorer(
                self.network, self.loss, self.schema, self.builder.plugins, rows, seed
            )
        return self._scorers[split]

    def pilot_trainer(self, pilot: int) -> Trainer:
        return Trainer(self.name, self._pilot_terms, self.network, self.loss, self._fold(pilot)[0], pilot)

    @cached_property
    def pilot_loss(self) -> Loss:
        """The loss under which the member's own base rates teach a pilot nothing."""
        trainer = without_base_rates(self.trainer(), self.data.classes, self.schema)
        return without_base_level(trainer, self.data.profile, self.schema).loss

    def pilot_scorer(self, pilot: int) -> Scorer:
        return replace(self.scorer(), rows=self._fold(pilot)[1])

    @cached_property
    def _pilot_terms(self) -> Terms:
        training = self.terms.training
        rates = tuple(lr * self.terms.appraisal.lr_factor for lr in training.lr)
        return self.terms.model_copy(update={"training": training.model_copy(update={"lr": rates})})

    def _fold(self, pilot: int) -> tuple[Rows, Rows]:
        if not self._folds:
            self._folds.extend(
                folds.rows_by_pilot(self.name, self.data, self.terms, self.schema, self.network.device)
            )
        return self._folds[pilot]
