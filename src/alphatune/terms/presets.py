"""Defaults that depend on the preset or on another key. Any key that the user sets wins."""

from collections.abc import Mapping
from typing import Any

import iso4217

_PRESETS = {
    "paper": ("exact", "halving", "paper"),
    "recommended": ("probe", "steer", "impartial"),
}


def with_defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    def word(section: str, key: str) -> str:
        table = keys.get(section)
        return str(table.get(key, "")).strip().lower() if isinstance(table, Mapping) else ""

    preset = str(keys.get("preset", "")).strip().lower()
    appraisal, tuning, payment = _PRESETS.get(preset, _PRESETS["recommended"])
    on_f1 = preset == "paper" and word("tuning", "method") != "steer" and word("task", "kind") != "regression"
    defaults: dict[str, dict[str, Any]] = {
        "task": {},
        "rules": {"payment": payment},
        "training": {},
        "appraisal": {"method": appraisal},
        "tuning": {"method": tuning, "metric": "f1" if on_f1 else "loss"},
    }
    if word("training", "optimizer") == "adamw":
        defaults["training"] |= {"lr": 0.001, "momentum": 0.9}
    if word("training", "server") in ("fedadam", "fedyogi"):
        defaults["training"]["server_lr"] = 0.01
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
