"""What the commands print on standard output."""

from collections.abc import Sequence

from alphatune.coordinator.plan import Plan
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary
from alphatune.report import notices, outcome, planning
from alphatune.report.notation import (
    MODELS,
    amount,
    direction,
    headline,
    leading_metrics,
    metric_name,
    net,
    percent,
    score,
)
from alphatune.report.screen import Screen
from alphatune.report.shares import chief_helpers, division
from alphatune.report.sweep_point import SweepPoint
from alphatune.terms import Terms
from alphatune.wording import listing


def show_plan(plan: Plan) -> None:
    screen, overview = Screen(), plan.overview
    # The counts and the targets are wide, and turned on their side they leave room for the inputs.
    wide = [row.cells for row in (overview.rows, *overview.targets)]
    by_member = list(zip(overview.header, *wide, strict=True))
    for first, *rest in (by_member, [overview.header, *(row.cells for row in overview.inputs)]):
        screen.table(first, rest, numbers=(), split=True)
        screen.say()
    screen.labelled(planning.steps(plan))
    screen.labelled([("Warning", warning) for warning in planning.warnings(plan)], "bold yellow")


def show_preview(state: LedgerState) -> None:
    screen, terms = Screen(), state.terms
    metric, rows = headline(terms), []
    for name in terms.members:
        scores = state.previews[name].scores if name in state.previews else {}
        shown = [score(scores.get(model, {}).get(metric.name), metric.name) for model in ("solo", "fedavg")]
        rows.append([name, *shown, listing(chief_helpers(state, name)) or "nobody measurably"])
    screen.table(["member", "solo", "FedAvg", "helped most by"], rows, numbers=(1, 2))
    screen.say(f"Scores are validation {metric_name(metric.name)}; {direction(metric)}.", "dim")
    _show_notices(screen, notices.for_operator(terms, division(state).appraisal_flags))


def show_result(state: LedgerState, summary: Summary) -> None:
    screen, metric = Screen(), headline(state.terms)

    def row(name: str) -> list[str]:
        scores = summary.scores.get(name, {})
        shown = [score(scores.get(model, {}).get(metric.name), metric.name) for model in MODELS]
        bid, influence = amount(summary.bids[name]), percent(summary.influence[name])
        return [name, bid, influence, *shown, net(summary.payments[name])]

    header = ["member", "bid", "influence", *MODELS.values(), "payment"]
    screen.table(header, [*map(row, summary.members)], parts=[(1, 2, 6), (3, 4, 5)])
    scored = f"Scores are test {metric_name(metric.name)}; {direction(metric)}."
    screen.say(f"Amounts are in {summary.currency}. {scored}", "dim")
    screen.say()
    screen.say(" ".join([*outcome.money_moved(summary), *outcome.models_gained(state, summary)]))
    _show_notices(screen, notices.for_operator(state.terms, summary.flags))


def show_sweep(terms: Terms, member: str, points: Sequence[SweepPoint]) -> None:
    screen, metrics = Screen(), [metric.name for metric in leading_metrics(terms)]

    def scores(point: SweepPoint, model: str) -> list[str]:
        return [score(point.scores[model].get(metric), metric) for metric in metrics]

    rows = [[amount(p.bid), percent(p.influence), *scores(p, "delivered"), net(p.payment)] for p in points]
    rows += [[MODELS[model], "", *scores(points[0], model), ""] for model in ("solo", "fedavg")]
    screen.table(["bid", "influence", *map(metric_name, metrics), "payment"], rows)
    screen.say(f"Amounts are in {terms.rules.currency}. Scores are on the test rows of {member}.", "dim")


def _show_notices(screen: Screen, raised: Sequence[notices.Notice]) -> None:
    """An alarm comes last, where the eye rests when the command ends."""
    if notes := [("-", notice.text) for notice in raised if not notice.is_alarm]:
        screen.say()
        screen.labelled(notes, indent=2)
    for alarm in (notice for notice in raised if notice.is_alarm):
        screen.say()
        screen.say(f"!! {alarm.title.upper()} ({alarm.kind})", "bold red")
        screen.say(alarm.text, "bold")
