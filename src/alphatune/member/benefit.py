"""A member's part in appraisal: what its validation rows say of the help that it gets."""

from alphatune.errors import RunError
from alphatune.member.learner import Learner
from alphatune.member.learning import metrics
from alphatune.protocol.messages import (
    LARGEST_SCORE,
    Benefit,
    EstimateBenefit,
    Gradient,
    MeasureBenefit,
    PilotGradient,
)

_REMEDY = "The usual cause is that training diverged: lower training.lr, and run into a new directory"


def measure(learner: Learner, request: MeasureBenefit) -> Benefit:
    """Eq. 4, signed so that positive means help."""
    scorer, metric = learner.scorer(), learner.terms.appraisal.objective
    measured = [found for found in scorer.measure_each(metric.name, request.models) if found]
    if len(measured) < len(request.models):
        raise RunError(
            f"a model has no finite {metric.name} on the rows of {learner.name}, so nobody pays. {_REMEDY}"
        )
    contrasts = {
        name: metrics.contrast((-metric.as_loss(weight), measured[i]) for i, weight in terms.items())
        for name, terms in request.contrasts.items()
    }
    return _report(contrasts, len(measured) * len(scorer.rows))


def estimate(learner: Learner, request: EstimateBenefit) -> Benefit:
    """The first-order estimate of Eq. 4: the slope of the validation loss along each direction."""
    scorer = learner.scorer()
    slopes = scorer.slopes(request.model, request.directions)
    contrasts = {name: metrics.contrast([(1.0, slope)]) for name, slope in slopes.items()}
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
