"""Whether it pays to offer what the model is worth, on the benefit matrices of real tables.

    python -m benchmarks.offers

A model that all its helpers train is worth 1,000 to a member, times the share of its help that came from
others, times a random factor between a half and two. A model with fewer sellers is worth their part of that.
Training costs a member 0.1, 0.3 or 0.6 of the value that its rows give the others, and it asks that cost.

The first figure is the share of members that do better by offering 0 than by offering their true value, when
the others offer theirs. The members then take turns at their best response until none wants to change. The
possible gain is what they would have if all held a model that all had trained.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from alphatune.mechanism.rules import Offers, earned
from alphatune.mechanism.rules.shares import shares
from alphatune.records import clearing
from benchmarks import harness
from benchmarks.payments import with_seed
from benchmarks.pilots import piloted
from benchmarks.tables import TABLES

WORTH, RESERVE = 100_000, 1_000
COSTS = (0.1, 0.3, 0.6)
DRAWS, MOST_TURNS = 5, 8
LIMITS = (1.0, 0.0, 0.2, 0.4, 0.6, 0.8, 1.25)
ASKS = (1.0, 0.0, 0.5)
"""The offers among which a member chooses, as shares of its value and of its cost."""

Offer = tuple[float, float]


@dataclass(frozen=True)
class Game:
    offers: Offers
    factors: np.ndarray
    cost_share: float

    @cached_property
    def shares(self):
        return cache(partial(shares, self.offers))

    @cached_property
    def values(self) -> np.ndarray:
        """What the rows of i are worth to k, as `[k, i]`."""
        given = np.array([self.shares(k).rounded() for k in range(len(self.factors))])
        return WORTH * self.factors[:, None] * given

    @cached_property
    def costs(self) -> np.ndarray:
        return self.cost_share * self.values.sum(axis=0)

    def gains(self, played: Sequence[Offer]) -> np.ndarray:
        limits, asks = (np.array(played).T * [self.values.sum(axis=1), self.costs]).astype(int).tolist()
        offers = replace(self.offers, limits=dict(enumerate(limits)), asks=asks)
        cleared, everyone = earned.clear(offers, self.shares), np.arange(len(limits))
        paid = cleared.transfers().astype(float)
        trained, licensed = (np.isin(everyone, list(who)) for who in (cleared.trained, cleared.licensed))
        return licensed * (self.values @ trained) - trained * self.costs + paid.sum(axis=0) - paid.sum(axis=1)

    def gain_of(self, k: int, played: Sequence[Offer], offer: Offer) -> float:
        return self.gains([*played[:k], offer, *played[k + 1 :]])[k]

    def free_riders(self) -> list[bool]:
        honest = [(1.0, 1.0)] * len(self.factors)
        gains = self.gains(honest)
        return [self.gain_of(k, honest, (0.0, 1.0)) > gains[k] + 1 for k in range(len(honest))]

    def realised(self, choices: Sequence[Offer]) -> float:
        """The share of the possible gain once all have adjusted. A member keeps an offer that is as good."""
        played = [(1.0, 1.0)] * len(self.factors)
        for _ in range(MOST_TURNS):
            before = list(played)
            for k in range(len(played)):
                played[k] = max([played[k], *choices], key=partial(self.gain_of, k, played))
            if played == before:
                break
        return self.gains(played).sum() / (self.values.sum() - self.costs.sum())


def games(tables: Sequence[str], seeds: Sequence[int], out: Path, cost_share: float) -> Iterator[Game]:
    for table in tables:
        for seed in seeds:
            run = piloted(with_seed(table, seed), out / f"table-{table}" / str(seed) / "pilots.json")
            offers = replace(clearing.offers(run.terms, run.appraisal, {}), reserve=RESERVE)
            for factors in 2 ** np.random.default_rng(seed).uniform(-1, 1, (DRAWS, len(offers.members))):
                if (game := Game(offers, factors, cost_share)).values.any():
                    yield game


def measure(played: Sequence[Game]) -> list[str]:
    limits = [(limit, 1.0) for limit in LIMITS]
    figures = (
        [],
        limits,
        [(limit, ask) for limit in LIMITS for ask in ASKS],
    )
    return [
        f"{np.mean([rider for game in played for rider in game.free_riders()]):.0%}",
        *(f"{np.mean([game.realised(choices) for game in played]):.2f}" for choices in figures),
    ]


if __name__ == "__main__":
    args = harness.arguments(__doc__, TABLES)
    harness.print_table(
        ["Asks", "Do better with 0", "Gain, true offers", "Limits adjusted", "Asks lowered too"],
        ([cost, *measure([*games(args.cases, args.seeds, args.out, cost)])] for cost in COSTS),
    )
