"""The page of an evaluation: its tables and charts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from alphatune.evaluation import conclusions, drift, importance
from alphatune.evaluation.comparison import Verdict
from alphatune.evaluation.conclusions import RIVALS, change, quantity
from alphatune.evaluation.findings import Findings, OutcomeFindings
from alphatune.evaluation.subgroups import Subgroup
from alphatune.records.state import BASELINE
from alphatune.report.figures.lines import Axis, Chart, Series, spanning, vertical
from alphatune.report.models import FINAL, OWN
from alphatune.report.notation import UNDEFINED, is_percentage, metric_name, number, percent, score
from alphatune.report.pages import render
from alphatune.report.tables import Cell, Row, Table
from alphatune.report.verdicts import FEW_POSITIVES, verdict_cell
from alphatune.tasks import headline
from alphatune.wording import counted, listing, quoted

_STYLES = {FINAL: 0, OWN: 2, BASELINE: 1}
_MOST_LISTED = 20
_READ_AS = {
    "probability": "as probabilities",
    "percentage": "as percentages",
    "ratio": "as a score, whose logarithm a logistic regression turns into probabilities",
    "score": "as a score, which a logistic regression turns into probabilities",
    "decision": "as decisions, which have no loss and no ranking",
    "value": "as predictions in the label's own unit",
    "rank": "as a ranking of the rows by risk, which has no loss",
}


@dataclass(frozen=True)
class Part:
    """A table under a heading, perhaps with a sentence and a chart."""

    title: str
    table: Table
    sentence: str = ""
    chart: Chart | None = None


def draw(found: Findings) -> str:
    subject, metric = found.subject, headline(found.subject.state.agreed.data_schema)
    models = [name for name in (FINAL, OWN, BASELINE) if any(each.model == name for each in found.scores)]
    return render(
        "evaluation.html",
        subject.state.terms,
        subject=subject,
        metric=metric,
        verdict=conclusions.verdict(found),
        rows_scored=conclusions.rows_scored(found),
        comparisons=conclusions.comparisons(found),
        concerns=conclusions.concerns(found),
        scores=_scores(found, models),
        baseline_note=_baseline_note(found),
        calibration=[_calibration(each, index) for index, each in enumerate(found.outcomes)],
        trade_offs=[_trade_offs(each, index) for index, each in enumerate(found.outcomes) if each.trade_offs],
        outcomes_left_out=found.outcomes_left_out,
        importance=list(_importance(found)),
        columns=len(found.importance),
        subgroups=_parts(found, found.subgroups, models, metric, "subgroups"),
        periods=_parts(found, found.periods, models, metric, "periods"),
        drift=_drift(found) if found.drift else None,
        SHUFFLES=importance.SHUFFLES,
        MODERATE=drift.MODERATE,
        LARGE=drift.LARGE,
    )


def _verdict_cell(found: Findings, verdict: Verdict | None, note: str = "") -> Cell:
    """Rows that were trained on support no verdict."""
    if verdict is None or found.subject.selection.is_flattering:
        return Cell("no verdict" if verdict else UNDEFINED, note)
    return Cell(verdict) if verdict == "too few rows" else replace(verdict_cell(verdict), note=note)


def _scores(found: Findings, models: Sequence[str]) -> Table:
    def value(model: str, metric: str) -> Cell:
        if not (own := found.score(model, metric)):
            return Cell(UNDEFINED)
        reach = f"{score(own.low, metric)} to {score(own.high, metric)}"
        return Cell(score(own.value, metric), reach * (found.subject.has_enough_rows and own.low < own.high))

    def against(rival: str, metric: str) -> Cell:
        if not (gap := found.gap(rival, metric)):
            return Cell(UNDEFINED)
        return _verdict_cell(
            found,
            gap.verdict,
            f"{change(gap.low, metric).removesuffix(' points')} to {change(gap.high, metric)}",
        )

    rows: list[Row] = [
        [metric_name(metric), *(value(m, metric) for m in models), *(against(m, metric) for m in models[1:])]
        for metric in dict.fromkeys(each.metric for each in found.scores)
    ]
    return Table("scores", ["metric", *models, *(f"against {rival}" for rival in models[1:])], rows)


def _baseline_note(found: Findings) -> str:
    subject = found.subject
    if not (baseline := subject.baseline):
        return ""
    forms = listing([*dict.fromkeys(_READ_AS[each.form] for each in baseline.conversions)])
    is_reversed = any(each.factor < 0 for each in baseline.conversions)
    is_fitted = baseline.thresholds or any(each.is_fitted for each in baseline.conversions)
    rows = (
        "these very rows, which favours it a little"
        if subject.is_baseline_fitted_here
        else "the training rows"
    )
    return (
        f"The baseline is {RIVALS[BASELINE]}. It is read from "
        f"{listing([*map(quoted, subject.baseline_columns)], 4)} {forms}."
        + " A lower number is taken to mean that the outcome is likelier." * is_reversed
        + f" Its scale and any threshold were settled on {rows}." * bool(is_fitted)
        + " If that model was itself trained on these rows, its scores flatter it."
    )


def _predicted(value: float | None, is_chance: bool, is_off: bool) -> Cell:
    return Cell(quantity(value, is_chance), "a miss" * is_off, "worse" * is_off)


def _calibration(outcome: OutcomeFindings, index: int) -> Part:
    (whole, *bands), is_chance = outcome.bands, outcome.is_chance
    rows: list[Row] = [
        [
            f"band {band.band}" if band.band else "all rows",
            _predicted(band.predicted, is_chance, band.is_off),
            quantity(band.observed, is_chance),
            f"{quantity(band.low, is_chance)} to {quantity(band.high, is_chance)}",
        ]
        for band in (*bands, whole)
    ]
    series = [
        Series("predicted", 0, {band.band: band.predicted for band in bands}),
        Series(
            "observed", 2, {b.band: b.observed for b in bands}, {b.band: (b.low, b.high) for b in bands}, True
        ),
    ]
    across, y = (
        Axis({band.band: str(band.band) for band in bands}),
        vertical(series, shares=outcome.is_chance, from_zero=outcome.is_chance),
    )
    chart = Chart(
        "Predicted and observed", "band, from the lowest predictions to the highest", across, y, series
    )
    table = Table(
        f"calibration-{index}",
        ["", "predicted", "observed", "its interval"],
        rows,
        ("its interval",),
        is_compact=True,
    )
    return Part(outcome.title, table, conclusions.calibration(outcome), chart if bands else None)


def _trade_offs(outcome: OutcomeFindings, index: int) -> Part:
    points, is_chance = outcome.trade_offs, outcome.is_chance

    def shares(field: str) -> list[str]:
        values = [getattr(point, field) for point in points]
        return [] if None in values else [*map(percent, values)]

    columns = {
        "rows flagged": shares("flagged"),
        "right when flagged" if is_chance else "mean of those": [
            UNDEFINED if math.isnan(point.mean) else quantity(point.mean, is_chance) for point in points
        ],
        "false alarms": shares("false_alarms"),
        "found": shares("found"),
        "found by own model": shares("found_by_own_model"),
        "found by baseline": shares("found_by_baseline"),
    }
    columns = {title: cells for title, cells in columns.items() if cells}
    names = [
        f"{point.threshold:.3g} (in use)" if point.is_in_use else f"{point.threshold:.10g}"
        for point in points
    ]
    table = Table(
        f"thresholds-{index}", ["threshold", *columns], [*zip(names, *columns.values(), strict=True)]
    )
    series = [Series(name, _STYLES[name], dict(enumerate(found))) for name, found in outcome.found.items()]
    across = Axis({share: f"{share}%" for share in range(0, 101, 20)})
    title = "Share of the cases found" if is_chance else "Share of the total found"
    chart = Chart(title, "share of the rows flagged", across, spanning([0, 1], shares=True), series)
    used = next((point for point in points if point.is_in_use and point.found is not None), None)
    sentence = ""
    if is_chance and outcome.cases < FEW_POSITIVES:
        few = f"With {counted(outcome.cases, 'case')}, these rows cannot show how many the model would find."
        return Part(outcome.title, table, few)
    if used and used.found is not None:
        right = f", and {percent(used.mean)} of its flags are right" if used.flagged else ""
        sentence = (
            f"At its threshold of {used.threshold:.3g} the final model flags {percent(used.flagged)} of the "
            f"rows. It finds {percent(used.found)} of the {outcome.cases:,} cases{right}."
        )
    return Part(outcome.title, table, sentence, chart if series else None)


def _importance(found: Findings) -> Iterator[tuple[str, str, str, float]]:
    """Each column with its rise in loss, the range of that, and the length of its bar from 0 to 1."""
    loss = found.score(FINAL, "loss")

    def rise(value: float) -> str:
        return f"{value / loss.value:+z.1%}".replace("-", "−") if loss and loss.value > 0 else number(value)

    for each in found.importance[:_MOST_LISTED]:
        length = max(each.rise, 0) / max(found.importance[0].rise, 1e-12)
        yield (
            each.column + " (private)" * each.is_private,
            rise(each.rise),
            f"{rise(each.least)} to {rise(each.most)}",
            length,
        )


def _parts(
    found: Findings, parts: Sequence[Subgroup], models: Sequence[str], metric: str, id: str
) -> list[Part]:
    is_chance = any(each.is_chance for each in found.outcomes)
    has_means = any(part.observed is not None for part in parts)
    rivals = [rival for rival in models[1:] if found.score(rival, "loss")]

    def row(part: Subgroup) -> Row:
        interval = "" if part.low is None else f"{score(part.low, metric)} to {score(part.high, metric)}"
        scores = {OWN: part.own_model, BASELINE: part.baseline}
        verdicts = {OWN: part.against_own_model, BASELINE: part.against_baseline}
        return [
            part.value,
            f"{part.rows:,}",
            *[Cell(quantity(part.observed, is_chance)), _predicted(part.predicted, is_chance, part.is_off)]
            * has_means,
            Cell(score(part.final_model, metric), interval),
            *(score(scores[rival], metric) for rival in models[1:]),
            *(_verdict_cell(found, verdicts[rival]) for rival in rivals),
        ]

    header = [
        "rows",
        *["observed", "predicted"] * has_means,
        *models,
        *(f"against {rival}" for rival in rivals),
    ]
    by_column = [(column, list(group)) for column, group in groupby(parts, lambda part: part.column)]
    return [
        Part(
            column,
            Table(f"{id}-{index}", [column, *header], [*map(row, group)]),
            "",
            _course(group, metric) if id == "periods" else None,
        )
        for index, (column, group) in enumerate(by_column)
    ]


def _course(periods: Sequence[Subgroup], metric: str) -> Chart | None:
    """Each model's score from one period to the next."""
    fields = {FINAL: "final_model", OWN: "own_model", BASELINE: "baseline"}
    whiskers = {i: (p.low, p.high) for i, p in enumerate(periods) if p.low is not None and p.high is not None}
    series = [
        Series(name, _STYLES[name], points, whiskers if name == FINAL else {}, marked=True)
        for name, field in fields.items()
        if (points := {i: value for i, p in enumerate(periods) if (value := getattr(p, field)) is not None})
    ]
    if len(periods) < 2 or not series:
        return None
    last = len(periods) - 1
    across = Axis({index: periods[index].value.split(" to ")[0] for index in sorted({0, last // 2, last})})
    y = vertical(series, shares=is_percentage(metric), from_zero=False)
    return Chart(f"The {metric_name(metric)} in each period", "period", across, y, series)


def _drift(found: Findings) -> Table:
    def figure(each: drift.Drift, value: float | None) -> str:
        return quantity(value, each.what != "mean")

    listed = found.drift[:_MOST_LISTED]
    note = f"These are {len(listed)} of {len(found.drift):,}." if len(listed) < len(found.drift) else ""
    if not found.subject.has_record:
        rows: list[Row] = [[each.column, number(each.before), number(each.now)] for each in listed]
        return Table("drift", ["column", "mean at all members", "mean here"], rows, note=note)
    rows = [
        [
            each.column,
            Cell(str(each.size), style="worse" * (each.size == "large")),
            f"{each.stability_index:.2f}",
            each.what,
            figure(each, each.before),
            figure(each, each.now),
        ]
        for each in listed
    ]
    return Table(
        "drift", ["column", "drift", "index", "figure", "before", "here"], rows, ("figure",), note=note
    )
