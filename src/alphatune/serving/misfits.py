"""Telling that a file of many rows does not fit a model. No row's prediction depends on this check.

A subgroup may lie anywhere among the training rows, or a little beyond them. So a column misfits only if most
of it lies outside what any member held, and either far outside or spread as the training values were. Within
that range, only numbers that have lost their roundness tell a converted column from a subgroup.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.table import Table
from alphatune.errors import InputError
from alphatune.inputs.magnitudes import rounded_share, row_magnitudes, sampled
from alphatune.inputs.reading import Features, Take
from alphatune.inputs.table.reading import Columns
from alphatune.inputs.table.usual import is_blank, is_unknown
from alphatune.schema import Feature, Schema
from alphatune.schema.usual import Usual
from alphatune.wording import listed, quoted

MANY = 20
"""Fewer odd rows than this are always predicted."""
_NEARLY_ALL, _MOST, _ABOUT_HALF, _A_LARGE_PART = 0.9, 0.75, 0.45, 1 / 3
_LEAST_FACTOR = 1.8
"""Pounds and kilograms are further apart than this. A later year or timestamp is far nearer."""
_FAR, _VERY_FAR, _SHRUNK = 2.0, 10.0, 50.0
_SPREAD_VALUES = 10
_FEW_ROUND = 0.6
_FAR_FOR_ARRAYS = 5.0
_DEVIATIONS = 10.0
_TOO_DARK = 8.0
_MOST_SHOWN = 10
_WAY_ON = "If this is meant, add --allow-unusual, or in Python allow_unusual=True."


@dataclass(frozen=True)
class NewRows:
    """Rows to be predicted: as their source holds them, as they were read, and as the model takes them."""

    schema: Schema
    table: Table
    features: Features
    take: Take
    exposures: NDArray[Any] | None = None
    """Each row's exposure, if both the model and the source have one."""


def require_fit(rows: NewRows, own: Mapping[str, Usual]) -> None:
    """`own` is what is usual in the columns of the model's owner, where the schema does not cover that."""
    check = _CHECKS.get(rows.schema.form)
    if check and len(rows.table) >= MANY and (causes := list(check(rows, own))):
        shown = [f"{rows.table.origin}: {cause}" for cause in causes[:_MOST_SHOWN]]
        more = f" {len(causes) - _MOST_SHOWN:,} more columns do not fit." if causes[_MOST_SHOWN:] else ""
        raise InputError(*shown[:-1], f"{shown[-1]}{more} {_WAY_ON}")


def _in_table(rows: NewRows, own: Mapping[str, Usual]) -> Iterator[str]:
    columns, table = rows.features, rows.table
    assert isinstance(columns, Columns)
    for feature in rows.schema.features:
        if feature.width and (cause := _in_column(columns, feature, own.get(feature.name))):
            yield f"column {quoted(table.own_titles.get(feature.name, table.titles[feature.name]))} {cause}"
    exposure = rows.schema.exposure
    if exposure and rows.exposures is not None and (cause := _other_scale(rows.exposures, exposure, None)):
        yield f"column {quoted(table.own_titles.get(exposure.name, table.titles[exposure.name]))} {cause}"


def _in_column(columns: Columns, feature: Feature, own: Usual | None) -> str | None:
    usual, column = Usual.at_any([feature.usual, own]), columns.columns.get(feature.name)
    values = column.read_as(feature) if column and feature.kind in ("number", "date") else None
    if values is not None:
        is_empty = np.isnan(values)
    else:
        column = column and column.without(feature.missing)
        is_empty = column.cells.missing if column else is_blank(columns.texts[feature.name])
        if column and feature.spellings:  # A word such as None can be a value of its own.
            codes, texts = column.spellings()
            is_empty = is_empty & ~np.isin(texts, feature.spellings)[codes]
    empty, filled = int(is_empty.sum()), int((~is_empty).sum())
    # A schema that does not say how often a cell was empty may still say that none was.
    is_known = feature.usual or own or (column and not feature.flag_missing)
    if is_known and not usual.is_often_empty and empty >= max(MANY, _NEARLY_ALL * len(is_empty)):
        return (
            f"is empty in {_share(empty, len(is_empty))} rows, though every member mostly filled it. "
            "Fill it in."
        )
    if values is not None and feature.kind == "number":
        return _other_scale(values[np.isfinite(values)], feature, own)
    if column and feature.categories and not usual.is_often_rare:
        return _unknown_values(column, feature, filled)
    return None


def _unknown_values(column: Column, feature: Feature, filled: int) -> str | None:
    """A model that hashes the rare codes may have learnt the few that a subgroup has."""
    unknown = np.flatnonzero(is_unknown(column, feature.categories))
    if len(unknown) < max(MANY, _NEARLY_ALL * filled):
        return None
    cells = column.tables[0].frame[feature.name].iloc[unknown]
    if feature.buckets and cells.nunique() < MANY:
        return None
    return (
        f"has a value that the model does not know, such as {quoted(cells.iloc[0])}, in "
        f"{_share(len(unknown), filled)} filled rows. Write the values as the members did: "
        f"{listed(map(quoted, feature.categories), 6)}."
    )


def _other_scale(values: NDArray[Any], feature: Feature, own: Usual | None) -> str | None:
    if len(values) < MANY:
        return None
    mean, reach = abs(feature.mean), _DEVIATIONS * feature.scale
    sizes = np.abs(values[values != 0])
    if feature.usual and feature.usual.magnitudes:
        bounds, count = feature.usual, len(sizes)
    else:  # The moments alone bound a column widely, and say nothing of the few cells beside many zeros.
        widest = max(mean - reach / 2, 0.0), max(mean + reach, 1.0)
        bounds, count = Usual.model_construct(magnitudes=widest), len(values)
    ends = [end for usual in (bounds, own) if usual for end in usual.magnitudes or ()]
    odd = sizes[_misfitting(sizes, count, min(ends), max(ends))]
    if len(odd):
        found = np.median(values[np.isin(np.abs(values), odd)])
    elif _is_converted(values, feature, Usual.at_any([feature.usual, own]).step):
        return (
            f"has a mean of {values.mean():.4g}, and the model was trained on rounder values with a mean of "
            f"{feature.mean:.4g}. Convert it to the members' unit."
        )
    else:  # Zeros in place of values, or the other sign.
        is_short = values * np.sign(feature.mean) < min(mean - reach, mean / _LEAST_FACTOR)
        is_short &= mean > reach / 4
        if np.count_nonzero(is_short) < max(MANY, _MOST * len(values)):
            return None
        odd = values[is_short]
        found = np.median(odd)
    return (
        f"lies around {found:.4g} in {_share(len(odd), len(values))} filled rows, and the model was trained "
        f"on values around {feature.mean:.4g} ± {feature.scale:.3g}. Convert it to the members' unit."
    )


def _is_converted(values: NDArray[Any], feature: Feature, step: int | None) -> bool:
    """Whether the mean has moved and the values are no longer round, as when feet become metres."""
    if (
        not step
        or feature.mean < feature.scale / _DEVIATIONS
        or (share := rounded_share(values, step)) is None
    ):
        return False
    return share < _FEW_ROUND and not 1 / _LEAST_FACTOR < values.mean() / feature.mean < _LEAST_FACTOR


def _misfitting(sizes: NDArray[Any], count: int, low: float, high: float) -> NDArray[Any]:
    """A mask of the sizes that show another unit than that of the bounds, as a part of `count` cells."""
    none = np.zeros(len(sizes), bool)
    if len(sizes) < MANY:
        return none
    width, centre = math.log(high / low) if low else 0.0, math.sqrt(low * high)
    first, median, last = np.quantile(sizes, [0.05, 0.5, 0.95])
    margin = math.exp(width / 4)  # The tails of a column that spans many powers of ten reach further.
    signs = []
    if median >= _LEAST_FACTOR * centre or _LEAST_FACTOR * median <= centre:
        far = max(margin, _FAR)
        signs += [(sizes > high * far, _MOST), (sizes < low / far, _MOST)]
        if math.log(last / first) > width / 3 and len(np.unique(sizes)) >= _SPREAD_VALUES:
            # Where values reach down to zero, those in a larger unit still overlap the smallest of them.
            signs += [(sizes > high, _MOST), (sizes < low, _ABOUT_HALF if _SHRUNK * last < high else _MOST)]
    very_far = max(margin, _VERY_FAR)
    signs += [(sizes > high * very_far, _A_LARGE_PART), (sizes < low / very_far, _A_LARGE_PART)]
    return next((odd for odd, share in signs if np.count_nonzero(odd) >= max(MANY, share * count)), none)


def _in_images(rows: NewRows, own: Mapping[str, Usual]) -> Iterator[str]:
    """A dark picture has some bright pixel, which one on too small a scale lacks."""
    schema = rows.schema
    if not schema.channel_means:
        return
    means, scales = (np.array(each) for each in (schema.channel_means, schema.channel_scales))
    batches = (rows.take(np.array([row]))[0].reshape(len(means), -1) for row in sampled(len(rows.table)))
    levels, peaks = np.array(
        [(batch.mean(), (batch.max(axis=1) * scales + means).max()) for batch in batches]
    ).T
    for word, is_odd in {
        "darker": peaks < (means + 2 * scales).max() / _TOO_DARK,
        "brighter": levels > max(_DEVIATIONS, ((_LEAST_FACTOR - 1) * means / scales).max()),
    }.items():
        if np.count_nonzero(is_odd) >= max(MANY, _MOST * len(is_odd)):
            yield (
                f"most of its images are far {word} than those that the model was trained on. Save them "
                "with the members' bit depth and range of pixel values."
            )


def _in_tensors(rows: NewRows, own: Mapping[str, Usual]) -> Iterator[str]:
    if not (rows.schema.usual and (bounds := rows.schema.usual.magnitudes)):
        return
    sizes = np.concatenate([row_magnitudes(rows.take(np.array([row]))) for row in sampled(len(rows.table))])
    low, high = bounds
    for is_odd in (sizes > high * _FAR_FOR_ARRAYS, (sizes > 0) & (sizes < low / _FAR_FOR_ARRAYS)):
        if np.count_nonzero(is_odd) >= max(MANY, _MOST * len(sizes)):
            yield (
                f"most of its inputs have a root mean square of about {np.median(sizes[is_odd]):.3g}, and "
                f"the model was trained on {low:g} to {high:g}. Scale them as the members did."
            )


def _share(part: int, whole: int) -> str:
    return f"all {whole:,}" if part == whole else f"{part:,} of {whole:,}"


_CHECKS: Mapping[str, Callable[[NewRows, Mapping[str, Usual]], Iterator[str]]] = {
    "table": _in_table,
    "images": _in_images,
    "tensors": _in_tensors,
}
"""The check of each form of input. Any text fits a language model."""
