"""What the commands print on standard output."""

from collections.abc import Sequence

from alphatune.coordinator.plan import Plan
from alphatune.records import files
from alphatune.records.flags import tuning_metric
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary
from alphatune.report import forecast, notices, outcome, overview, planning, sweeps
from alphatune.report.display import Screen
from alphatune.report.models import FINAL, FREE, OWN
from alphatune.report.notation import direction, metric_name
from alphatune.report.sweeps import SweepPoint
from alphatune.report.tables import Table, for_terminal, not_listed
from alphatune.report.view import MarketView
from alphatune.terms import Metric, Terms


def show_plan(plan: Plan) -> None:
    screen, compared = Screen(), plan.overview
    # The counts and the targets are wide, and turned on their side they leave room for the inputs.
    header = compared.header[: 2 + len(for_terminal(compared.members))]
    wide = [row.cells for row in (compared.rows, *compared.targets)]
    by_member = list(zip(header, *wide, strict=False))
    for first, *rest in (by_member, [header, *(row.cells[: len(header)] for row in compared.inputs)]):
        screen.table(first, rest, numbers=(), split=True)
        screen.say()
    if header != compared.header:
        screen.say(f"{not_listed(len(compared.members))} All were checked.", "dim")
        screen.say()
    screen.labelled(planning.steps(plan))
    screen.labelled([("Warning", warning) for warning in planning.warnings(plan)], "bold yellow")


def show_preview(state: LedgerState) -> None:
    screen, view = Screen(), MarketView(state)
    members = state.terms.members
    listed, note = for_terminal(members), _scored("validation", view.headline)
    if len(listed) < len(members):
        note += f" {not_listed(len(members))}"
    _show_table(screen, overview.appraisal(view, listed), note)
    if forecasts := forecast.table(view, listed):
        screen.say()
        _show_table(screen, forecasts, forecasts.note)
    _show_notices(screen, notices.for_everyone(view.flags))


def show_result(state: LedgerState, summary: Summary) -> None:
    screen, view, terms = Screen(), MarketView(state, summary), state.terms
    if state.is_trial:
        screen.say(outcome.TRIAL, "bold yellow")
    # Where the model is for sale, the table leaves out what it must in order to fit 80 columns.
    offered = overview.offers(view) | ({} if terms.is_for_sale else overview.influence(view))
    models = [OWN, FREE, FINAL]
    if summary.price:
        offered = {title: offered[title] for title in offered if title != "bid"} | overview.licences(view)
        models.remove(OWN)
    scores = overview.scores(view.scores, models, view.headline)
    first = 1 + len(offered)
    parts = [(*range(1, first), first + len(scores)), tuple(range(first, first + len(scores)))]
    listed = sorted(for_terminal(sorted(terms.members, key=lambda name: -abs(summary.payments[name]))))
    payouts = overview.table("payouts", view, offered | scores | overview.payment(view), only=listed)
    note = f"Amounts are in {summary.currency}."
    if len(listed) < len(terms.members):
        note = (
            f"These are the {len(listed)} largest payments of {len(terms.members):,} members, and "
            f"{files.REPORT} has them all. {note}"
        )
    if view.scores:
        _show_table(screen, payouts, f"{note} {_scored('test', view.headline)}", parts)
        screen.say()
        verdicts = overview.judged_scores(view) | overview.verdicts(view)
        judged = overview.table("verdicts", view, verdicts, only=listed)
        free = " The free sample needs no offer."
        _show_table(screen, judged, _scored("test", tuning_metric(terms)) + free, [(1, 2, 3), (4, 5)])
    else:
        _show_table(screen, payouts, f"{note} The members' scores are private.")
    screen.say()
    trade = [*outcome.money_moved(view), *outcome.fees_owed(view), *outcome.what_bids_bought(view)]
    screen.say(" ".join([*trade, *outcome.who_was_absent(view), *outcome.how_members_fared(view)]))
    _show_notices(screen, notices.for_everyone(view.flags))


def show_sweep(terms: Terms, member: str, points: Sequence[SweepPoint]) -> None:
    screen = Screen()
    note = f"Amounts are in {terms.rules.currency}. Scores are on the test rows of {member}."
    _show_table(screen, sweeps.table(terms, points), note)
    screen.say()
    screen.say(f"{sweeps.conclusion(terms, points)} {outcome.TRIAL}")


def _scored(rows: str, metric: Metric) -> str:
    return f"Scores are {rows} {metric_name(metric.name)}; {direction(metric)}."


def _show_table(screen: Screen, table: Table, note: str, parts: Sequence[Sequence[int]] = ()) -> None:
    numbers = [i for i, title in enumerate(table.header) if i and title not in table.words]
    screen.table(table.header, table.plain_rows, numbers=numbers, parts=parts)
    screen.say(note, "dim")


def _show_notices(screen: Screen, raised: Sequence[notices.Notice]) -> None:
    """An alarm comes last, where the eye rests when the command ends."""
    if notes := [("-", notice.text) for notice in raised if not notice.is_alarm]:
        screen.say()
        screen.labelled(notes, indent=2)
    for alarm in (notice for notice in raised if notice.is_alarm):
        screen.say()
        screen.say(f"!! {alarm.title.upper()} ({alarm.kind})", "bold red")
        screen.say(alarm.text, "bold")
