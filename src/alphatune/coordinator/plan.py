"""What a market will cost, worked out before any training."""

from dataclasses import dataclass, field

from alphatune.coordinator.agreement import Overview, describe
from alphatune.coordinator.appraisal import appraiser_for
from alphatune.coordinator.boosting.cost import BoostingCost, boosting_cost
from alphatune.coordinator.context import RunContext
from alphatune.coordinator.tuning import TUNERS
from alphatune.methods.workload import Workloads
from alphatune.protocol import abridging
from alphatune.records.entries import Agreed
from alphatune.records.transcripts import kept_pilot_rounds
from alphatune.schema.profile import Noise
from alphatune.terms import Terms


@dataclass(frozen=True)
class Plan:
    terms: Terms
    agreed: Agreed
    overview: Overview
    parameters: int
    appraisal_models: int
    candidates: int
    survivors: dict[int, int]
    """Halving's schedule: how many candidates outlive each round that eliminates some."""
    cost: dict[str, float]
    """Training in reference runs by phase, at the first of each listed value."""
    traffic: int
    """Bytes to and from the coordinator of a deployed market, roughly."""
    memory: int
    """Bytes of models at the coordinator at the peak, roughly."""
    workloads: Workloads = field(repr=False, compare=False)
    owner_warnings: tuple[str, ...] = ()
    """Warnings about single rows of the members on this machine, which the ledger does not hold."""
    noise: dict[str, Noise] = field(default_factory=dict)
    """Each member's budget and noise, under `[privacy]`."""
    disk: int = 0
    """Bytes of models that the coordinator keeps for audits, roughly."""
    model_bytes: int = 0
    """The size of one model as it travels."""
    boosting: BoostingCost | None = None
    """The most that shared trees add, if the market can have any."""

    @property
    def columns(self) -> tuple[list[str], list[list[str]]]:
        """The agreed schema by member, as a header and rows of text."""
        return self.overview.table


def plan(context: RunContext) -> Plan:
    terms, spec, workloads = context.terms, context.spec, context.workloads
    appraisal, tuning = appraiser_for(terms).cost(context), TUNERS[terms.tuning.method].cost(context)
    size = spec.initial.nbytes
    models_moved = appraisal.models_moved + tuning.models_moved + 4 * len(terms.members)
    # Each member trains alone on all its rows, and for its forecast on a quarter of them.
    cost = {"appraisal": appraisal.runs, "solo": 1.25, "tuning": tuning.runs}
    if terms.personal.enabled:
        # Before the bids each member fine-tunes its solo model and the free one, and later the delivered.
        fine_tuning = terms.fine_tuning_rounds / terms.rounds
        cost |= {"solo": cost["solo"] + 2 * fine_tuning, "personal": fine_tuning}
        models_moved += 3 * len(terms.members)
    # A member must hold each pilot's last model, its next and their midpoint.
    if 3 * terms.appraisal.folds * size <= abridging.HELD_BYTES:
        models_moved -= appraisal.models_spared + tuning.models_spared
    models_kept = sum(
        terms.audit.keeps_requests * each.models_sent + terms.audit.keeps_answers * each.models_returned
        for each in (appraisal, tuning)
    )
    pilots_answers = sum(sum(workloads.appraisal.requests(t).values()) for t in kept_pilot_rounds(terms))
    models_kept += len(terms.members) * pilots_answers
    return Plan(
        terms=terms,
        agreed=context.agreed,
        overview=describe(context.profiles, context.agreed.data_schema),
        parameters=sum(spec.sizes),
        appraisal_models=workloads.appraisal.models,
        candidates=workloads.tuning.models,
        survivors=dict(workloads.tuning.survivors),
        cost=cost,
        traffic=round(models_moved * size),
        memory=round(max(appraisal.models_held, tuning.models_held) * size),
        workloads=workloads,
        owner_warnings=context.owner_warnings,
        noise={name: profile.noise for name, profile in context.profiles.items() if profile.noise},
        disk=round(models_kept * size),
        model_bytes=size,
        boosting=boosting_cost(context),
    )
