"""How much a member's model has gained from its later rows, which shows how much more rows would bring."""

import math
from dataclasses import replace

from alphatune.data.splits import FEWEST_HELD_OUT
from alphatune.learners.network import fine_tuning
from alphatune.learners.network.learner import Learner
from alphatune.mechanism.randomness import derive_seed
from alphatune.protocol.forest import network_of
from alphatune.protocol.model import Model
from alphatune.rows.folds import view


def measure(learner: Learner, solo: Model | None) -> tuple[float | None, int]:
    """The logarithm of a quarter's validation loss over the solo model's, and the examples trained on.

    Only a network is trained on the quarter, since trees on so few rows add more noise than they tell.
    """
    if not solo:
        return None, 0
    data, terms, scorer = learner.data, learner.terms, learner.scorer()
    train, whole = data.splits["train"], scorer.score("loss", scorer.predict(solo))
    quarter = train[data.units.deal(train, [1, 3], derive_seed(terms.seed, "learning curve")) == 0]
    if len(quarter) < FEWEST_HELD_OUT or not whole or whole < 0:
        return None, 0
    trainer = replace(learner.trainer(), rows=view(train, learner.trainer().rows, quarter))
    if terms.start_held_by(learner.name):
        found = fine_tuning.fine_tune(trainer, scorer, network_of(learner.builder.earlier(learner.schema)))
    else:
        found = fine_tuning.train(trainer, scorer, learner.initial)
    if not found:
        return None, 0
    return math.log(found.loss / whole) if found.loss > 0 else None, found.examples
