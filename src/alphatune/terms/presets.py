"""Defaults that depend on the edition, the preset or another key. Any key that the user sets wins.

A market file is a contract, so the defaults of a released edition never change.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import iso4217

from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.terms.methods import APPRAISALS, TUNINGS
from alphatune.terms.privacy.keys import private_defaults
from alphatune.terms.task import BUILT_IN_MODELS, TASK_KINDS

Tables = dict[str, dict[str, Any]]

_TABLES = ("task", "rules", "training", "appraisal", "tuning", "personal", "audit")
_BY_OPTIMIZER = {"adamw": {"lr": 0.001, "momentum": 0.9}}
_FAST = {"lr": 0.2, "weight_decay": 0.002, "server": "nesterov", "server_momentum": 0.8}
"""Training that fits a hard table in 30 rounds. It would overfit an easy one without early stopping."""


@dataclass(frozen=True)
class KindDefaults:
    """Where a kind of task departs from the usual defaults."""

    rounds: int = 30
    most_pilot_rounds: int | None = None
    always: Tables = field(default_factory=dict)
    """These hold under every preset and edition, as if the user had set them."""
    when_fast: Tables = field(default_factory=dict)
    """These hold wherever `_FAST` does."""

    def applied_to(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        rounds, most = keys.get("rounds", self.rounds), self.most_pilot_rounds
        pilots = {"appraisal": {"rounds": most}} if most and isinstance(rounds, int) and rounds > most else {}
        return _filled(_filled({**keys, "rounds": rounds}, self.always), pilots)


_BY_KIND = {
    # Only events teach a survival model, and they are usually few.
    "survival": KindDefaults(
        when_fast={"task": {"hidden": []}, "training": {"lr": 0.05, "weight_decay": 0.02}}
    ),
    # Adapters learn in a few costly passes, and then overfit.
    "language": KindDefaults(
        rounds=8,
        most_pilot_rounds=4,
        always={
            "task": {"missing_labels": "skip"},
            "training": {"optimizer": "adamw", "batch_size": 8, "clip": 1.0},
        },
    ),
}


def defaults_of(kind: str) -> KindDefaults:
    return _BY_KIND.get(kind, KindDefaults())


def _paper(keys: Mapping[str, Any]) -> Tables:
    tuner, kind = TUNINGS.get(_word(keys, "tuning", "method")), TASK_KINDS.get(_word(keys, "task", "kind"))
    on_f1 = not (tuner and tuner.needs_gradient) and (not kind or "f1" in kind.metrics)
    return {
        "rules": {"payment": "paper"},
        "appraisal": {"method": "exact"},
        "tuning": {"method": "halving", "metric": "f1" if on_f1 else "loss"},
    }


def _edition_1(keys: Mapping[str, Any]) -> Tables:
    return {
        "rules": {"payment": "impartial"},
        "appraisal": {"method": "probe"},
        "tuning": {"method": "steer"},
    }


def _edition_2(keys: Mapping[str, Any]) -> Tables:
    """A model of the user's own gets no ramps, since it may expect one input for each number."""
    is_built_in = _trains_built_in_network(keys)
    is_fast = is_built_in and _stops_early(keys)
    defaults: Tables = {
        "task": {"scaling": "robust"} | ({"ramps": 10, "hidden": [64, 64]} if is_built_in else {}),
        "rules": {"payment": "earned"},
        "training": {"cap_copies": True, "early_stopping": True, "clip": 2.0} | (_FAST if is_fast else {}),
        "appraisal": {"method": "in-run", "lr_factor": 0.3 if is_fast else 1.0},
        "tuning": {"method": "steer"},
        "personal": {"enabled": True},
        "audit": {"keep": "requests"},
    }
    departures = defaults_of(_word(keys, "task", "kind")).when_fast if is_fast else {}
    return {section: table | departures.get(section, {}) for section, table in defaults.items()}


def _trains_built_in_network(keys: Mapping[str, Any]) -> bool:
    kind = TASK_KINDS.get(_word(keys, "task", "kind"))
    return (_word(keys, "task", "model") or (kind.models if kind else BUILT_IN_MODELS)[0]) in BUILT_IN_MODELS


def _stops_early(keys: Mapping[str, Any]) -> bool:
    appraisal = APPRAISALS.get(_word(keys, "appraisal", "method") or "in-run")
    tuning = TUNINGS.get(_word(keys, "tuning", "method") or "steer")
    is_wanted = _word(keys, "training", "early_stopping") != "false"
    return is_wanted and all(method and method.stops_early for method in (appraisal, tuning))


_PRESETS = {"paper": {"1": _paper, "2": _paper}, "recommended": {"1": _edition_1, "2": _edition_2}}
"""By preset and then by edition."""


def with_defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys with their defaults. An unknown preset or edition is refused later, with the other keys."""
    keys = defaults_of(_word(keys, "task", "kind")).applied_to(keys)
    editions = _PRESETS.get(str(keys.get("preset", "")).strip().lower(), _PRESETS["recommended"])
    edition = str(keys.get("edition", 1)).strip().removesuffix(".0")
    defaults: Tables = {table: {} for table in _TABLES} | editions.get(edition, editions["1"])(keys)
    if keys.get("privacy") is not None:
        defaults |= private_defaults(keys, _trains_built_in_network(keys))
    defaults["training"] |= _BY_OPTIMIZER.get(_word(keys, "training", "optimizer"), {})
    if server := SERVER_OPTIMIZERS.get(_word(keys, "training", "server")):
        defaults["training"]["server_lr"] = server.default_lr
    if (decimals := currency_decimals(_word(keys, "rules", "currency"))) is not None:
        defaults["rules"]["decimals"] = decimals
    return _filled(keys, defaults)


def _filled(keys: Mapping[str, Any], defaults: Tables) -> dict[str, Any]:
    given = {section: keys.get(section, {}) for section in defaults}
    return dict(keys) | {
        section: defaults[section] | dict(table) if isinstance(table, Mapping) else table
        for section, table in given.items()
    }


def _word(keys: Mapping[str, Any], section: str, key: str) -> str:
    table = keys.get(section)
    return str(table.get(key, "")).strip().lower() if isinstance(table, Mapping) else ""


def currency_decimals(code: str) -> int | None:
    """The digits of an ISO 4217 currency's minor unit."""
    try:
        exponent: int | None = iso4217.Currency(code.strip().upper()).exponent
    except ValueError:
        return None
    return exponent
