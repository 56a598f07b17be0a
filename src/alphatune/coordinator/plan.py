"""What a market will cost, worked out before any training."""

from dataclasses import dataclass

from alphatune.coordinator.agreement import describe
from alphatune.coordinator.context import RunContext
from alphatune.mechanism import coalitions, halving
from alphatune.records.entries import Agreed
from alphatune.terms import Terms, schedule


@dataclass(frozen=True)
class Plan:
    terms: Terms
    agreed: Agreed
    columns: tuple[list[str], list[list[str]]]
    """The agreed schema by member: a header and rows of text."""
    parameters: int
    appraisal_models: int
    candidates: int
    survivors: dict[int, int]
    """Halving's schedule: how many candidates outlive each round that eliminates some."""
    cost: dict[str, float]
    """Training in reference runs for `appraisal`, `solo` and `tuning`, at the first of each listed value."""
    traffic: int
    """Bytes to and from the coordinator, roughly."""
    memory: int
    """Bytes of models at the coordinator at the peak, roughly."""


@dataclass(frozen=True)
class _Phase:
    runs: float
    """Training, in reference runs."""
    trips: float
    """Models sent to one member and trained, a round on average and over all members."""
    scorings: float
    """Models sent to one member to be scored, over the whole phase and all members."""
    held: float
    """Models' worth of memory at the coordinator."""


def plan(context: RunContext) -> Plan:
    terms, spec = context.terms, context.spec
    appraisal, tuning = _appraisal(context), _tuning(context)
    models_moved = sum(2 * terms.rounds * phase.trips + phase.scorings for phase in (appraisal, tuning))
    by_halving = terms.tuning.method == "halving"
    return Plan(
        terms=terms,
        agreed=context.agreed,
        columns=describe(context.profiles, context.agreed.data_schema),
        parameters=sum(spec.sizes),
        appraisal_models=1 if terms.appraisal.method == "first-order" else len(_trained_coalitions(context)),
        candidates=schedule.candidate_count(terms) if by_halving else 1,
        survivors=schedule.bracket(terms) if by_halving else {},
        cost={"appraisal": appraisal.runs, "solo": 1.0, "tuning": tuning.runs},
        traffic=round((models_moved + 4 * len(terms.members)) * spec.initial.nbytes),
        memory=round(max(appraisal.held, tuning.held) * spec.initial.nbytes),
    )


def _trained_coalitions(context: RunContext) -> list[coalitions.Coalition]:
    return [coalition for coalition in coalitions.involved(schedule.contrasts(context.terms)) if coalition]


def _state_size(context: RunContext) -> int:
    """A run's model and its server optimiser's moments, which are doubles, in models."""
    return {"fedavg": 1, "fedavgm": 3}.get(context.terms.training.server, 5)


def _appraisal(context: RunContext) -> _Phase:
    terms, n = context.terms, len(context.terms.members)
    keys, scorings = terms.appraisal, len(terms.scored_rounds) * n
    if keys.method == "first-order":
        return _Phase(2 if keys.curvature == "outer-product" else n, n * n, scorings * (n + 1), 7 * n)
    trained = _trained_coalitions(context)
    # The old state, the new, and a checkpoint's two copies of it while it is written.
    held = 4 * _state_size(context) * len(trained)
    if keys.method == "probe":
        runs = 1 + min(keys.probes, n - 1)
        return _Phase(runs, runs * n, scorings * len(trained), held + runs * n)
    examples = {name: terms.training.hyperparameters().examples(rows) for name, rows in context.rows.items()}
    work = sum(examples[name] for coalition in trained for name in coalition) / sum(examples.values())
    return _Phase(work, sum(map(len, trained)), scorings * len(trained), held + 2 * len(trained))


def _tuning(context: RunContext) -> _Phase:
    terms, n = context.terms, len(context.terms.members)
    if terms.tuning.method == "steer":
        return _Phase(1, n, 2 * n * terms.rounds, n + 4 * _state_size(context) + 4)
    count, survivors = schedule.candidate_count(terms), schedule.bracket(terms)
    runs = halving.model_rounds(count, survivors, terms.rounds) / terms.rounds
    return _Phase(
        runs, runs * n, n * (count + sum(survivors.values())), (4 * _state_size(context) + 2) * count
    )
