"""How numbers, amounts, metrics and lists are written, alike in the terminal and on pages."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

from alphatune.mechanism.money import PRECISE, to_precise
from alphatune.methods import free_model_is_pilot
from alphatune.records.flags import tuning_metric
from alphatune.terms import Metric, Terms
from alphatune.wording import listing

UNDEFINED = "n/a"

_ROUNDING = 1e-12
"""A figure under this, or an error under this share of its figure, is what floats have left of zero."""
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_METRICS = {
    "f1": "macro F1",
    "precision": "macro precision",
    "recall": "macro recall",
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "average_precision": "average precision",
    "positive_recall": "recall of the positive class",
    "positive_precision": "precision of the positive class",
    "calibration_error": "calibration error",
    "c_index": "C-index",
}


def visible(text: str) -> str:
    """Spell out the controls by which a name could command a terminal or reverse the digits after it."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def named(names: Sequence[str], most: int | None = None) -> str:
    """Members in a sentence. A name that could be read as two is put in quotes."""
    return listing([f'"{name}"' if re.search(r"[,;]| and ", name) else name for name in names], most)


def model_name(terms: Terms, model: str) -> str:
    """A shared model as the operator's figures of training name it."""
    return ("pilot" if free_model_is_pilot(terms) else "FedAvg") if model == "fedavg" else model


def day(when: date) -> str:
    """A date that reads the same in every country, and under every locale."""
    return f"{when.day} {_MONTHS[when.month - 1]} {when.year}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def amount(money: Decimal) -> str:
    """An amount has no separator, as in payments.csv, so that it can be searched for or pasted as a bid."""
    return f"{money:f}"


def net(payment: Decimal) -> str:
    """A payment in words, since a sign is easily read the wrong way round."""
    if not payment:
        return "nothing"
    return f"{'pays' if payment > 0 else 'receives'} {amount(abs(payment))}"


def number(value: float | None, digits: int = 3) -> str:
    """A number of everyday size gets `digits` decimals, and any other about as many significant digits."""
    if value is None:
        return UNDEFINED
    value = value if abs(value) >= _ROUNDING else 0.0
    size = abs(value)
    if size and not 1e-4 <= size < 1e7:
        return f"{value:.{digits - 1}e}"
    magnitude = math.floor(math.log10(size)) if size else 0
    decimals = digits - 2 - magnitude if magnitude < -2 else digits - max(magnitude, 0)
    return f"{value:z.{max(decimals, 0)}f}"


def signed(value: float, digits: int = 3) -> str:
    """A number with a plus or a true minus sign, since a hyphen is easily missed where there is no colour."""
    return ("+" if value >= _ROUNDING else "−" if value <= -_ROUNDING else "") + number(abs(value), digits)


def factor_of(value: float | Fraction, whole: Decimal) -> str:
    """A number with enough digits that `whole` times a ratio of two of them is right to a minor unit."""
    digits = max(4, len(whole.as_tuple().digits) + 2)
    return f"{Decimal(f'{float(value):.{digits}g}'):f}".replace("-", "−")


def percent(share: float | Fraction, decimals: int = 1) -> str:
    """Only exactly nothing is 0% and only everything is 100%."""
    step = 10.0 ** -(decimals + 2)
    if 0 < share < step / 2:
        return f"<{step:.{decimals}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{decimals}%}"
    return f"{float(share):.{decimals}%}"


def rate(share: float) -> str:
    """A share that the terms state, as a percentage with all its digits."""
    return f"{(Decimal(repr(share)).scaleb(2, PRECISE)):f}%"


def share_of(share: Fraction, whole: Decimal) -> str:
    """A percentage with enough decimals that multiplying it out misses by under half a minor unit."""
    decimals = max(2, len(whole.as_tuple().digits) - 2)
    return f"{to_precise(share).scaleb(2, PRECISE):.{decimals}f}%"


def exact_percent(share: Fraction, whole: Decimal) -> Decimal:
    """The figure of `share_of`, without its trailing zeros."""
    return Decimal(share_of(share, whole).removesuffix("%")).normalize(PRECISE)


def is_percentage(metric: str) -> bool:
    return metric == "accuracy"


def score(value: float | None, metric: str) -> str:
    return percent(value) if is_percentage(metric) and value is not None else number(value)


def plus_minus(value: float | None, error: float | None, metric: str = "", digits: int = 3) -> str:
    """A standard error beside its figure. One of zero is left out, since it would claim a certainty."""
    if value is None or error is None or error <= _ROUNDING * max(abs(value), 1.0):
        return ""
    if is_percentage(metric):
        return f"± {percent(error)}"
    return "± <0.0001" if error < 1e-4 <= abs(value) else f"± {number(error, digits)}"


def size(count: float) -> str:
    """A number of bytes, as people write it."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def runs(cost: float) -> str:
    return f"{cost:,.1f} FedAvg runs"


def metric_name(name: str) -> str:
    return _METRICS.get(name, name)


def direction(metric: Metric) -> str:
    return f"{'higher' if metric.maximize else 'lower'} is better"


def leading_metrics(terms: Terms, suited: str) -> list[Metric]:
    """The metrics to show first, which end with the tuned one.

    A loss means little to most readers, so it is preceded by the metric that is `suited` to the task.
    """
    tuned = tuning_metric(terms)
    return [Metric.named(suited), tuned] if tuned.name == "loss" != suited else [tuned]
