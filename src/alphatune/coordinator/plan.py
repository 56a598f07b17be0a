"""What a market will cost, worked out before any training."""

from dataclasses import dataclass

from alphatune.coordinator.agreement import describe
from alphatune.coordinator.sitting import Sitting
from alphatune.mechanism import coalitions, halving
from alphatune.records.plan import Plan
from alphatune.terms import schedule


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


def plan(sitting: Sitting) -> Plan:
    terms, blueprint = sitting.terms, sitting.blueprint
    appraisal, tuning = _appraisal(sitting), _tuning(sitting)
    models_moved = sum(2 * terms.rounds * phase.trips + phase.scorings for phase in (appraisal, tuning))
    by_halving = terms.tuning.method == "halving"
    return Plan(
        terms=terms,
        agreed=sitting.agreed,
        columns=describe(sitting.profiles, sitting.agreed.agreed),
        parameters=sum(blueprint.sizes),
        appraisal_models=1 if terms.appraisal.method == "first-order" else len(_trained_coalitions(sitting)),
        candidates=schedule.candidate_count(terms) if by_halving else 1,
        survivors=schedule.bracket(terms) if by_halving else {},
        cost={"appraisal": appraisal.runs, "solo": 1.0, "tuning": tuning.runs},
        traffic=round((models_moved + 4 * len(terms.members)) * blueprint.initial.nbytes),
        memory=round(max(appraisal.held, tuning.held) * blueprint.initial.nbytes),
    )


def _trained_coalitions(sitting: Sitting) -> list[coalitions.Coalition]:
    return [coalition for coalition in coalitions.involved(schedule.contrasts(sitting.terms)) if coalition]


def _state_size(sitting: Sitting) -> int:
    """A run's model and its server optimiser's moments, which are doubles, in models."""
    return {"fedavg": 1, "fedavgm": 3}.get(sitting.terms.training.server, 5)


def _appraisal(sitting: Sitting) -> _Phase:
    terms, n = sitting.terms, len(sitting.terms.members)
    keys, scorings = terms.appraisal, len(terms.scored_rounds) * n
    if keys.method == "first-order":
        return _Phase(2 if keys.curvature == "outer-product" else n, n * n, scorings * (n + 1), 7 * n)
    trained = _trained_coalitions(sitting)
    # The old state, the new, and a checkpoint's two copies of it while it is written.
    held = 4 * _state_size(sitting) * len(trained)
    if keys.method == "probe":
        runs = 1 + min(keys.probes, n - 1)
        return _Phase(runs, runs * n, scorings * len(trained), held + runs * n)
    examples = {name: terms.training.recipe().examples(rows) for name, rows in sitting.rows.items()}
    work = sum(examples[name] for coalition in trained for name in coalition) / sum(examples.values())
    return _Phase(work, sum(map(len, trained)), scorings * len(trained), held + 2 * len(trained))


def _tuning(sitting: Sitting) -> _Phase:
    terms, n = sitting.terms, len(sitting.terms.members)
    if terms.tuning.method == "steer":
        return _Phase(1, n, 2 * n * terms.rounds, n + 4 * _state_size(sitting) + 4)
    count, survivors = schedule.candidate_count(terms), schedule.bracket(terms)
    runs = halving.model_rounds(count, survivors, terms.rounds) / terms.rounds
    return _Phase(
        runs, runs * n, n * (count + sum(survivors.values())), (4 * _state_size(sitting) + 2) * count
    )
