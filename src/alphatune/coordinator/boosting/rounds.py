"""A round of boosting: the trainers grow some trees, and the licensed members say whether they help."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.coordinator.boosting import cuts, growth
from alphatune.coordinator.boosting.growth import Growth
from alphatune.coordinator.context import RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.errors import RunError
from alphatune.frozen import Frozen
from alphatune.mechanism import report_clipping
from alphatune.mechanism.boosting import EVEN, SHARES, units
from alphatune.mechanism.vectors import Vector
from alphatune.methods.boosting import TREES_A_ROUND, directions, most_rounds
from alphatune.protocol import codec
from alphatune.protocol.codec import Array
from alphatune.protocol.forest import Forest, with_trees
from alphatune.protocol.messages import CountRows, GrowTrees, ScoreTrees, Summands
from alphatune.protocol.model import Model
from alphatune.records.entries import BoostingRound

_SCORED_EVERY = 5
_LEAST_PROGRESS = 0.003
"""Boosting goes on while a round lowers the loss by this share of the network's."""
_PATIENT_AFTER = 4
"""After so many rounds the gains are small beside the noise, so they are taken over two rounds."""
_PULL_TO_EVEN = 60.0
"""Against a share that is far from a half, so that a few validation rows do not choose it by luck."""


class BoostingState(Frozen):
    network: Model
    is_beside_network: bool
    """Whether the trees make up for the network's errors. Every trainer must then be sent the network."""
    growth: Growth
    changes: Array
    """The relative change that each blend makes to the validation loss, by the forest's size and share."""
    size: int = 0
    share: float = 0.0

    @property
    def fitted_share(self) -> float:
        """The share of the outputs for which the trees are grown."""
        return EVEN if self.is_beside_network else 1.0

    @property
    def forest(self) -> Forest:
        """The trees as a model holds them, where their outputs are multiplied by their share."""
        return self.growth.forest.times(1 / self.fitted_share)

    @property
    def model(self) -> Model:
        """What would be delivered."""
        if not self.share:
            return self.network
        return with_trees(self.network, self.forest.part(0, self.size), self.share)


def start(
    context: RunContext, exchange: Exchange, network: Model, summands: Summands, licensed: Collection[str]
) -> BoostingState:
    """A trainer without a licence may not have the final network, so with one the trees grow on their own."""
    schema = context.agreed.data_schema
    grid = cuts.fine_grid(schema)
    counts = total(exchange, CountRows(summands=summands, cuts=grid))
    if counts[-1] != sum(summands.rows_of(context.agreed.rows[name].train) for name in summands.weights):
        raise RunError(
            "the members' masked counts do not add up to their rows, so nobody pays. One of them holds other "
            "keys than its neighbours do, or miscounted; `alphatune audit` at each member shows a miscount"
        )
    begun = Growth.start(*cuts.choose(schema, grid, counts), schema.outputs)
    return BoostingState(
        network=network,
        is_beside_network=all(name in licensed for name in summands.weights),
        growth=begun,
        changes=np.zeros((0, len(SHARES))),
    )


def boost_round(
    context: RunContext,
    exchange: Exchange,
    state: BoostingState,
    t: int,
    summands: Summands,
    influence: Mapping[str, float],
) -> Step:
    state = state.model_copy(update={"growth": _grow(context, exchange, state, summands)})
    forest = state.forest
    sizes = range(_SCORED_EVERY, forest.size + 1, _SCORED_EVERY)
    request = ScoreTrees(model=state.network, forest=forest, sizes=tuple(sizes[len(state.changes) :]))
    changes = np.vstack([state.changes, _changes(context, exchange, request, influence)])
    scored_rows = sum(context.agreed.rows[name].validation for name in influence)
    pull = _PULL_TO_EVEN * (np.array(SHARES) - EVEN) ** 2 / scored_rows
    best, column = np.unravel_index((changes + pull).argmin(), changes.shape)
    size, share = sizes[best] if column else 0, SHARES[column]
    most = most_rounds(context.terms, sum(counts.train for counts in context.agreed.rows.values()))
    record = BoostingRound(
        work=exchange.work,
        forest=codec.digest(forest),
        trees=size,
        share=share,
        is_last=t == most or not _has_progressed(changes, state.fitted_share),
    )
    state = state.model_copy(update={"changes": changes, "size": size, "share": share})
    return Step([record.entry(t)], state)


def total(exchange: Exchange, request: CountRows | GrowTrees) -> NDArray[Any]:
    """The sum of the trainers' answers modulo 2³², in which the masks cancel."""
    sums = np.zeros(request.shape, np.uint32)
    for answered in exchange.ask_all([*request.summands.weights], request):
        sums += answered.answer.sums
    return sums.view(np.int32)


def _grow(context: RunContext, exchange: Exchange, state: BoostingState, summands: Summands) -> Growth:
    agreed, grown, earlier = context.agreed, state.growth, state.growth.forest
    rows = sum(
        weight * summands.rows_of(agreed.rows[name].train) for name, weight in summands.weights.items()
    )
    moves, unit = directions(agreed.data_schema), units(summands.coarseness)
    network = state.network if state.is_beside_network else None
    for _ in range(TREES_A_ROUND):
        request = GrowTrees(
            summands=summands,
            cuts=grown.cuts,
            earlier=earlier,
            recent=grown.forest.part(earlier.size),
            growing=grown.growing,
            directions=len(moves),
            network=network,
        )
        grown = growth.advance(grown, total(exchange, request), unit, rows, moves, context.terms.seed)
    return grown


def _changes(
    context: RunContext, exchange: Exchange, request: ScoreTrees, influence: Mapping[str, float]
) -> Vector:
    """Half of a member's say comes from its influence, and half from its share of the rows."""
    reports = []
    for answered in exchange.ask_all([*influence], request):
        if answered.answer.losses is None:
            raise RunError(f"the trees have no finite loss on the rows of {answered.member}, so nobody pays")
        reports.append(answered.answer.losses)
    rows = np.array([context.rows[name] for name in sorted(influence)])
    say = (np.array([influence[name] for name in sorted(influence)]) + rows / rows.sum()) / 2
    losses: NDArray[Any] = np.array(reports)
    changes, network = losses - losses[:, :, :1], abs(losses[:, 0, 0])
    if context.terms.rules.rule.clips_reports:
        changes = np.apply_along_axis(report_clipping.bound_scalars, 0, changes, 0.0)
        network = report_clipping.bound_scalars(network.astype(np.float64), 0.0)
    return np.asarray(np.einsum("m,mts->ts", say, changes) / max((say * network).sum(), 1e-12))


def _has_progressed(now: Vector, fitted_share: float) -> bool:
    """Whether the trees have improved, at their own share or an even one. At first they trail the network."""
    watched = [SHARES.index(EVEN), SHARES.index(fitted_share)]
    each_round = TREES_A_ROUND // _SCORED_EVERY
    recent = each_round * (2 if len(now) > _PATIENT_AFTER * each_round else 1)
    earlier = now[: max(1, len(now) - recent)]
    return bool((now[:, watched].min(axis=0) < earlier[:, watched].min(axis=0) - _LEAST_PROGRESS).any())
