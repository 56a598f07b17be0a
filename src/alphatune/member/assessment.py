"""Scoring a member's models by every metric, for its preview and its statement."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from alphatune.learners.network.learner import Learner
from alphatune.learners.network.scoring import Scorer
from alphatune.member import own_models
from alphatune.protocol.forest import BoostedModel, with_trees
from alphatune.protocol.messages import Assessment, Personal, ScoreAllMetrics
from alphatune.protocol.model import Model
from alphatune.schema.thresholds import Decision
from alphatune.tasks import scored_metrics, thresholds
from alphatune.tasks.measurement import Measurement, contrast

Row = dict[str, Measurement | None]


def assess(learner: Learner, request: ScoreAllMetrics, folder: Path) -> Assessment:
    scorer, alone = learner.scorer(request.split), own_models.load_solo(learner, folder)
    shared: dict[str, Row] = {name: _scores(learner, scorer, model) for name, model in request.models.items()}
    decision = _decision(learner, alone.model)
    if alone.model and decision:
        own_models.record_solo(learner, alone.model, decision, folder)
    own, trained, about = {"solo": _scores(learner, scorer, alone.model, decision)}, alone.trained, None
    if learner.terms.personal.enabled:
        candidates = own_models.candidates(learner, request.models, folder)
        origin, model = candidates.best(learner)
        if request.split == "test":
            _, unpaid = candidates.best(learner, without="delivered")
            own["unpaid"] = _scores(learner, scorer, unpaid, _decision(learner, unpaid))
            if isinstance(alone.model, BoostedModel):
                trees = with_trees(alone.model, alone.model.forest, 1.0)
                own["trees"] = _scores(learner, scorer, trees, _decision(learner, trees))
        decision = _decision(learner, model)
        kept = {"personal": _scores(learner, scorer, model, decision)}
        gaps = tabulate(own | shared | kept).gap_errors
        if request.split == "test":
            latest = own_models.with_latest_rows(learner, model)
            model, trained = latest.model or model, trained + latest.trained
        about = Personal(
            origin=origin, file=own_models.save_personal(learner, model, decision, folder), gap_errors=gaps
        )
        own, trained = own | kept, trained + candidates.work["trained"]
    more = {"trained": trained, "scored": len(own | shared) * len(scorer.rows), "personal": about}
    if (positive := learner.schema.positive) is not None:
        targets = scorer.rows.targets
        more["positives"] = int((targets.reshape(len(targets), -1)[:, 0] == positive).sum())
    return tabulate(own | shared).model_copy(update=more)


def _decision(learner: Learner, model: Model | None) -> Decision | None:
    """Every model that the member makes itself gets thresholds, or sharing would be credited with them."""
    if not (model and learner.terms.personal.enabled and thresholds.applies_to(learner.schema)):
        return None
    return thresholds.decide(learner.scorer().predict(model), learner.schema, learner.aim)


def _scores(learner: Learner, scorer: Scorer, model: Model | None, decision: Decision | None = None) -> Row:
    predictions = scorer.predict(model) if model else None
    if predictions and decision:
        predictions = replace(predictions, thresholds=decision.thresholds)
    names = scored_metrics(learner.terms, learner.schema)
    return {name: scorer.measure(name, predictions) if predictions else None for name in names}


def tabulate(measured: Mapping[str, Mapping[str, Measurement | None]]) -> Assessment:
    """Tabulate measurements by model and metric. Gaps are to the last model."""
    *_, last = measured.values()

    def error(ours: Measurement | None, *theirs: Measurement | None) -> float | None:
        if not ours or None in theirs:
            return None
        return contrast([(1.0, ours), *((-1.0, other) for other in theirs if other)])[1]

    return Assessment(
        scores={
            model: {k: m.value if m else None for k, m in row.items()} for model, row in measured.items()
        },
        errors={model: {k: error(m) for k, m in row.items()} for model, row in measured.items()},
        gap_errors={model: {k: error(m, last[k]) for k, m in row.items()} for model, row in measured.items()},
    )
