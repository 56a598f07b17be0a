"""Trying the network, the loss and the metrics on a member's real rows, before any training."""

from alphatune.errors import InputError
from alphatune.member.learner import Learner
from alphatune.member.learning import stacking


def problems(learner: Learner) -> list[str]:
    """Why the member cannot meet the terms. A failure of the user's own code raises `InputError`."""
    terms, scorer = learner.terms, learner.scorer()
    needed = {"appraisal": terms.appraisal.metric, "tuning": terms.tuning.metric}
    if terms.training.searched:
        needed["tuning.fedex"] = terms.tuning.fedex.metric
    try:
        predictions = scorer.predict(learner.initial)
        lone_rows = 1 in (*terms.training.batch_size, learner.data.profile.rows.train)
        if lone_rows and learner.network.normalises_batches:
            one_row = terms.training.hyperparameters().model_copy(update={"steps": 1, "batch_size": 1})
            learner.trainer().train(learner.initial, one_row, 1)
        if terms.training.stack:
            stacking.try_out(learner.trainer(), learner.initial)
        undefined = [key for key, metric in needed.items() if scorer.score(metric, predictions) is None]
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{learner.name}: the model, loss or metric fails on its rows: {type(error).__name__}: {error}"
        ) from error
    return [
        f'{key}.metric: "{needed[key]}" is undefined on its validation rows, as AUC is with one class, '
        "so money cannot rest on it; choose another metric"
        for key in undefined
    ]
