"""A forecast of how much lower a member's loss will be with its final model than with its own.

It works in falls, which are logarithms of the ratio of two losses. If a loss is a + c/√n on n rows, then
going from n/4 to n rows gains as much as all further rows could, and N rows reach the share 1 − √(n/N)
of that.

    fall = (1 − √(n/N)) · (0.4 curve + 0.6 noise) + 0.8 lead

`benchmarks.forecast` names the tables on which the constants were fitted, and reports on others.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

_OF_CURVE, _OF_NOISE, _OF_LEAD = 0.4, 0.6, 0.8
_LARGEST_FALL, _LARGEST_NOISE = 1.0, 0.5
_LEAST_SPREAD, _SPREAD_OF_FALL, _SPREAD_OF_NOISE = 0.02, 0.4, 0.55
_BELOW, _ABOVE = 2.0, 2.6
"""The range reaches so many spreads each way, since a member with few rows sometimes gains far more."""
_FAINT, _CLEAR = 0.5, 2.0
SHARE_IN_DOUBT = 0.25
"""The share of the others' rows that count where their help cannot be measured."""
_UNDER_PRIVACY = 0.25
"""The share of what more rows would bring that is expected to outlast the noise of privacy."""


@dataclass(frozen=True)
class Signs:
    """What a member knows before the offers. All of it is measured on its validation rows."""

    curve: float
    """The fall from a network that is trained on a quarter of its rows to its own model."""
    lead: float
    """The fall from its own model to the free sample."""
    noise: float
    """The standard error of its own model's loss, over that loss. A model that is chosen on such noise is
    worse than it seems."""
    rows: float
    rows_on_offer: float
    """Its own training rows, and those of the others who were seen to help it."""
    test_noise: float
    """The noise of a score on its test rows, over that of one on its validation rows."""
    is_private: bool = False


@dataclass(frozen=True)
class Range:
    expected: float
    low: float
    high: float

    def through(self, rising: Callable[[float], float]) -> "Range":
        return Range(rising(self.expected), rising(self.low), rising(self.high))


def share_seen_to_help(benefit: float, error: float) -> float:
    """The share of the others' rows that count, which rises to all as their help stands out from noise."""
    errors = benefit / error if error else _CLEAR * (benefit > 0)
    return min(max((errors - _FAINT) / (_CLEAR - _FAINT), 0.0), 1.0) ** 2


def fall(signs: Signs) -> Range:
    """Privacy lowers what is expected, and leaves the range as wide."""
    curve, lead = (min(max(each, 0.0), _LARGEST_FALL) for each in (signs.curve, signs.lead))
    noise = min(signs.noise, _LARGEST_NOISE)
    reach = 1 - math.sqrt(signs.rows / (signs.rows + signs.rows_on_offer))
    from_rows, from_lead = reach * (_OF_CURVE * curve + _OF_NOISE * noise), _OF_LEAD * lead
    expected = from_rows * (_UNDER_PRIVACY if signs.is_private else 1) + from_lead
    of_test_rows = _SPREAD_OF_NOISE * noise * signs.test_noise
    spread = math.hypot(_LEAST_SPREAD, _SPREAD_OF_FALL * (from_rows + from_lead), of_test_rows)
    return Range(expected, expected - _BELOW * spread, expected + _ABOVE * spread)


def gain(fallen: float) -> float:
    """A fall as a share of the loss before it."""
    return -math.expm1(-fallen)


def _of_error(power: float, score: float, fallen: float) -> float:
    return score * gain(power * fallen)


def _of_shortfall(power: float, score: float, fallen: float) -> float:
    return (1 - score) * gain(power * fallen)


IMPROVEMENTS: Mapping[str, Callable[[float, float], float]] = {
    "deviance": partial(_of_error, 1.0),
    **dict.fromkeys(("rmse", "mae"), partial(_of_error, 0.5)),
    **dict.fromkeys(("r2", "positive_recall", "positive_precision"), partial(_of_shortfall, 1.0)),
    **dict.fromkeys(("f1", "precision", "recall"), partial(_of_shortfall, 1.25)),
    "accuracy": partial(_of_shortfall, 0.75),
    "c_index": partial(_of_shortfall, 1.5),
    **dict.fromkeys(("auc", "average_precision"), partial(_of_shortfall, 2.0)),
    "perplexity": lambda score, fallen: score - math.pow(score, math.exp(-fallen)),
}
"""By metric, how much a score improves with a fall in loss. Its distance from perfect shrinks by a power."""


def improvement(metric: str, score: float, error: float, fallen: Range) -> Range:
    """The range is widened by `error`, which is the score's own noise on the test rows."""
    found = fallen.through(partial(IMPROVEMENTS[metric], score))
    below, above = (math.hypot(end - found.expected, _BELOW * error) for end in (found.low, found.high))
    return Range(found.expected, found.expected - below, found.expected + above)
