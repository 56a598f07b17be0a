"""Scoring a member's models by every metric, for its preview and its statement."""

from pathlib import Path

from alphatune.member import solo
from alphatune.member.learner import Learner
from alphatune.member.learning import metrics
from alphatune.protocol.messages import Assessment, ScoreAllMetrics


def assess(learner: Learner, request: ScoreAllMetrics, folder: Path) -> Assessment:
    terms, scorer = learner.terms, learner.scorer(request.split)
    alone, trained = solo.load(learner, folder)
    names = dict.fromkeys([*terms.task.metrics, terms.appraisal.metric, terms.tuning.metric])
    measured = {}
    for label, model in (("solo", alone), *request.models.items()):
        predictions = scorer.predict(model) if model else None
        measured[label] = {name: scorer.measure(name, predictions) if predictions else None for name in names}
    work = {"trained": trained, "scored": len(measured) * len(scorer.rows)}
    return metrics.assessment(measured).model_copy(update=work)
