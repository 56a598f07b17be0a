"""Every noisy sum that a market can ask of a member, and the noise that keeps them all within its budget.

Both are fixed beforehand by the terms and the public row counts, as the accountant assumes.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from alphatune.data.splits import Split
from alphatune.methods import appraisal_of, settled_rounds
from alphatune.privacy.account import Sums, epsilon_of
from alphatune.privacy.parts import Layout, Parts
from alphatune.schema.profile import Budget, Noise
from alphatune.terms import Terms

OFFSET_STEPS = 2

Purpose = Literal["training", "appraisal", "offsets", "steering", "base_rates"]
_VALIDATION_SHARES: dict[Purpose, float] = {
    "appraisal": 0.65,
    "offsets": 0.1,
    "steering": 0.2,
    "base_rates": 0.05,
}
"""How the validation rows' budget is divided, in shares of the summed 1/σ²."""
_BESIDE_TRAINING = 0.7
"""The share of a row's budget for validation, where the same row also trains some pilots."""
_STEPS_PER_DOUBLING = 32
"""Noise comes from a fixed ladder, so that another machine's rounding does not change it."""
_LOWEST_RUNG, _HIGHEST_RUNG = -2 * _STEPS_PER_DOUBLING, 24 * _STEPS_PER_DOUBLING


@dataclass(frozen=True)
class Use:
    """One use of the rows, which is repeated in some rounds."""

    parts: Parts
    rows: int
    """The expected number of rows in the parts."""
    rounds: int
    count: int = 1
    """The sums in a round."""
    rate: float = 1.0
    noise: float = 0.0

    def sums(self, rounds: int = 1) -> Sums:
        return Sums(parts=self.parts, rate=self.rate, noise=self.noise, count=self.count * rounds)


Which = int | Split | None
"""Which use for a purpose is meant: the pilot, None after the pilots, or the source of base rates."""
Uses = Mapping[tuple[Purpose, Which], Use]


def title(purpose: Purpose, which: Which) -> str:
    """The name of a use in the log."""
    if isinstance(which, str):
        return f"base rates of the {which} rows"
    return purpose if which is None else f"{purpose} in pilot {which + 1}"


def schedule(terms: Terms, layout: Layout, budget: Budget) -> Uses:
    uses, (part,) = _uses(terms, layout), layout.of_split("validation")
    counts = Counter[Purpose]()
    for (purpose, _), use in uses.items():
        counts[purpose] += use.rounds * use.count * (part in use.parts)
    left = 1.0 if "validation" in layout.given else _BESIDE_TRAINING

    def for_validation(scale: float) -> dict[Purpose, float]:
        return {
            purpose: scale * math.sqrt(counts[purpose] / share)
            for purpose, share in _VALIDATION_SHARES.items()
        }

    def with_noise(noise: Mapping[Purpose, float]) -> Uses:
        return {key: replace(use, noise=noise[key[0]]) for key, use in uses.items() if key[0] in noise}

    scale = _least(lambda scale: with_noise(for_validation(scale)).values(), budget)
    validation = for_validation(scale / math.sqrt(left))
    training = _least(lambda noise: with_noise(validation | {"training": noise}).values(), budget)
    return with_noise(validation | {"training": training})


def noise_of(uses: Uses, terms: Terms, budget: Budget) -> Noise:
    training, appraisal = uses["training", None], uses["appraisal", 0]
    steps, gradients = training.count * terms.rounds, appraisal.rounds * terms.appraisal.folds
    return Noise(
        budget=budget,
        **{purpose: _rounded(use.noise) for (purpose, _), use in uses.items()},
        on_training=_rounded(training.noise / (training.rate * training.rows * math.sqrt(steps))),
        on_appraisal=_rounded(appraisal.noise / (appraisal.rows * math.sqrt(gradients))),
    )


def _rounded(figure: float) -> float:
    return float(f"{figure:.4g}")


def _uses(terms: Terms, layout: Layout) -> Uses:
    last, validation = settled_rounds(terms)[-1], layout.of_split("validation")
    later = appraisal_of(terms).rounds(terms) - last + terms.rounds
    uses: dict[tuple[Purpose, Which], Use] = {
        ("training", None): _training(terms, layout, layout.of_split("train"), later, 1.0),
        ("steering", None): Use(validation, layout.expected_rows(validation), terms.rounds),
    }
    for pilot in range(terms.appraisal.folds):
        train, held_out = layout.fold(pilot)
        uses["training", pilot] = _training(terms, layout, train, last, terms.appraisal.sample)
        uses["appraisal", pilot] = Use(held_out, layout.expected_rows(held_out), last)
        uses["offsets", pilot] = replace(uses["appraisal", pilot], count=OFFSET_STEPS)
    for parts in map(layout.around, layout.fold(0)):
        uses["base_rates", layout.source_of(parts)] = Use(parts, layout.expected_rows(parts), 1)
    return uses


def _training(terms: Terms, layout: Layout, parts: Parts, rounds: int, sample: float) -> Use:
    assert terms.privacy
    rows, settings = layout.expected_rows(parts, sample), terms.training.hyperparameters()
    batches = math.ceil(rows / terms.privacy.batch_size)
    return Use(parts, rows, rounds, settings.steps or settings.epochs * batches, 1 / batches)


def _least(uses_at: Callable[[float], Iterable[Use]], budget: Budget) -> float:
    """The lowest noise on the ladder at which the uses, in all their rounds, keep within the budget."""

    def noise(rung: int) -> float:
        return _rounded(2 ** (rung / _STEPS_PER_DOUBLING))

    def fits(rung: int) -> bool:
        return epsilon_of([use.sums(use.rounds) for use in uses_at(noise(rung))], budget) <= budget.epsilon

    # The accountant is slow where the noise is far too low, so the search comes from above.
    enough = next(
        rung for rung in range(3 * _STEPS_PER_DOUBLING, _HIGHEST_RUNG, _STEPS_PER_DOUBLING) if fits(rung)
    )
    stride = _STEPS_PER_DOUBLING
    while stride:
        if enough - stride >= _LOWEST_RUNG and fits(enough - stride):
            enough -= stride
        else:
            stride //= 2
    return noise(enough)
