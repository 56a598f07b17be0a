"""The trees in a member's own models, and how much each model relies on them."""

from collections.abc import Sequence
from dataclasses import replace

from alphatune.learners.network.learner import Learner
from alphatune.learners.network.scoring import Scorer
from alphatune.learners.trees import alone
from alphatune.learners.trees.sample import Sample
from alphatune.mechanism.boosting import SHARES
from alphatune.mechanism.randomness import stream
from alphatune.mechanism.vectors import Vector
from alphatune.methods.boosting import most_own_trees
from alphatune.protocol.forest import BoostedModel, Forest, network_of, with_trees
from alphatune.protocol.model import Model
from alphatune.records.boosting import has_trees
from alphatune.rows.batches import Rows
from alphatune.tasks.measurement import contrast
from alphatune.tasks.scores import Totalled

_DOUBT = 1.0
"""The lead, in standard errors, that another share needs over the usual one."""
_ENOUGH_ROWS = 100
"""With fewer validation rows, another share than a shared model's needs as much more of a lead."""
_BESIDE_SHARED_NETWORK = 0.25
"""The usual share of trees that know one member's rows, beside a network that knows everyone's."""


def sample_of(learner: Learner, rows: Rows, offsets: Vector | float = 0.0) -> Sample:
    rows = Rows(rows.take, rows.targets.to(learner.network.device))
    return Sample(learner.schema, rows, learner.loss, offsets)


def outputs_on(learner: Learner, rows: Rows, model: Model) -> Vector:
    return replace(learner.scorer(), rows=rows).outputs(model).double().cpu().numpy()


def for_solo(learner: Learner, network: Model, start: Model) -> Model:
    """The better of the member's network and its trees. It holds both, and gives the other no weight.

    A member that holds an earlier model with trees goes on from both parts of that.
    """
    if not has_trees(learner.terms, learner.schema):
        return network
    rows, scorer = learner.trainer().rows, learner.scorer()
    most = most_own_trees(learner.terms)
    if isinstance(start, BoostedModel):
        forest = _grown_further(learner, rows, scorer, network, start, most)
        return _blended(scorer, network, forest, start.share)
    samples = sample_of(learner, rows), sample_of(learner, scorer.rows)
    return _blended(scorer, network, _fitted(learner, *samples, None, most), 0.0, (0.0, 1.0), doubt=0.0)


def for_personal(learner: Learner, network: Model, shared: Model, solo: Model | None) -> Model:
    """A fine-tuned network, with the shared model's trees fitted further, or else with the member's own."""
    scorer = learner.scorer()
    if isinstance(shared, BoostedModel):
        return continued(learner, network, shared, learner.trainer().rows, scorer)
    if isinstance(solo, BoostedModel) and scorer.has_enough_cases:
        blend = _blended(scorer, network, solo.forest, _BESIDE_SHARED_NETWORK)
        return without_idle_trees(_balanced(replace(scorer, rows=learner.trainer().rows), blend))
    return network


def continued(learner: Learner, network: Model, start: Model, rows: Rows, scorer: Scorer) -> Model:
    """The network, with any trees of `start` and more that are fitted to these rows."""
    if not (isinstance(start, BoostedModel) and has_trees(learner.terms, learner.schema)):
        return network
    most, shares = (most_own_trees(learner.terms), SHARES) if scorer.has_enough_cases else (0, ())
    forest = _grown_further(learner, rows, scorer, network, start, most)
    doubt = _DOUBT * max(1.0, _ENOUGH_ROWS / len(scorer.rows))
    blend = _blended(scorer, network, forest, start.share, shares, doubt)
    return without_idle_trees(_balanced(replace(scorer, rows=rows), blend))


def without_idle_trees(model: Model) -> Model:
    return model if isinstance(model, BoostedModel) and model.share else network_of(model)


def _balanced(scorer: Scorer, model: BoostedModel) -> BoostedModel:
    """The model with one more tree, a constant, that makes its predicted total on these rows the true one."""
    if not (model.share and isinstance(kind := scorer.loss.kind, Totalled)):
        return model
    if (shift := kind.balancing_shift(scorer.predictions_from(scorer.outputs(model)))) is None:
        return model
    constant = Forest.constant(shift[None] / model.share, model.forest.depth)
    return with_trees(model, model.forest.followed_by(constant), model.share)


def _grown_further(
    learner: Learner, rows: Rows, scorer: Scorer, network: Model, start: BoostedModel, most: int
) -> Forest:
    """The trees of `start`, and more that make up for the errors of their blend with the network."""
    share, earlier = start.share or 1.0, start.forest
    train, validation = (
        sample_of(learner, each, (1 - share) * outputs_on(learner, each, network))
        for each in (rows, scorer.rows)
    )
    later = _fitted(learner, train, validation, earlier.times(share), most).part(earlier.size)
    return earlier.followed_by(later.times(1 / share))


def _fitted(learner: Learner, train: Sample, validation: Sample, start: Forest | None, most: int) -> Forest:
    rng = stream(learner.terms.seed, "own trees", learner.name)
    return alone.grow(train, validation, start, most, rng)


def _blended(
    scorer: Scorer,
    network: Model,
    forest: Forest,
    usual: float,
    shares: Sequence[float] = SHARES,
    doubt: float = _DOUBT,
) -> BoostedModel:
    """The blend that is best on the scorer's rows. A lead on a few rows is mostly luck, and is doubted."""
    ends = scorer.outputs(network), scorer.outputs(with_trees(network, forest, 1.0))
    measured = {
        share: scorer.measure("loss", scorer.predictions_from((1 - share) * ends[0] + share * ends[1]))
        for share in (usual, *shares)
    }
    losses = {share: loss for share, loss in measured.items() if loss}

    def doubted(share: float) -> float:
        change, error = contrast([(1.0, losses[share]), (-1.0, losses[usual])])
        return change + doubt * error

    return with_trees(network, forest, min(losses, key=doubted) if usual in losses else 0.0)
