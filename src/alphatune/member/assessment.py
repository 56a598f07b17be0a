"""Scoring a member's models by every metric, for its preview and its statement."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from torch import Tensor

from alphatune.learners.network.learner import Learner
from alphatune.member import learning_curve, own_models, private_columns, training_record
from alphatune.member.baseline import BaselineModel, fit_baseline
from alphatune.member.own_models import FinishedModel
from alphatune.protocol.forest import BoostedModel, with_trees
from alphatune.protocol.messages import Assessment, Personal, ScoreAllMetrics
from alphatune.protocol.model import Model
from alphatune.records import files, own_scores
from alphatune.records.own_scores import BaselineScores
from alphatune.records.state import BASELINE
from alphatune.tasks import KINDS, scored_metrics, thresholds
from alphatune.tasks.baseline import Stated, of_rows
from alphatune.tasks.evidence import evidence_for
from alphatune.tasks.measurement import Measurement, Predictions, contrast

Row = dict[str, Measurement | None]
Split = Literal["validation", "test"]


def assess(learner: Learner, request: ScoreAllMetrics, folder: Path) -> Assessment:
    split, alone = request.split, own_models.load_solo(learner, folder)
    shared = {name: _scores(learner, split, FinishedModel(model)) for name, model in request.models.items()}
    if solo := _finished(learner, alone.model) if alone.model else None:
        own_models.record_solo(learner, solo, folder)
    own, trained, about = {"solo": _scores(learner, split, solo)}, alone.trained, None
    final, final_scores = FinishedModel([*request.models.values()][-1]), [*shared.values()][-1]
    if learner.terms.personal.enabled:
        candidates = own_models.candidates(learner, request.models, folder)
        origin, model = candidates.best(learner)
        if split == "test":
            _, unpaid = candidates.best(learner, without="delivered")
            own["unpaid"] = _scores(learner, split, _finished(learner, unpaid))
            if isinstance(alone.model, BoostedModel):
                trees = with_trees(alone.model, alone.model.forest, 1.0)
                own["trees"] = _scores(learner, split, _finished(learner, trees))
        final = _finished(learner, model)
        final_scores = _scores(learner, split, final)
        gaps = tabulate(own | shared | {"personal": final_scores}).gap_errors
        final, later = _deployed(learner, final, folder) if split == "test" else (final, 0)
        about = Personal(
            origin=origin, file=own_models.save_personal(learner, final, folder), gap_errors=gaps
        )
        own["personal"], trained = final_scores, trained + later + candidates.work["trained"]
    if split == "test" and KINDS[learner.schema.kind].has_evidence:
        _keep_evidence(learner, final, final_scores, folder)
    curve, on_curve = learning_curve.measure(learner, alone.model if split == "validation" else None)
    targets = learner.scorer(split).rows.targets
    more = {
        "trained": trained + on_curve,
        "curve": curve,
        "scored": len(own | shared) * len(targets),
        "personal": about,
    }
    if (positive := learner.schema.positive) is not None:
        more["positives"] = int((targets.reshape(len(targets), -1)[:, 0] == positive).sum())
    return tabulate(own | shared).model_copy(update=more)


def _finished(learner: Learner, model: Model) -> FinishedModel:
    """The solo model gets private columns and thresholds too, or sharing would be credited with them."""
    found = FinishedModel(model, private_columns.fit(learner, model))
    if not (learner.terms.personal.enabled and thresholds.applies_to(learner.schema)):
        return found
    validation = _predictions(learner, "validation", found)
    return replace(found, decision=thresholds.decide(validation, learner.schema, learner.aim))


def _deployed(learner: Learner, tested: FinishedModel, folder: Path) -> tuple[FinishedModel, int]:
    """The model to deploy, and the examples that it took. If that is not the tested one, both are kept."""
    if not (latest := own_models.latest_rows(learner)):
        return tested, 0
    files.write_with_checksum(folder / files.TESTED, own_models.export(learner, tested))
    made = own_models.with_latest_rows(learner, tested.model, *latest)
    model, learnt = made.model or tested.model, np.union1d(learner.data.splits["train"], latest[0])
    correction = private_columns.fit(learner, model, (learnt, latest[1]))
    return FinishedModel(model, correction, tested.decision), made.trained


def _keep_evidence(learner: Learner, final: FinishedModel, scores: Row, folder: Path) -> None:
    """Write what stays with the member: its baseline's scores, and what an evaluation will need."""
    baseline, found = None, None
    if stated := learner.data.own.baseline:
        baseline = fit_baseline(learner, stated)
        found = _baseline_scores(learner, stated, baseline, scores)
    own_scores.write_baseline(folder, found)
    outputs = _outputs(learner, "validation", final)
    outcomes = evidence_for(learner.schema).outcomes(
        outputs, learner.scorer().predictions_from(outputs), learner.schema
    )
    training_record.keep(learner, folder, outcomes, baseline)


def _baseline_scores(learner: Learner, stated: Stated, baseline: BaselineModel, final: Row) -> BaselineScores:
    scorer, stated = learner.scorer("test"), of_rows(stated, learner.data.splits["test"])
    targets = scorer.rows.targets.to(learner.network.device)
    predictions = baseline.predict(stated, targets, learner.loss, learner.schema)
    row = dict.fromkeys(final) | {m: scorer.measure(m, predictions) for m in baseline.defined_among(final)}
    table = tabulate({BASELINE: row, "final": final})
    return BaselineScores(
        scores=table.scores[BASELINE], errors=table.errors[BASELINE], gap_errors=table.gap_errors[BASELINE]
    )


def _outputs(learner: Learner, split: Split, own: FinishedModel) -> Tensor:
    if own.correction:
        return private_columns.outputs_of(learner, own.model, own.correction, split)
    return learner.scorer(split).outputs(own.model)


def _predictions(learner: Learner, split: Split, own: FinishedModel) -> Predictions:
    found = learner.scorer(split).predictions_from(_outputs(learner, split, own))
    return replace(found, thresholds=own.decision.thresholds) if own.decision else found


def _scores(learner: Learner, split: Split, own: FinishedModel | None) -> Row:
    scorer, predictions = learner.scorer(split), own and _predictions(learner, split, own)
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
