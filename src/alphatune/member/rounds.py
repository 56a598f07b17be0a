"""A member's part in a round: it trains a model, and says what its validation rows show of others."""

from dataclasses import replace

from alphatune.errors import RunError
from alphatune.learners.network.curvature import Tangents
from alphatune.learners.network.learner import Learner
from alphatune.learners.network.training import Trainer
from alphatune.protocol.messages import (
    Benefit,
    EstimateBenefit,
    Evaluation,
    Gradient,
    MeasureBenefit,
    PilotGradient,
    ScoreForTuning,
    Train,
    Trained,
)
from alphatune.schema.limits import LARGEST_SCORE
from alphatune.tasks import measurement

_REMEDY = "The usual cause is that training diverged: lower training.lr, and run into a new directory"


def train(learner: Learner, request: Train, t: int) -> Trained:
    """One round of local training."""
    if request.tangents:
        return _train_with_tangents(learner, request, t)
    trainer = _trainer(learner, request)
    outcome = trainer.train(request.model, trainer.terms.training.hyperparameters(request.choice), t)
    trained = Trained(update=outcome.update, loss=outcome.loss, trained=outcome.examples)
    if not (request.choice and outcome.update):
        return trained
    scorer, keys = learner.scorer(), learner.terms.tuning.fedex
    models = {"after": outcome.update.applied_to(request.model)} | (
        {"before": request.model} if keys.diff else {}
    )
    scores = {when: scorer.score(keys.metric, scorer.predict(model)) for when, model in models.items()}
    if None in scores.values():
        return Trained(update=None, trained=outcome.examples)
    return trained.model_copy(update={**scores, "scored": len(models) * len(scorer.rows)})


def _trainer(learner: Learner, request: Train) -> Trainer:
    if request.pilot is None:
        return learner.trainer()
    return replace(learner.pilot_trainer(request.pilot), loss=learner.pilot_loss)


def _train_with_tangents(learner: Learner, request: Train, t: int) -> Trained:
    hyperparameters = learner.terms.training.hyperparameters()
    exact = learner.terms.appraisal.curvature == "hessian"
    tangents = Tangents(learner.network, learner.loss, request.tangents, exact, hyperparameters.weight_decay)
    outcome = _trainer(learner, request).train(request.model, hyperparameters, t, tangents.observe)
    examples = outcome.examples + tangents.examples
    return Trained(update=outcome.update, loss=outcome.loss, tangents=tangents.result(), trained=examples)


def score_for_tuning(learner: Learner, request: ScoreForTuning) -> Evaluation:
    scorer, metric = learner.scorer(), learner.terms.tuning.metric
    if not request.gradient:
        return Evaluation(score=scorer.score(metric, scorer.predict(request.model)), scored=len(scorer.rows))
    predictions, gradient = scorer.gradient(request.model, metric)
    score = scorer.score(metric, predictions) if abs(gradient).max() <= LARGEST_SCORE else None
    return Evaluation(score=score, gradient=None if score is None else gradient, scored=2 * len(scorer.rows))


def measure_benefit(learner: Learner, request: MeasureBenefit) -> Benefit:
    """Eq. 4, signed so that positive means help."""
    scorer, metric = learner.scorer(), learner.terms.appraisal.objective
    measured = [found for found in scorer.measure_each(metric.name, request.models) if found]
    if len(measured) < len(request.models):
        raise RunError(
            f"a model has no finite {metric.name} on the rows of {learner.name}, so nobody pays. {_REMEDY}"
        )
    contrasts = {
        name: measurement.contrast((-metric.as_loss(weight), measured[i]) for i, weight in terms.items())
        for name, terms in request.contrasts.items()
    }
    return _report(contrasts, len(measured) * len(scorer.rows))


def estimate_benefit(learner: Learner, request: EstimateBenefit) -> Benefit:
    """The first-order estimate of Eq. 4: the slope of the validation loss along each direction."""
    scorer = learner.scorer()
    slopes = scorer.slopes(request.model, request.directions)
    contrasts = {name: measurement.contrast([(1.0, slope)]) for name, slope in slopes.items()}
    return _report(contrasts, len(slopes) * len(scorer.rows))


def pilot_gradient(learner: Learner, request: PilotGradient) -> Gradient:
    scorer = learner.pilot_scorer(request.pilot)
    gradient = scorer.gradient_with_offsets(request.model)
    return Gradient(
        gradient=gradient if abs(gradient).max() <= LARGEST_SCORE else None, scored=2 * len(scorer.rows)
    )


def _report(contrasts: dict[str, tuple[float, float]], scored: int) -> Benefit:
    if not all(abs(number) <= LARGEST_SCORE for pair in contrasts.values() for number in pair):
        raise RunError(f"a benefit is not finite, so nobody pays. {_REMEDY}")
    return Benefit(
        benefit={name: value for name, (value, _) in contrasts.items()},
        error={name: error for name, (_, error) in contrasts.items()},
        scored=scored,
    )
