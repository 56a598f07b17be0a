"""A market: the terms, and each member's data and bid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from alphatune.api import starts
from alphatune.errors import InputError
from alphatune.market_file import parsing
from alphatune.market_file.offers import parse_offer
from alphatune.problems import Problems
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.offer import Offer
from alphatune.terms.plugins import Plugins
from alphatune.terms.values import StrPath
from alphatune.wording import suggestion

Changes = Mapping[str, object]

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

    def offers(
        self, bids: Changes | None = None, limits: Changes | None = None, asks: Changes | None = None
    ) -> dict[str, Offer]:
        """Each member's offer, with these amounts in place of the market's own."""
        bids, limits, asks = bids or {}, limits or {}, asks or {}
        problems, offers = Problems(), {}
        for name in dict.fromkeys([*bids, *limits, *asks]):
            if name not in self.configs:
                problems.add(f'there is no member "{name}" to bid; {suggestion(name, self.configs)}')
        for name, own in self.configs.items():
            with problems.gathering():
                amounts = bids.get(name, own.bid), limits.get(name, own.limit), asks.get(name)
                offers[name] = parse_offer(self.terms, name, *amounts)
        problems.refuse()
        return offers


class Market:
    """A market takes the keys of a market file, with a dict for each table.

    A member's `data` may also be a data frame, an `(inputs, labels)` pair or a torch data set, and a model,
    loss, metric, payment rule or appraisal may be the object itself. Raises `InputError` with every problem
    in the keys.

    >>> Market(members={"a": {"data": frame, "bid": "100"}, "b": "b.csv"},
    ...        task={"label": "outcome"}, rules={"reserve": "10"})  # doctest: +SKIP
    """

    def __init__(self, **keys: Any) -> None:
        self._resolve(keys, Path.cwd())

    @property
    def terms(self) -> Terms:
        return resolved(self).terms

    @classmethod
    def from_toml(cls, path: StrPath, overrides: Mapping[str, Any] | None = None) -> Self:
        """`overrides` maps dotted keys to values, as `--set` does."""
        file = Path(path)
        return cls._of(parsing.override(parsing.read(file), overrides or {}), file.absolute().parent)

    def replace(self, overrides: Mapping[str, Any]) -> Self:
        """The same market with some dotted keys changed, such as `{"training.lr": 0.1}`."""
        return self._of(parsing.override(self._keys, overrides), self._folder)

    def __repr__(self) -> str:
        if isinstance(self._resolved, starts.StartNotFound):
            return f"Market({self._resolved})"
        return f"Market(members={list(self.terms.members)}, preset={self.terms.preset!r})"

    @classmethod
    def _of(cls, keys: Mapping[str, Any], folder: Path, begun: Sequence[Path | None] = ()) -> Self:
        market = cls.__new__(cls)
        market._resolve(keys, folder, begun)
        return market

    def _resolve(self, keys: Mapping[str, Any], folder: Path, begun: Sequence[Path | None] = ()) -> None:
        """A start that is not found is reported only on use, since a run that has begun has a copy."""
        self._keys, self._folder = keys, folder
        self._resolved: Resolved | starts.StartNotFound
        given: dict[str, Callable[..., Any]] = {}
        names = {key: _register(code, given) for key in _CODE_KEYS if callable(code := _look_up(keys, key))}
        try:
            terms, configs = starts.resolve(parsing.override(keys, names), folder, begun)
            self._resolved = Resolved(terms, configs, Plugins(folder, given))
        except starts.StartNotFound as error:
            self._resolved = error


def resolved(market: Market) -> Resolved:
    """The parts of a market that the rest of the package needs, and that are not public."""
    if isinstance(market._resolved, starts.StartNotFound):
        raise InputError(*market._resolved.problems)
    return market._resolved


def continued_in(market: Market, *folders: StrPath | None) -> Market:
    """The market, with the copy of its start in one of these run directories if its own has gone."""
    found = market._resolved
    if isinstance(found, Resolved) and not (found.terms.task.start and not found.terms.task.start.is_here):
        return market
    return market._of(market._keys, market._folder, [Path(folder) for folder in folders if folder])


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
