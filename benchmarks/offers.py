"""Whether it pays to offer what the model is worth, on the benefit matrices of real tables.

    python -m benchmarks.offers

A model that all its helpers train is worth 1,000 to a member, times the share of its help that came from
others, times a random factor between a half and two. A model with fewer sellers is worth their part of that.
Training costs a member 0.1, 0.3 or 0.6 of the value that its rows give the others, and it asks that cost.

The first figure is the share of members that do better by offering 0 than by offering their true value, when
the others offer theirs. The members then take turns at their best response until none wants to change. The
possible gain is what they would have if all held the model of the sellers that are worth their cost.

The second table shows what those figures rest on. It changes one or two suppositions, at the highest asks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import product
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
    cost_shares: np.ndarray
    power: float = 1.0
    """A model with a share of a member's help is worth that share to this power."""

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
        return self.cost_shares * self.values.sum(axis=0)

    def worth(self, trained: np.ndarray) -> np.ndarray:
        whole = self.values.sum(axis=1)
        return whole * (self.values @ trained / np.where(whole, whole, 1)) ** self.power

    @cached_property
    def possible(self) -> float:
        every_set = map(np.array, product((0, 1), repeat=len(self.factors)))
        return max(self.worth(trained).sum() - self.costs @ trained for trained in every_set)

    def gains(self, played: Sequence[Offer]) -> np.ndarray:
        limits, asks = (np.array(played).T * [self.values.sum(axis=1), self.costs]).astype(int).tolist()
        offers = replace(self.offers, limits=dict(enumerate(limits)), asks=asks)
        cleared, everyone = earned.clear(offers, self.shares), np.arange(len(limits))
        paid = cleared.transfers().astype(float)
        trained, licensed = (np.isin(everyone, list(who)) for who in (cleared.trained, cleared.licensed))
        return licensed * self.worth(trained) - trained * self.costs + paid.sum(axis=0) - paid.sum(axis=1)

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
        return self.gains(played).sum() / self.possible


def games(tables: Sequence[str], seeds: Sequence[int], out: Path, cost_share: float) -> Iterator[Game]:
    for table in tables:
        for seed in seeds:
            run = piloted(with_seed(table, seed), out / f"table-{table}" / str(seed) / "pilots.json")
            offers = replace(clearing.offers(run.terms, run.appraisal, {}), reserve=RESERVE)
            for factors in 2 ** np.random.default_rng(seed).uniform(-1, 1, (DRAWS, len(offers.members))):
                if (game := Game(offers, factors, np.full(len(factors), cost_share))).values.any():
                    yield game


def with_even_help(game: Game, _: np.random.Generator) -> Game:
    ones = np.ones((len(game.factors),) * 2)
    return replace(game, offers=replace(game.offers, benefit=ones.tolist(), error=(0 * ones).tolist()))


def with_unequal_costs(game: Game, rng: np.random.Generator) -> Game:
    return replace(game, cost_shares=game.cost_shares * rng.uniform(0, 2, len(game.factors)))


VARIANTS: dict[str, Callable[[Game, np.random.Generator], Game]] = {
    "Everyone helps everyone equally": with_even_help,
    "No random factor in the values": lambda game, _: replace(game, factors=np.ones(len(game.factors))),
    "Each cost is from 0 to 2 times as high": with_unequal_costs,
    "A share of the help is worth its square root": lambda game, _: replace(game, power=0.5),
    "Both of the last two": lambda game, rng: replace(with_unequal_costs(game, rng), power=0.5),
}
ADJUSTMENTS = ([], [(limit, 1.0) for limit in LIMITS], [*product(LIMITS, ASKS)])


def measure(played: Sequence[Game], adjustments: Sequence[Sequence[Offer]]) -> list[str]:
    return [
        f"{np.mean([rider for game in played for rider in game.free_riders()]):.0%}",
        *(f"{np.mean([game.realised(choices) for game in played]):.2f}" for choices in adjustments),
    ]


def main() -> None:
    args = harness.arguments(__doc__, TABLES)
    played = {cost: [*games(args.cases, args.seeds, args.out, cost)] for cost in COSTS}
    columns = ["Do better with 0", "Gain, true offers", "Limits adjusted", "Asks lowered too"]
    harness.print_table(["Asks", *columns], ([cost, *measure(played[cost], ADJUSTMENTS)] for cost in COSTS))

    def varied(change: Callable[[Game, np.random.Generator], Game]) -> list[Game]:
        return [change(game, np.random.default_rng(i)) for i, game in enumerate(played[COSTS[-1]])]

    harness.print_table(
        [f"With asks of {COSTS[-1]}", *columns[:3]],
        ([name, *measure(varied(change), ADJUSTMENTS[:2])] for name, change in VARIANTS.items()),
    )


if __name__ == "__main__":
    main()
