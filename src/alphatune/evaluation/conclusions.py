"""What the findings support, in sentences. Nothing is called better or worse unless its interval says so."""

from collections.abc import Iterator
from typing import NamedTuple

from alphatune.evaluation.comparison import FEWEST_CASES, FEWEST_ROWS, Gap, Verdict
from alphatune.evaluation.findings import Findings, OutcomeFindings
from alphatune.evaluation.subgroups import Subgroup
from alphatune.records.flags import tuning_metric
from alphatune.records.state import BASELINE
from alphatune.report.baseline import WRONG_UNIT
from alphatune.report.models import FINAL, OWN
from alphatune.report.notation import is_percentage, metric_name, number, percent, score, signed
from alphatune.tasks import headline
from alphatune.wording import counted, listing, quoted

RIVALS = {OWN: "the member's own model", BASELINE: "the model in use today"}
_RELATIONS = {"better": "better than", "no different": "not measurably different from", "worse": "worse than"}
_TRADED = ("recall", "precision")
"""Another threshold trades one of these for the other, so losing on one is no fault."""
_NAMED = 4
_MUCH_IN_DOUBT = 0.1
_DOMINANT = 0.8


class Compared(NamedTuple):
    rival: str
    verdict: Verdict
    sentence: str


def deciding_gap(found: Findings, rival: str) -> Gap | None:
    """The gap in the metric that the market tuned, or in the nearest that the rival has."""
    state = found.subject.state
    metrics = (tuning_metric(state.terms).name, "loss", "f1", headline(state.agreed.data_schema))
    return next(filter(None, (found.gap(rival, metric) for metric in metrics)), None)


def verdict(found: Findings) -> str:
    subject, rows = found.subject, counted(len(found.subject.selection.rows), "row")
    if subject.selection.is_flattering:
        return "No verdict: the models were trained on these very rows"
    gaps = [gap for rival in RIVALS if (gap := deciding_gap(found, rival))]
    if not gaps:
        return "No verdict: there is no other model to compare the final model with"
    if len(subject.selection.rows) < FEWEST_ROWS:
        return f"No verdict: {rows} cannot show which model is better"
    if not subject.has_enough_rows:
        return f"No verdict: of these {rows}, too few have the rarer outcome"
    relations = {
        gap.rival: "the same as" if gap.rival == OWN and subject.is_own_model else _RELATIONS[gap.verdict]
        for gap in gaps
    }
    if len(relations) > 1 and relations[OWN] == relations[BASELINE]:
        first, second = ("either", "or") if gaps[0].verdict == "no different" else ("both", "and")
        return f"The final model is {relations[OWN]} {first} {RIVALS[OWN]} {second} {RIVALS[BASELINE]}"
    return "The final model is " + ", and ".join(
        f"{word} {RIVALS[rival]}" for rival, word in relations.items()
    )


def comparisons(found: Findings) -> list[Compared]:
    """The figures behind the verdict, for each rival. Rows that were trained on give none."""
    if found.subject.selection.is_flattering:
        return []
    leading = headline(found.subject.state.agreed.data_schema)

    def pair(rival: str, metric: str) -> str:
        ours, theirs, gap = found.score(FINAL, metric), found.score(rival, metric), found.gap(rival, metric)
        if not (ours and theirs and gap):
            return ""
        reach = (
            f", a difference of {change(gap.value, metric)} (interval {change(gap.low, metric)} to "
            f"{change(gap.high, metric)})"
        )
        return (
            f" Its {metric_name(metric)} is {score(ours.value, metric)} against "
            f"{score(theirs.value, metric)}{reach * found.subject.has_enough_rows}."
        )

    def sentence(gap: Gap) -> str:
        if gap.rival == OWN and found.subject.is_own_model:
            return (
                "The final model is the member's own, since no shared model beat that on its validation rows."
            )
        figures = "".join(pair(gap.rival, metric) for metric in dict.fromkeys([gap.metric, leading]))
        return f"Against {RIVALS[gap.rival]}:" + figures.replace(" Its", " its", 1)

    gaps = filter(None, (deciding_gap(found, rival) for rival in RIVALS))
    return [Compared(gap.rival, gap.verdict, sentence(gap)) for gap in gaps]


def change(value: float, metric: str) -> str:
    return f"{signed(100 * value, 1)} points" if is_percentage(metric) else signed(value)


def quantity(value: float | None, is_chance: bool) -> str:
    return percent(value) if is_chance and value is not None else number(value)


def rows_scored(found: Findings) -> str:
    """Which rows the figures are on, and whether the models have seen them."""
    subject, chosen = found.subject, found.subject.selection
    rows = counted(len(chosen.rows), "row")
    if chosen.is_flattering:
        return (
            f"The models were trained or chosen on {chosen.learnt:,} of these {rows}, so every figure below "
            "flatters them. Evaluate them on rows that they have not seen, or give no file to use the "
            "member's test rows."
        )
    if chosen.tested == len(chosen.rows):
        which = f"The figures are on {rows} that the market held out for testing."
    elif chosen.in_doubt and not subject.has_record:
        which = f"The figures are on {rows}, which the models may have been trained on."
    elif chosen.in_doubt:
        which = f"The figures are on {rows}."
    else:
        which = f"The figures are on {rows}, none of which is identical to one that the member trained on."
    learnt = (
        f" The file also has {counted(chosen.learnt, 'row')} that the models were trained or chosen on, and "
        "these are left out."
    )
    return which + learnt * bool(chosen.learnt)


def concerns(found: Findings) -> list[str]:
    """What a reader should know before relying on the verdict, with the gravest first."""
    if found.subject.selection.is_flattering:
        return [rows_scored(found)]
    return [*_about_the_comparison(found), *_about_the_model(found), *_about_the_rows(found)]


def calibration(outcome: OutcomeFindings) -> str:
    whole, *bands = outcome.bands
    said, truly, low, high = (
        quantity(each, outcome.is_chance) for each in (whole.predicted, whole.observed, whole.low, whole.high)
    )
    overall = f"It predicts {said} on average, and {truly} was observed (interval {low} to {high})."
    off = [str(band.band) for band in bands if band.is_off]
    if whole.is_off:
        return f"{overall} So it predicts too {'much' if whole.predicted > whole.observed else 'little'}."
    if off:
        return (
            f"{overall} In band{'s' * (len(off) > 1)} {listing(off)} it misses by more than chance explains."
        )
    return f"{overall} No band shows a miss beyond chance." if bands else overall


def _where(part: Subgroup) -> str:
    return f"where {part.column} is {part.value}"


def _about_the_comparison(found: Findings) -> Iterator[str]:
    subject, state = found.subject, found.subject.state
    stand_in = "so what is called its final model here is the free sample."
    if subject.member not in state.cleared.took_part:
        yield f"The member has no licence, {stand_in}"
    elif state.terms.personal.enabled and subject.member in state.absent.keys() - state.assessments.keys():
        yield f"The member was absent and its node has not fetched the model, {stand_in}"
    if not subject.has_enough_rows:
        yield (
            f"Comparing scores needs at least {FEWEST_ROWS} rows, and {FEWEST_CASES} with and "
            "without a class or event."
        )
    if subject.baseline and not deciding_gap(found, BASELINE):
        yield f"The baseline has no defined score on these rows, so {RIVALS[BASELINE]} is not compared."
    elif (fit := found.score(BASELINE, "r2")) and fit.high < 0:
        yield WRONG_UNIT


def _about_the_model(found: Findings) -> Iterator[str]:
    for rival in RIVALS:
        lost = (gap.metric for gap in found.gaps if (gap.rival, gap.verdict) == (rival, "worse"))
        worse = [metric_name(metric) for metric in lost if metric.removeprefix("positive_") not in _TRADED]
        if worse and (gap := deciding_gap(found, rival)) and gap.verdict != "worse":
            yield f"By {listing(worse)}, the final model is worse than {RIVALS[rival]}."
    parts = [*found.subgroups, *found.periods]
    for rival, field in ((BASELINE, "against_baseline"), (OWN, "against_own_model")):
        if worse := [_where(part) for part in parts if getattr(part, field) == "worse"]:
            yield f"The final model is worse than {RIVALS[rival]} {listing(worse, _NAMED)}."
    for outcome in (each for each in found.outcomes if any(band.is_off for band in each.bands)):
        yield f"The final model is not well calibrated for {outcome.title}. {calibration(outcome)}"
    for word, sign in (("much", 1), ("little", -1)):
        if off := [
            _where(p) for p in parts if p.is_off and sign * ((p.predicted or 0) - (p.observed or 0)) > 0
        ]:
            yield f"The final model predicts too {word} {listing(off, _NAMED)}."
    of_outcomes = {f"{word} {each.title}" for each in found.outcomes for word in ("predicted", "observed")}
    large = (each.column for each in found.drift if each.size == "large")
    if moved := [f"the {title}" if title in of_outcomes else quoted(title) for title in large]:
        yield f"These rows differ greatly from the training rows in {listing(moved, _NAMED)}."
    rises = [max(each.rise, 0.0) for each in found.importance]
    if len(rises) > 2 and (top := found.importance[0]).is_private and rises[0] > _DOMINANT * sum(rises):
        yield (
            f"The final model rests mostly on {quoted(top.column)}. Check that it is known before the "
            "outcome is."
        )


def _about_the_rows(found: Findings) -> Iterator[str]:
    subject, chosen = found.subject, found.subject.selection
    if chosen.in_doubt and not subject.has_record:
        yield (
            "This run kept no record of the member's rows, so it is not known whether the models were "
            "trained on some of these. If they were, the figures flatter them."
        )
    elif chosen.in_doubt > _MUCH_IN_DOUBT * len(chosen.rows):
        yield (
            f"Rows equal to {chosen.in_doubt:,} of these were trained on, but their values are so common "
            "that they may be other records. If they are the same records, the figures flatter the models."
        )
    if chosen.is_before_latest:
        yield (
            "The deployed model has since learnt from these rows, which are the member's latest. So this "
            "is the final model as it was before that, and only later rows can test the deployed one."
        )
    elif subject.has_learnt_latest and OWN in subject.model_files:
        yield (
            "The final model has also learnt from the member's latest rows, and its own model has not, so "
            "not all of a lead is owed to sharing."
        )
    if subject.baseline_columns and not subject.baseline:
        yield (
            f"The file has no column {quoted(subject.baseline_columns[0])}, so the model in use today is "
            "not compared."
        )
    if subject.without_baseline:
        yield (
            f"The baseline is empty in {counted(subject.without_baseline, 'row')}, left out for all the "
            "models."
        )
    if subject.unlabelled:
        yield f"The file has {counted(subject.unlabelled, 'row')} without a label, left out of every figure."
    if subject.lacks_weights:
        yield (
            "The market weighed its rows, and this file has no such column, so here every row counts the "
            "same."
        )
