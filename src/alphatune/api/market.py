"""A market: the terms, and each member's data and bid."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from alphatune.errors import InputError
from alphatune.terms import MemberConfig, Terms, market_file, validation
from alphatune.terms.plugins import Plugins
from alphatune.terms.spelling import suggestion

StrPath = str | os.PathLike[str]

_CODE_KEYS = (
    "task.model",
    "task.loss",
    "appraisal.metric",
    "tuning.metric",
    "tuning.fedex.metric",
    "appraisal.method",
    "rules.payment",
)


@dataclass(frozen=True)
class Resolved:
    terms: Terms
    configs: Mapping[str, MemberConfig]
    plugins: Plugins

    def bids(self, changes: Mapping[str, object] | None = None) -> dict[str, str]:
        """Each member's bid in its one written form, with `changes` in place of the market's own."""
        bids, problems = {name: str(config.bid) for name, config in self.configs.items()}, []
        for name, amount in (changes or {}).items():
            if name not in bids:
                problems.append(f'there is no member "{name}" to bid; {suggestion(name, bids)}')
                continue
            try:
                bids[name] = validation.parse_bid(name, amount, self.terms.rules)
            except InputError as error:
                problems += error.problems
        if problems:
            raise InputError(*problems)
        return bids


class Market:
    """A market takes the keys of a market file, with a dict for each table.

    A member's `data` may also be a data frame, an `(inputs, labels)` pair or a torch data set, and a model,
    loss, metric, payment rule or appraisal may be the object itself. Raises `InputError` with every problem
    in the keys.

    >>> Market(members={"a": {"data": frame, "bid": "100"}, "b": "b.csv"},
    ...        task={"label": "outcome"}, rules={"reserve": "10"})  # doctest: +SKIP
    """

    terms: Terms

    def __init__(self, **keys: Any) -> None:
        self._resolve(keys, Path.cwd())

    @classmethod
    def from_toml(cls, path: StrPath, overrides: Mapping[str, Any] | None = None) -> Self:
        """`overrides` maps dotted keys to values, as `--set` does."""
        file = Path(path)
        return cls._of(market_file.override(market_file.read(file), overrides or {}), file.absolute().parent)

    def replace(self, overrides: Mapping[str, Any]) -> Self:
        """The same market with some dotted keys changed, such as `{"training.lr": 0.1}`."""
        return self._of(market_file.override(self._keys, overrides), self._resolved.plugins.folder)

    def __repr__(self) -> str:
        return f"Market(members={list(self.terms.members)}, preset={self.terms.preset!r})"

    @classmethod
    def _of(cls, keys: Mapping[str, Any], folder: Path) -> Self:
        market = cls.__new__(cls)
        market._resolve(keys, folder)
        return market

    def _resolve(self, keys: Mapping[str, Any], folder: Path) -> None:
        given: dict[str, Callable[..., Any]] = {}
        names = {key: _register(code, given) for key in _CODE_KEYS if callable(code := _look_up(keys, key))}
        self.terms, configs = validation.resolve(market_file.override(keys, names), folder)
        self._keys, self._resolved = keys, Resolved(self.terms, configs, Plugins(folder, given))


def resolved(market: Market) -> Resolved:
    """The parts of a market that the rest of the package needs, and that are not public."""
    return market._resolved


def _register(code: Callable[..., Any], given: dict[str, Callable[..., Any]]) -> str:
    """Add an object from memory to `given`, and return the name by which the terms know it."""
    named = code if hasattr(code, "__qualname__") else type(code)
    name = f"{named.__module__}:{named.__qualname__}"
    while given.setdefault(name, code) is not code:  # two lambdas share a name
        name += "#"
    return name


def _look_up(keys: Any, dotted: str) -> object:
    for part in dotted.split("."):
        keys = keys.get(part) if isinstance(keys, Mapping) else None
    return keys
