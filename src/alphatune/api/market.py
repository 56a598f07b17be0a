"""A market: the terms, and each member's data and bid."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from alphatune.errors import InputError
from alphatune.terms import Terms, consistency, market_file, validation

StrPath = str | os.PathLike[str]

_CODE_KEYS = ("task.model", "task.loss", "appraisal.metric", "tuning.metric", "tuning.fedex.metric")


class Market:
    """Takes the keys of a market file, with a dict for each table.

    A member's `data` may also be a data frame, an `(inputs, labels)` pair or a torch data set, and a model,
    loss or metric may be the object itself. Raises `InputError` with every problem in the keys.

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
        return self._of(market_file.override(self._keys, overrides), self._folder)

    def __repr__(self) -> str:
        return f"Market(members={list(self.terms.members)}, preset={self.terms.preset!r})"

    @classmethod
    def _of(cls, keys: Mapping[str, Any], folder: Path) -> Self:
        market = cls.__new__(cls)
        market._resolve(keys, folder)
        return market

    def _resolve(self, keys: Mapping[str, Any], folder: Path) -> None:
        self._keys, self._folder = keys, folder
        self._code: dict[str, Callable[..., Any]] = {}
        names = {key: self._register(code) for key in _CODE_KEYS if callable(code := _look_up(keys, key))}
        self.terms, self._configs = validation.resolve(market_file.override(keys, names), folder)

    def _register(self, code: Callable[..., Any]) -> str:
        """The name by which the terms know an object given in memory."""
        named = code if hasattr(code, "__qualname__") else type(code)
        name = f"{named.__module__}:{named.__qualname__}"
        while self._code.setdefault(name, code) is not code:  # two lambdas share a name
            name += "#"
        return name

    def _bids(self, changes: Mapping[str, object] | None) -> dict[str, str]:
        bids, problems = {name: str(config.bid) for name, config in self._configs.items()}, []
        for name, amount in (changes or {}).items():
            if name not in bids:
                problems.append(f'there is no member "{name}" to bid; {consistency.suggestion(name, bids)}')
                continue
            try:
                bids[name] = validation.parse_bid(name, amount, self.terms.rules)
            except InputError as error:
                problems += error.problems
        if problems:
            raise InputError(*problems)
        return bids


def _look_up(keys: Any, dotted: str) -> object:
    for part in dotted.split("."):
        keys = keys.get(part) if isinstance(keys, Mapping) else None
    return keys
