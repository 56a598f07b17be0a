"""A member's part in a round: it trains a model, and scores one for tuning."""

from dataclasses import replace

from alphatune.member.base_rates import without_base_rates
from alphatune.member.learner import Learner
from alphatune.member.learning.curvature import Tangents
from alphatune.member.learning.training import Outcome, Trainer
from alphatune.protocol.messages import LARGEST_SCORE, Evaluation, ScoreForTuning, Train, Trained


def train(learner: Learner, request: Train, t: int, stacked: Outcome | None) -> Trained:
    """One round of local training. `stacked` is its outcome, if it was already done together with others."""
    if request.tangents:
        return _train_with_tangents(learner, request, t)
    trainer = _trainer(learner, request)
    outcome = stacked or trainer.train(
        request.model, trainer.terms.training.hyperparameters(request.choice), t
    )
    trained = Trained(update=outcome.update, loss=outcome.loss, trained=outcome.examples)
    if not (request.choice and outcome.update):
        return trained
    scorer, keys = learner.scorer().for_tuning(), learner.terms.tuning.fedex
    models = {"after": outcome.update.applied_to(request.model)} | (
        {"before": request.model} if keys.diff else {}
    )
    scores = {when: scorer.score(keys.metric, scorer.predict(model)) for when, model in models.items()}
    if None in scores.values():
        return Trained(update=None, trained=outcome.examples)
    return trained.model_copy(update={**scores, "scored": len(models) * len(scorer.rows)})


def _trainer(learner: Learner, request: Train) -> Trainer:
    if request.pilot is None:
        return replace(learner.trainer(), share=request.share)
    trainer = without_base_rates(learner.pilot_trainer(request.pilot), learner.data.profile, learner.schema)
    return replace(trainer, share=request.share)


def _train_with_tangents(learner: Learner, request: Train, t: int) -> Trained:
    hyperparameters = learner.terms.training.hyperparameters()
    exact = learner.terms.appraisal.curvature == "hessian"
    tangents = Tangents(learner.network, learner.loss, request.tangents, exact, hyperparameters.weight_decay)
    outcome = _trainer(learner, request).train(request.model, hyperparameters, t, tangents.observe)
    examples = outcome.examples + tangents.examples
    return Trained(update=outcome.update, loss=outcome.loss, tangents=tangents.result(), trained=examples)


def score_for_tuning(learner: Learner, request: ScoreForTuning) -> Evaluation:
    scorer, metric = learner.scorer().for_tuning(), learner.terms.tuning.metric
    if not request.gradient:
        return Evaluation(score=scorer.score(metric, scorer.predict(request.model)), scored=len(scorer.rows))
    predictions, gradient = scorer.gradient(request.model, metric)
    score = scorer.score(metric, predictions) if abs(gradient).max() <= LARGEST_SCORE else None
    return Evaluation(score=score, gradient=None if score is None else gradient, scored=2 * len(scorer.rows))
