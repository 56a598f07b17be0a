"""Defaults that depend on the preset, the kind of task or another key. Any key that the user sets wins."""

from collections.abc import Mapping
from typing import Any

import iso4217

from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.methods import APPRAISALS, CUSTOM_APPRAISAL, TUNINGS
from alphatune.tasks import KINDS
from alphatune.tasks.kind import TaskKind
from alphatune.terms import TaskTerms
from alphatune.terms.task import BUILT_IN_MODELS

Tables = dict[str, dict[str, Any]]

_TABLES = ("task", "rules", "training", "appraisal", "tuning", "personal", "audit")
_BY_OPTIMIZER = {"adamw": {"lr": 0.001, "momentum": 0.9}}
_FAST = {"lr": 0.2, "weight_decay": 0.002, "server": "nesterov", "server_momentum": 0.8}
"""Training that fits a hard table in 30 rounds. It would overfit an easy one without early stopping."""
_MOST_BATCHES = 1_000
_PRIVATE_TRAINING = {
    "lr": 0.2,
    "weight_decay": 0.002,
    "clip": 2.0,
    "server": "nesterov",
    "server_momentum": 0.6,
}


def with_defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys with their defaults. An unknown preset is refused later, with the other keys."""
    keys = _with_kind_defaults(_with_implied_kind(keys))
    preset = _PRESETS.get(str(keys.get("preset", "")).strip().lower(), _recommended)
    defaults: Tables = {table: {} for table in _TABLES} | preset(keys)
    if keys.get("privacy") is not None:
        defaults |= _private(keys, _trains_built_in_network(keys))
    defaults["training"] |= _BY_OPTIMIZER.get(_word(keys, "training", "optimizer"), {})
    if server := SERVER_OPTIMIZERS.get(_word(keys, "training", "server")):
        defaults["training"]["server_lr"] = server.default_lr
    if (decimals := currency_decimals(_word(keys, "rules", "currency"))) is not None:
        defaults["rules"]["decimals"] = decimals
    return _filled(keys, defaults)


def currency_decimals(code: str) -> int | None:
    """The digits of an ISO 4217 currency's minor unit."""
    try:
        exponent: int | None = iso4217.Currency(code.strip().upper()).exponent
    except ValueError:
        return None
    return exponent


def _paper(keys: Mapping[str, Any]) -> Tables:
    tuner = TUNINGS.get(_word(keys, "tuning", "method"))
    on_f1 = not (tuner and tuner.needs_gradient) and "f1" in _kind(keys).metrics
    return {
        "rules": {"payment": "paper"},
        "appraisal": {"method": "exact"},
        "tuning": {"method": "halving", "metric": "f1" if on_f1 else "loss"},
    }


def _recommended(keys: Mapping[str, Any]) -> Tables:
    """A model of the user's own gets no ramps, since it may expect one input for each number."""
    is_built_in, method = _trains_built_in_network(keys), _appraisal_method(keys)
    is_fast = is_built_in and _stops_early(keys)
    clip = 2.0 if APPRAISALS.get(method, CUSTOM_APPRAISAL).allows_clipping else 0.0
    defaults: Tables = {
        "task": {"scaling": "robust"} | ({"ramps": None, "hidden": [64, 64]} if is_built_in else {}),
        "rules": {"payment": "earned"},
        "training": {"early_stopping": True, "clip": clip} | (_FAST if is_fast else {}),
        "appraisal": {"method": method, "lr_factor": 0.3 if is_fast else 1.0},
        "tuning": {"method": "steer"},
        "personal": {"enabled": True},
        "audit": {"keep": "pilots"},
    }
    if is_fast and not _word(keys, "training", "batch_size"):
        defaults["training"]["most_batches"] = _MOST_BATCHES
    departures = _kind(keys).defaults.with_early_stopping if is_fast else {}
    return {section: table | dict(departures.get(section, {})) for section, table in defaults.items()}


_PRESETS = {"paper": _paper, "recommended": _recommended}


def _private(keys: Mapping[str, Any], is_built_in: bool) -> dict[str, dict[str, Any]]:
    """The defaults of a market with `[privacy]`."""
    training = keys.get("training")
    size = training.get("batch_size") if isinstance(training, Mapping) else None
    return {
        "task": {"ramps": 8, "hidden": [16]} if is_built_in else {},
        "training": _PRIVATE_TRAINING if is_built_in else {},
        "appraisal": {"method": "in-run"},
        "tuning": {"method": "steer"},
        "privacy": {"batch_size": size} if isinstance(size, int) else {},
    }


def _appraisal_method(keys: Mapping[str, Any]) -> str:
    """Pilots measure only the loss, so benefit in any other metric is probed."""
    on_loss = _word(keys, "appraisal", "metric") in ("", "loss")
    return _word(keys, "appraisal", "method") or ("in-run" if on_loss else "probe")


def _kind(keys: Mapping[str, Any]) -> TaskKind:
    return KINDS.get(_word(keys, "task", "kind"), KINDS[TaskTerms().kind])


def _with_implied_kind(keys: Mapping[str, Any]) -> Mapping[str, Any]:
    task = keys.get("task")
    implied = [name for name in KINDS if isinstance(task, Mapping) and KINDS[name].is_implied(dict(task))]
    return _filled(keys, {"task": {"kind": implied[0]}}) if implied else keys


def _with_kind_defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    own = _kind(keys).defaults
    rounds, most = keys.get("rounds", own.rounds), own.most_pilot_rounds
    pilots = {"appraisal": {"rounds": most}} if most and isinstance(rounds, int) and rounds > most else {}
    return _filled(_filled({**keys, "rounds": rounds}, own.always), pilots)


def _trains_built_in_network(keys: Mapping[str, Any]) -> bool:
    return (_word(keys, "task", "model") or _kind(keys).models[0]) in BUILT_IN_MODELS


def _stops_early(keys: Mapping[str, Any]) -> bool:
    appraisal = APPRAISALS.get(_appraisal_method(keys))
    tuning = TUNINGS.get(_word(keys, "tuning", "method") or "steer")
    is_wanted = _word(keys, "training", "early_stopping") != "false"
    return is_wanted and all(method and method.stops_early for method in (appraisal, tuning))


def _filled(keys: Mapping[str, Any], defaults: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    given = {section: keys.get(section, {}) for section in defaults}
    return dict(keys) | {
        section: {**defaults[section], **table} if isinstance(table, Mapping) else table
        for section, table in given.items()
    }


def _word(keys: Mapping[str, Any], section: str, key: str) -> str:
    table = keys.get(section)
    return str(table.get(key, "")).strip().lower() if isinstance(table, Mapping) else ""
