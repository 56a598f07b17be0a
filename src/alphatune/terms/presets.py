"""Defaults that depend on the preset or on another key. Any key that the user sets wins."""

from collections.abc import Mapping
from typing import Any

import iso4217

from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.terms.methods import TUNINGS
from alphatune.terms.task import TASK_KINDS

_PRESETS = {
    "paper": ("exact", "halving", "paper"),
    "recommended": ("probe", "steer", "impartial"),
}
_BY_OPTIMIZER = {"adamw": {"lr": 0.001, "momentum": 0.9}}


def with_defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    def word(section: str, key: str) -> str:
        table = keys.get(section)
        return str(table.get(key, "")).strip().lower() if isinstance(table, Mapping) else ""

    preset = str(keys.get("preset", "")).strip().lower()
    appraisal, tuning, payment = _PRESETS.get(preset, _PRESETS["recommended"])
    tuner, kind = TUNINGS.get(word("tuning", "method")), TASK_KINDS.get(word("task", "kind"))
    on_f1 = preset == "paper" and not (tuner and tuner.needs_gradient) and (not kind or "f1" in kind.metrics)
    defaults: dict[str, dict[str, Any]] = {
        "task": {},
        "rules": {"payment": payment},
        "training": {},
        "appraisal": {"method": appraisal},
        "tuning": {"method": tuning, "metric": "f1" if on_f1 else "loss"},
    }
    defaults["training"] |= _BY_OPTIMIZER.get(word("training", "optimizer"), {})
    if server := SERVER_OPTIMIZERS.get(word("training", "server")):
        defaults["training"]["server_lr"] = server.default_lr
    if (decimals := currency_decimals(word("rules", "currency"))) is not None:
        defaults["rules"]["decimals"] = decimals
    given = {section: keys.get(section, {}) for section in defaults}
    return dict(keys) | {
        section: defaults[section] | dict(table) if isinstance(table, Mapping) else table
        for section, table in given.items()
    }


def currency_decimals(code: str) -> int | None:
    """The digits of an ISO 4217 currency's minor unit."""
    try:
        exponent: int | None = iso4217.Currency(code.strip().upper()).exponent
    except ValueError:
        return None
    return exponent
