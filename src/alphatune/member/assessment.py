"""Scoring a member's models by every metric, for its preview and its statement."""

from dataclasses import replace
from pathlib import Path

from alphatune.mechanism.randomness import derive_seed
from alphatune.member import personal, solo
from alphatune.member.learner import Learner
from alphatune.member.learning import metrics, trees
from alphatune.member.learning.metrics import Measurement, Predictions
from alphatune.member.learning.scoring import Scorer
from alphatune.protocol.messages import Assessment, Personal, ScoreAllMetrics
from alphatune.protocol.model import Model

Row = dict[str, Measurement | None]


def assess(learner: Learner, request: ScoreAllMetrics, folder: Path) -> Assessment:
    scorer, alone = learner.scorer(request.split), solo.load(learner, folder)
    shared: dict[str, Row] = {name: _scores(learner, scorer, model) for name, model in request.models.items()}
    own, trained, about = {"solo": _scores(learner, scorer, alone.model)}, alone.trained, None
    if learner.terms.personal.enabled:
        candidates = personal.candidates(learner, request.models, folder)
        origin, model = candidates.best(learner)
        if request.split == "test":
            own["unpaid"] = _scores(learner, scorer, candidates.best(learner, without="delivered")[1])
            own |= _trees(learner, scorer)
        kept = {"personal": _scores(learner, scorer, model)}
        gaps = metrics.assessment(own | shared | kept).gap_errors
        about = Personal(origin=origin, file=personal.save(learner, model, folder), gap_errors=gaps)
        own, trained = own | kept, trained + candidates.work["trained"]
    more = {"trained": trained, "scored": len(own | shared) * len(scorer.rows), "personal": about}
    return metrics.assessment(own | shared).model_copy(update=more)


def _scores(learner: Learner, scorer: Scorer, model: Model | None) -> Row:
    return _measured(learner, scorer, scorer.predict(model) if model else None)


def _measured(learner: Learner, scorer: Scorer, predictions: Predictions | None) -> Row:
    names = learner.terms.metrics_for(learner.schema)
    return {name: scorer.measure(name, predictions) if predictions else None for name in names}


def _trees(learner: Learner, scorer: Scorer) -> dict[str, Row]:
    """Boosted trees trained alone, where the terms ask for them or by default where they are cheap."""
    wanted, train = learner.terms.personal.trees, learner.trainer().rows
    if not (trees.is_cheap(learner.schema, len(train)) if wanted is None else wanted):
        return {}
    targets, weights = learner.loss.take_apart(train.targets)
    seed = derive_seed(learner.terms.seed, "trees")
    outputs = trees.tree_outputs(learner.schema, replace(train, targets=targets), scorer.rows, seed, weights)
    if outputs is None:
        return {}
    return {
        "trees": _measured(learner, scorer, scorer.predictions_from(learner.loss.as_if_weighted(outputs)))
    }
