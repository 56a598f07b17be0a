"""Trying a private member's model and loss, which must fail on no row and let no row reach another."""

from collections.abc import Sequence
from contextlib import suppress

import torch

from alphatune.errors import InputError
from alphatune.member import trial
from alphatune.member.data import Rows
from alphatune.member.learner import Learner
from alphatune.member.learning import convention, runtime
from alphatune.member.learning.builder import ModelBuilder
from alphatune.member.learning.network import Network
from alphatune.member.learning.scoring import outputs_for
from alphatune.member.privacy.row_gradients import RowGradients
from alphatune.problems import gist
from alphatune.schema import Profile
from alphatune.terms.privacy.declared import declared_schema


def mixes_rows(builder: ModelBuilder, profile: Profile) -> list[str]:
    """The model is looked at even if declarations are missing, where it can be built without them."""
    with suppress(InputError, KeyError, ValueError):
        schema = declared_schema(builder.terms.task, profile)
        if builder.network(schema, runtime.CPU)[0].normalises_batches:
            return ["task.model: BatchNorm mixes rows, which [privacy] forbids; use GroupNorm or LayerNorm"]
    return []


def rehearse(learner: Learner, sources: Sequence[Rows]) -> None:
    """Every row goes through the model, so that a mistake in the user's code shows before any answer."""
    before = _state(learner, sources[0])
    if found := trial.problems(learner):
        raise InputError(*(f"{learner.name}: {problem}" for problem in found))
    _take_gradients(learner, sources)
    if _state(learner, sources[0]) != before:
        raise InputError(
            f"{learner.name}: the model or the loss keeps something of the rows that it has seen, such as a "
            "running maximum, which [privacy] cannot count. Remove that, or replace it by a public constant"
        )


def _take_gradients(learner: Learner, sources: Sequence[Rows]) -> None:
    network, few = learner.network, slice(0, 2)
    network.load(learner.initial)
    try:
        for rows in sources:
            learner.loss.for_training(
                outputs_for(network, rows).to(network.device), rows.targets.to(network.device)
            )
        for objective in (learner.loss.for_training, learner.loss.surrogate("loss")):
            RowGradients.of(learner, objective)(sources[0].take(few), sources[0].targets[few])
    except Exception as error:
        raise InputError(
            f"{learner.name}: [privacy] takes the gradient of each row alone with `torch.func.vmap`, which "
            f"fails ({gist(error)}). The model and the loss must take one row, draw no random numbers in "
            "evaluation mode, and never branch on a tensor's value"
        ) from error


def _state(learner: Learner, like: Rows) -> tuple[str, bytes]:
    """What loading a model does not put back: the tensors that never travel, and whatever else has an effect.

    The noisy sums use the very module that trains at home without noise, so anything that it kept would reach
    them. An effect is looked for in the outputs and the loss of made-up rows.
    """
    network, effect = learner.network, b""
    with suppress(Exception), torch.no_grad():  # The trial explains a failure that real rows share.
        network.load(learner.initial)
        inputs = convention.example(network.module, learner.schema, network.convention.integers_as)
        outputs = network.forward(inputs)
        targets = like.targets.new_zeros(len(inputs), *like.targets.shape[1:]).to(network.device)
        effect = network.flatten([outputs, learner.loss.for_training(outputs, targets)]).tobytes()
    return Network(network.module, network.device).digest, effect
