"""How numbers, amounts, metrics and lists are written, alike in the terminal and on pages."""

import math
from decimal import Decimal
from fractions import Fraction

from alphatune.mechanism.money import PRECISE, to_precise
from alphatune.records.flags import tuning_metric
from alphatune.terms import Metric, Terms

MODELS = {"solo": "solo", "fedavg": "FedAvg", "delivered": "delivered"}
UNDEFINED = "n/a"

_METRICS = {
    "f1": "macro F1",
    "precision": "macro precision",
    "recall": "macro recall",
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


def amount(money: Decimal) -> str:
    """As in payments.csv, with no separator, so that it can be searched for or pasted as a bid."""
    return f"{money:f}"


def net(payment: Decimal) -> str:
    """A payment in words, since a sign is easily read the wrong way round."""
    if not payment:
        return "nothing"
    return f"{'pays' if payment > 0 else 'receives'} {amount(abs(payment))}"


def number(value: float | None, digits: int = 3) -> str:
    """So many decimals for an everyday size, and about so many significant digits for any other."""
    if value is None:
        return UNDEFINED
    size = abs(value)
    if size and not 1e-4 <= size < 1e7:
        return f"{value:.{digits - 1}e}"
    magnitude = math.floor(math.log10(size)) if size else 0
    decimals = digits - 2 - magnitude if magnitude < -2 else digits - max(magnitude, 0)
    return f"{value:z.{max(decimals, 0)}f}"


def signed(value: float, digits: int = 3) -> str:
    """With a true minus sign, since a hyphen is easily missed where there is no colour."""
    return ("+" if value > 0 else "−" if value < 0 else "") + number(abs(value), digits)


def factor_of(value: float | Fraction, whole: Decimal) -> str:
    """With enough digits that multiplying `whole` by a ratio of two such misses by under a minor unit."""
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


def share_of(share: Fraction, whole: Decimal) -> str:
    """A percentage with enough decimals that multiplying it out misses by under half a minor unit."""
    decimals = max(2, len(whole.as_tuple().digits) - 2)
    return f"{to_precise(share).scaleb(2, PRECISE):.{decimals}f}%"


def score(value: float | None, metric: str) -> str:
    return percent(value) if metric == "accuracy" and value is not None else number(value)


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


def headline(terms: Terms) -> Metric:
    """The one metric to show where there is room for one. A loss means little to most readers."""
    if (pursued := tuning_metric(terms)).name != "loss":
        return pursued
    return Metric.named(terms.task.facts.headline)


def leading_metrics(terms: Terms) -> list[Metric]:
    """The headline, and the yardstick if that is another."""
    return list(dict.fromkeys([headline(terms), tuning_metric(terms)]))
