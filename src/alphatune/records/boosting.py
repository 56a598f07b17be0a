"""Whether a market has trees, and whose rows they are grown on. Every party works this out for itself."""

import math

from alphatune.inputs import model_for
from alphatune.inputs.table.tree_inputs import tree_inputs
from alphatune.mechanism import boosting as arithmetic
from alphatune.methods import boosting
from alphatune.protocol.messages import Summands
from alphatune.records import attendance
from alphatune.records.files import sha256
from alphatune.records.state import LedgerState
from alphatune.schema import Schema
from alphatune.tasks import KINDS
from alphatune.terms import Terms
from alphatune.terms.task import BUILT_IN_MODELS

_CHEAP_HISTOGRAMS, _CHEAP_OUTPUTS = 4_000, 32
_CHEAP_NUMBERS = 1_000
"""The most numbers times directions. A number has many bins, where a category has one."""
_STEERED_OUT = 0.2
"""Tuning's weights wander, so only one below this part of a member's share of the rows shows harm."""
_LIGHTEST = 0.1
"""No member weighs less, or the operator could read the others' rows by weighing all but one at nothing."""
_KEPT_AFTER_DROPOUT = 0.8
"""Two sums that differed by one member would unmask it, so the others then leave out a secret fifth."""


def has_trees(terms: Terms, schema: Schema) -> bool:
    """Unless the terms decide, a table has trees if it is not very wide and has few outputs."""
    task, inputs = terms.task, len(tree_inputs(schema))
    is_built_in = model_for(task, schema.form) in BUILT_IN_MODELS and not task.loss
    if terms.privacy or not (
        terms.personal.enabled and is_built_in and inputs and KINDS[schema.kind].has_trees
    ):
        return False
    numbers = sum(feature.kind == "number" for feature in schema.features)
    is_cheap = (
        schema.outputs <= _CHEAP_OUTPUTS
        and inputs * schema.outputs <= _CHEAP_HISTOGRAMS
        and numbers * len(boosting.directions(schema)) <= _CHEAP_NUMBERS
    )
    return is_cheap if terms.personal.trees is None else terms.personal.trees


def rounds(state: LedgerState) -> int:
    """The rounds of boosting: the most that there can be, until one says that it is the last."""
    terms, cleared, done = state.terms, state.cleared, state.boosting_rounds
    is_shared = cleared.took_part and boosting.can_share(
        [state.agreed.rows[n].train for n in attendance.trainers(state)]
    )
    if not (is_shared and has_trees(terms, state.agreed.data_schema)):
        return 0
    most = boosting.most_rounds(terms, sum(counts.train for counts in state.agreed.rows.values()))
    return len(done) if done and done[-1].is_last else most


def summands(state: LedgerState) -> Summands:
    """A row weighs (1 + √(influence / share of the rows)) / 2, and less if tuning steered its member out.

    The root keeps a bid from leaving the trees with few rows that count.
    """
    cleared, steered = state.cleared, state.tuning_rounds[-1].weights
    rows = {name: state.agreed.rows[name].train for name in attendance.trainers(state)}
    total = sum(rows.values())

    def weight(name: str) -> float:
        share = rows[name] / total
        tilt = min((1 + math.sqrt(cleared.influence[name] / share)) / 2, arithmetic.HEAVIEST)
        return max(tilt * min(steered[name] / (_STEERED_OUT * share), 1), _LIGHTEST)

    weights = {name: weight(name) for name in rows}
    lost = [name for name in cleared.trained if name in state.absent and state.absent[name].phase == "boost"]
    return Summands(
        market=sha256("\n".join([str(state.market), *lost]).encode()) if lost else str(state.market),
        weights=weights,
        coarseness=arithmetic.coarseness_for(total),
        kept=_KEPT_AFTER_DROPOUT if lost else 1.0,
    )
