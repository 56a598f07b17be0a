"""A plan in words: what will be trained, and what it will cost."""

from collections.abc import Sequence

from alphatune.coordinator.plan import Plan
from alphatune.report import notices
from alphatune.report.notation import counted, listing, metric_name, runs, size
from alphatune.terms import schedule

PHASES = ("appraisal", "solo", "tuning")


def steps(plan: Plan, phases: Sequence[str]) -> list[tuple[str, str]]:
    """A label and a description for the market, each of `phases`, and their cost."""
    terms, rules = plan.terms, plan.terms.rules
    rows = sum(counts.train for counts in plan.agreed.rows.values())
    model = terms.task.model_for(plan.agreed.data_schema.form)
    described = {"appraisal": _appraisal(plan), "solo": "each member trains alone", "tuning": _tuning(plan)}
    total = runs(sum(plan.cost[phase] for phase in phases))
    parts = " + ".join(f"{phase} {plan.cost[phase]:,.1f}" for phase in phases)
    needs = f"about {size(plan.memory)} of memory for models and {size(plan.traffic)} of traffic"
    return [
        ("Market", f"{len(terms.members)} members, {rows:,} training rows, {counted(terms.rounds, 'round')}"),
        ("Model", f"{model}, {counted(plan.parameters, 'parameter')}"),
        ("Payment", f"{rules.payment} rule, reserve {rules.reserve} {rules.currency}"),
        *((phase.capitalize(), described[phase]) for phase in phases),
        *(_fedex(plan) if "tuning" in phases else []),
        ("Cost", f"{total} ({parts})"),
        ("Needs", needs if len(phases) == len(PHASES) else f"{needs}, for the whole market"),
    ]


def warnings(plan: Plan) -> list[str]:
    estimated = [notices.FIRST_ORDER] if plan.terms.appraisal.method == "first-order" else []
    return [*plan.agreed.warnings, *estimated]


def _appraisal(plan: Plan) -> str:
    keys, models = plan.terms.appraisal, plan.appraisal_models
    method = f"{keys.method}, on {metric_name(keys.metric)}"
    if keys.method == "first-order":
        return f"{method}: trains the reference and estimates the shadows"
    if keys.method == "shapley":
        every = schedule.shapley_is_exhaustive(plan.terms)
        which = (
            "every coalition" if every else f"the coalitions of {counted(keys.permutations, 'permutation')}"
        )
        return f"{method}: trains {counted(models, 'model')}, for {which}"
    return f"{method}: trains the reference and {counted(models - 1, 'shadow')}"


def _tuning(plan: Plan) -> str:
    keys = plan.terms.tuning
    method = f"{keys.method}, on {metric_name(keys.metric)}"
    if keys.method == "steer":
        return f"{method}: learns the weights on one model"
    cuts = [f"{kept} after round {t}" for t, kept in plan.survivors.items()]
    return f"{method}: {counted(plan.candidates, 'candidate')}" + (f", then {listing(cuts)}" if cuts else "")


def _fedex(plan: Plan) -> list[tuple[str, str]]:
    searched = plan.terms.training.searched
    keys = [f"{key} among {', '.join(f'{value:g}' for value in values)}" for key, values in searched.items()]
    return [("FedEx", f"chooses {'; '.join(keys)}")] if keys else []
