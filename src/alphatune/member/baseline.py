"""The untrained model's loss at a member, against which the coordinator sees that training has exploded."""

from alphatune.member.learner import Learner

_MOST_STEPS = 4


def untrained_loss(learner: Learner) -> float | None:
    """It is measured as a round's training loss is, by a few steps with a learning rate of zero."""
    trainer, usual = learner.trainer(), learner.terms.training.hyperparameters()
    steps = min(_MOST_STEPS, max(1, len(trainer.rows) // usual.batch_size))
    return trainer.train(learner.initial, usual.model_copy(update={"lr": 0.0, "steps": steps}), 1).loss
