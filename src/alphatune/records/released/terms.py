"""The terms as formats 1 and 2 store them: what follows from them, and how they become today's terms."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from alphatune.mechanism import money
from alphatune.schema import Schema
from alphatune.terms.keys import without_retired_keys

_OMITTED: dict[str, dict[str, Any]] = {
    "task": {"ramps": 0, "scaling": "standard", "missing_labels": "refuse", "buckets": 4096},
    "training": {"early_stopping": False},
    "appraisal": {"folds": 4, "lr_factor": 1.0, "sample": 1.0},
    "personal": {"enabled": False},
    "audit": {"keep": "none"},
}
"""A key that had one of these values was not stored."""

_FORMAT_1_KEYS = {
    "": "format preset seed rounds members task rules training appraisal tuning",
    "task": "label kind model model_options loss columns ignore categorical classes group image_size "
    "pinned_schema",
    "rules": "payment currency decimals reserve tau_alpha tau_pay",
    "training": "optimizer lr lr_decay schedule momentum weight_decay proximal clip epochs steps batch_size "
    "class_weights server server_lr server_momentum server_beta2 server_epsilon threads stack",
    "appraisal": "metric direction method probes permutations curvature",
    "tuning": "metric direction method candidates weights rate eliminate_after fedex",
}
_FORMAT_1_NAMES = {
    ("task", "kind"): "classification regression",
    ("rules", "payment"): "paper impartial",
    ("training", "server"): "fedavg fedavgm fedadam fedyogi",
    ("appraisal", "method"): "exact probe first-order shapley",
}
_FORMAT_1_METRICS = "loss accuracy f1 precision recall auc rmse mae r2"
_METRICS = {
    "classification": "loss accuracy f1 precision recall auc average_precision positive_recall "
    "positive_precision calibration_error",
    "regression": "loss rmse mae r2",
    "multilabel": "loss accuracy f1 precision recall auc average_precision calibration_error",
    "survival": "loss c_index",
    "language": "loss perplexity",
}
_LOWER_IS_BETTER = ("loss", "rmse", "mae", "calibration_error", "perplexity")


def migrate_terms(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of today's terms that say what these did. They serve to show a market, never to run one."""
    keys = dict(stored)
    for table, omitted in _OMITTED.items():
        if isinstance(own := keys.get(table, {}), dict):
            keys[table] = omitted | own
    if isinstance(keys["task"], dict) and keys["task"].get("kind") == "survival":
        keys["task"].setdefault("event", "event")
    return without_retired_keys(keys)


def migrate_pinned(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Today's form of the contract that a member pinned in its directory."""
    contract = stored.get("charter")
    if isinstance(contract, dict) and isinstance(contract.get("terms"), dict):
        contract = contract | {"terms": migrate_terms(contract["terms"])}
    return {"member": stored.get("member"), "contract": contract}


def fits_format_1(stored: Mapping[str, Any]) -> bool:
    """Whether the terms use nothing that format 1 lacks."""
    scored = stored["appraisal"], stored["tuning"], stored["tuning"].get("fedex", {})
    metrics = [table.get("metric", "loss") for table in scored]
    return (
        all(stored.get(table, stored).keys() <= set(keys.split()) for table, keys in _FORMAT_1_KEYS.items())
        and all(stored[table].get(key) in names.split() for (table, key), names in _FORMAT_1_NAMES.items())
        and all(":" in metric or metric in _FORMAT_1_METRICS.split() for metric in metrics)
    )


class _Keys(BaseModel):
    """Keys that nothing is recomputed from are passed over."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class _Rules(_Keys):
    payment: str
    decimals: int
    reserve: str
    tau_alpha: float
    tau_pay: float


class _Training(_Keys):
    lr: list[float]
    epochs: list[int]
    steps: list[int] | None
    batch_size: list[int]


class _Scored(_Keys):
    metric: str
    direction: str | None

    @property
    def maximizes(self) -> bool:
        return self.direction == "maximize" if ":" in self.metric else self.metric not in _LOWER_IS_BETTER


class _Appraisal(_Scored):
    method: str
    rounds: int | None = None
    folds: int = 4
    lr_factor: float = 1.0


class _Personal(_Keys):
    enabled: bool = False


class StoredTerms(_Keys):
    rounds: int
    members: tuple[str, ...]
    rules: _Rules
    training: _Training
    appraisal: _Appraisal
    tuning: _Scored
    edition: int = 1
    personal: _Personal = Field(default_factory=_Personal)
    asks: dict[str, str] = Field(default_factory=dict)

    def units(self, amount: object) -> int:
        return money.parse(amount, self.rules.decimals)

    @property
    def pilots(self) -> int:
        return self.appraisal.folds if self.appraisal.method == "in-run" else 0

    @property
    def appraisal_rounds(self) -> int:
        return self.settled_rounds[-1] if self.pilots and self.asks else self.rounds

    @property
    def settled_rounds(self) -> range:
        """The rounds whose mean benefit is settled on."""
        if self.pilots:
            last = self.appraisal.rounds or min(self.rounds, max(8, math.ceil(self.rounds / 4)))
            return range(last, last + 1)
        count = 1 if self.rules.payment == "paper" else min(5, max(1, self.rounds // 5))
        return range(self.rounds - count + 1, self.rounds + 1)

    @property
    def scored_rounds(self) -> range:
        """The rounds in which members report benefit."""
        if self.pilots:
            return range(0)
        return range(1, self.rounds + 1) if self.rules.payment == "paper" else self.settled_rounds

    def metrics(self, schema: Schema) -> list[str]:
        """The metrics for which result.json has a score, or a null."""
        usual = _METRICS.get(schema.kind, "loss").split()
        if self.edition == 1 and schema.kind == "classification":
            usual = [name for name in usual if name in _FORMAT_1_METRICS.split()]
        suited = (name for name in usual if len(schema.classes) == 2 or not name.startswith("positive_"))
        return list(dict.fromkeys([*suited, self.appraisal.metric, self.tuning.metric]))
