"""A plan in words: what will be trained, and what it will cost."""

from collections.abc import Sequence

from alphatune.coordinator.plan import Plan
from alphatune.inputs import model_for
from alphatune.methods import appraisal_of, free_model_is_pilot
from alphatune.methods.workload import Workload
from alphatune.records import phases
from alphatune.records.state import Phase
from alphatune.records.transcripts import kept_pilot_rounds
from alphatune.report import notices
from alphatune.report.notation import metric_name, rate, runs, size
from alphatune.report.tables import for_terminal, not_listed
from alphatune.schema import limits
from alphatune.terms import AppraisalTerms, TuningTerms
from alphatune.wording import counted

_MUCH_DISK = 2e9
_GIVEN_AWAY = (
    "The model may be sold, but every member gets a FedAvg model of all the rounds before the bids. To "
    'keep it short, use appraisal.method = "in-run" with fewer appraisal.rounds than rounds.'
)


def steps(plan: Plan, ahead: Sequence[Phase] = phases.PHASES) -> list[tuple[str, str]]:
    """A label and a description for the market, each phase `ahead` that trains, and their cost."""
    terms, rules = plan.terms, plan.terms.rules
    rows = sum(counts.train for counts in plan.agreed.rows.values())
    model = model_for(terms.task, plan.agreed.data_schema.form)
    labels = [phase.label for phase in ahead if phase.label in plan.cost]
    described = {
        "appraisal": _method(terms.appraisal, plan.workloads.appraisal),
        "solo": "each member trains alone",
        "personal": "each member fine-tunes the shared models, and keeps its best",
        "tuning": _method(terms.tuning, plan.workloads.tuning),
    }
    price = f", a licence costs at least {rules.price}" if rules.price else ""
    fee = f", and the operator takes {rate(rules.fee)} of what sellers receive" if rules.fee else ""
    total = runs(sum(plan.cost[phase] for phase in labels))
    parts = " + ".join(f"{phase} {plan.cost[phase]:,.1f}" for phase in labels)
    needs = f"about {size(plan.memory)} of memory for models and {size(plan.traffic)} of traffic"
    if plan.boosting:
        needs += f", or up to {size(plan.traffic + plan.boosting.traffic)} with boosting"
    return [
        (
            "Market",
            f"{len(terms.members):,} members, {rows:,} training rows, {counted(terms.rounds, 'round')}",
        ),
        ("Model", f"{model}, {counted(plan.parameters, 'parameter')}"),
        *([("Start", notices.origin(terms.task.start))] if terms.task.start else []),
        ("Payment", f"{rules.payment} rule, reserve {rules.reserve} {rules.currency}{price}{fee}"),
        *((phase.capitalize(), described[phase]) for phase in labels),
        *(_fedex(plan) if phases.TUNE in ahead else []),
        *(_boosting(plan) if phases.BOOST in ahead else []),
        *_privacy(plan),
        *_audit(plan),
        ("Cost", f"{total} ({parts})"),
        ("Needs", needs if len(labels) == len(plan.cost) else f"{needs}, for the whole market"),
    ]


def warnings(plan: Plan) -> list[str]:
    terms = plan.terms
    given_away = _GIVEN_AWAY if terms.is_for_sale and not free_model_is_pilot(terms) else ""
    return [
        *plan.owner_warnings,
        *plan.agreed.warnings,
        *notices.warnings(terms),
        *filter(None, [appraisal_of(terms).caveat, given_away, _too_large(plan), _much_disk(plan)]),
    ]


def _too_large(plan: Plan) -> str:
    if plan.model_bytes <= (most := limits.MAX_DEPLOYED_MODEL_BYTES):
        return ""
    return (
        f"The model takes {size(plan.model_bytes)}, so this market can run only on one machine. To deploy "
        f"or rehearse it, freeze part of the model or use one of at most {size(most)}."
    )


def _much_disk(plan: Plan) -> str:
    if plan.disk < _MUCH_DISK or not kept_pilot_rounds(plan.terms):
        return ""
    return (
        f'The records for audits will take about {size(plan.disk)}. With audit.keep = "requests" they leave '
        "out the pilots' answers, but then nobody can check the benefit that the operator works out."
    )


def _method(keys: AppraisalTerms | TuningTerms, workload: Workload) -> str:
    return f"{keys.method}, on {metric_name(keys.metric)}: {workload.description}"


def _privacy(plan: Plan) -> list[tuple[str, str]]:
    """The budget, and each member's noise as a multiple of the most that one unit adds to a sum."""
    if not (keys := plan.terms.privacy):
        return []
    unit = "group" if plan.terms.task.group else "row"
    lines = [
        (
            "Privacy",
            f"epsilon {keys.epsilon:g} and delta {keys.delta:g} for each {unit}, over the whole market",
        )
    ]
    listed = for_terminal([*plan.noise])
    for name in listed:
        noise = plan.noise[name]
        own = f"epsilon {noise.budget.epsilon:g}, delta {noise.budget.delta:g}"
        uses = {"training": noise.training, "appraisal": noise.appraisal, "steering": noise.steering}
        multiples = ", ".join(f"{multiple:.3g} in {use}" for use, multiple in uses.items())
        lines.append(("Noise" if len(lines) == 1 else "", f"{name} ({own}): the clip times {multiples}"))
    if len(listed) < len(plan.noise):
        lines.append(("", not_listed(len(plan.noise))))
    return lines


def _audit(plan: Plan) -> list[tuple[str, str]]:
    kept = "every request and answer" if plan.terms.audit.keeps_answers else "every request"
    kept += " and the pilots' answers" * bool(kept_pilot_rounds(plan.terms))
    return [("Audit", f"keeps {kept}, in about {size(plan.disk)} of disk")] if plan.disk else []


def _boosting(plan: Plan) -> list[tuple[str, str]]:
    if not (cost := plan.boosting):
        return []
    return [
        (
            "Boosting",
            f"up to {cost.trees:,} trees from masked sums, in up to {cost.exchanges:,} more exchanges",
        )
    ]


def _fedex(plan: Plan) -> list[tuple[str, str]]:
    searched = plan.terms.training.searched
    keys = [f"{key} among {', '.join(f'{value:g}' for value in values)}" for key, values in searched.items()]
    return [("FedEx", f"chooses {'; '.join(keys)}")] if keys else []
