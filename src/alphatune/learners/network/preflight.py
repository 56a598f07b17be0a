"""Preflight: trying every kind of step that the market will take, on a member's rows, before any training."""

import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, nn

from alphatune import torch_runtime
from alphatune.errors import AlphatuneError, InputError
from alphatune.inputs import model_for
from alphatune.learners.network import model_file
from alphatune.learners.network.curvature import Tangents
from alphatune.learners.network.learner import Learner
from alphatune.learners.network.network import Network
from alphatune.learners.network.scoring import Scorer, outputs_for
from alphatune.learners.network.signature import SignatureError
from alphatune.methods import appraisal_of, tuning_of
from alphatune.rows.batches import Rows
from alphatune.tasks import thresholds
from alphatune.terms import Hyperparameters
from alphatune.terms.values import is_import_path

_EMBEDDING = nn.Embedding | nn.EmbeddingBag
_FEW_ROWS, _MANY_ROWS = 8, 1024
_CAUSE_LENGTH = 300

_MOST_STEPS = 4

_reopened = WeakSet[Network]()
"""The networks that have been saved and opened again. The members in one process share a network."""


def problems(learner: Learner) -> list[str]:
    """Why the member cannot meet the terms. A failure of the user's own code raises `InputError`."""
    if learner.aim.is_set and not (learner.terms.personal.enabled and thresholds.applies_to(learner.schema)):
        return [
            "its `recall` or `precision` sets the threshold of a personal model, which needs "
            "`personal.enabled` and two classes or several yes-or-no labels; remove the key"
        ]
    validation = learner.scorer()
    if undefined := _score(learner, validation):
        return undefined
    _score(learner, learner.scorer("test"))  # A score may be undefined there, but it must not fail.
    _train(learner)
    terms = learner.terms
    appraisal = appraisal_of(terms).workload(terms, learner.builder.plugins)
    if appraisal.gradients or tuning_of(terms).needs_gradient:
        _differentiate(learner, validation)
    if appraisal.tangents:
        _carry_tangents(learner, validation)
    if learner.network not in _reopened:
        _save_and_reopen(learner, validation)
        _reopened.add(learner.network)
    return []


def _score(learner: Learner, scorer: Scorer) -> list[str]:
    """Run the model, the loss and each metric that money rests on, and list those that are undefined."""
    terms, outputs = learner.terms, _run_model(learner, scorer)
    remedy = (
        "It is called as `loss(outputs, targets)`, on a batch and on one row, with the model's first output "
        "alone. Wrap it in a function of those two if it needs more"
    )
    with _explained(learner, "task.loss fails on its rows", remedy):
        predictions = scorer.predictions_from(outputs)
    needed = {"appraisal": terms.appraisal.metric, "tuning": terms.tuning.metric}
    if terms.training.searched:
        needed["tuning.fedex"] = terms.tuning.fedex.metric
    remedy = "It is called as `metric(outputs, targets)` with logits for classes, and must return one number"
    undefined = []
    for key, metric in needed.items():
        with _explained(learner, f"{key}.metric fails on its rows", remedy):
            if scorer.score(metric, predictions) is None:
                undefined.append(f'{key}.metric: "{metric}" is undefined on its validation rows')
    if not outputs.isfinite().all():
        return ["the model's outputs are not finite before any training; check its layers and inputs"]
    if undefined and not np.isfinite(predictions.losses).all():
        return ["task.loss: it is not finite for some rows on their own; define it for a single row"]
    return [
        f"{what}, as AUC is with one class, so money cannot rest on it; choose another metric"
        for what in undefined
    ]


def _run_model(learner: Learner, scorer: Scorer) -> Tensor:
    schema = learner.schema
    remedy = (
        f"`forward` is given one {schema.input_dtype} tensor of shape "
        f"{_shape(schema.input_shape)}, with any number of rows, and must derive all else from it, such as "
        "a mask or a first state"
    )
    embeds = any(isinstance(part, _EMBEDDING) for part in learner.network.module.modules())
    if embeds and getattr(torch, schema.input_dtype).is_floating_point:
        remedy += ". Give token ids as a torch tensor of integers, since other numbers are standardised"
    with _explained(learner, "the model fails on its rows", remedy):
        learner.network.load(learner.initial)
        outputs = outputs_for(learner.network, scorer.rows)
    if len(outputs) != len(scorer.rows) or not (
        schema.target_array or outputs.shape[1:] == (schema.outputs,)
    ):
        raise InputError(
            f"{learner.name}: the model gives outputs of shape {tuple(outputs.shape)} for {len(scorer.rows)} "
            f"rows, and the task needs {schema.outputs} for each row. Give the factory a parameter `outputs` "
            "for the width of its last layer, keep the rows on the first axis, and pool any other axis"
        )
    return outputs


def _train(learner: Learner) -> None:
    """Train with each batch size, on just enough rows to end on the same last batch as a real epoch."""
    trainer, training = learner.trainer(), learner.terms.training
    remedy = (
        "The loss must be differentiable in the outputs, and the outputs in the parameters, for a batch of "
        "any size. BatchNorm needs two rows or more in each batch"
    )
    for size in dict.fromkeys(training.batch_size):
        epoch = {"batch_size": size, "epochs": 1, "steps": 2 if training.steps else None}
        rows = _first(trainer.rows, 2 * size + len(trainer.rows) % size)
        with _explained(learner, f"a training step on batches of {size} fails", remedy):
            outcome = replace(trainer, rows=rows).train(learner.initial, _standing_still(learner, epoch), 1)
        if not outcome.update:
            raise InputError(
                f"{learner.name}: the loss or its gradient is not finite in the first training step. "
                "Look for huge inputs, a logarithm, root or division at zero, or a softmax that the model "
                "applies only in evaluation mode"
            )


def _differentiate(learner: Learner, scorer: Scorer) -> None:
    """Take the gradient on validation rows, which is all that steering and in-run appraisal add."""
    remedy = "The model must be differentiable in evaluation mode too, so leave `no_grad` and `detach` out"
    with _explained(learner, "the gradient on its validation rows fails", remedy):
        replace(scorer, rows=_first(scorer.rows, _MANY_ROWS)).gradient(learner.initial, "loss")


def _carry_tangents(learner: Learner, scorer: Scorer) -> None:
    terms, initial = learner.terms, learner.initial
    direction = np.ones_like(initial.parameters)
    tangents = Tangents(learner.network, learner.loss, [direction], terms.appraisal.curvature == "hessian", 0)
    remedy = 'It needs a model and a loss that `torch.func` can transform; set appraisal.method = "probe"'
    with _explained(learner, f'appraisal.method: "{terms.appraisal.method}" fails on this model', remedy):
        learner.trainer().train(initial, _standing_still(learner, {"steps": 1}), 1, tangents.observe)
        replace(scorer, rows=_first(scorer.rows, _FEW_ROWS)).slopes(initial, {learner.name: direction})


def _save_and_reopen(learner: Learner, scorer: Scorer) -> None:
    """Write a model file and open it as `predict` does. It must give the outputs of the model it holds."""
    name, spec = model_for(learner.terms.task, learner.schema.form), learner.spec
    network, rows = (
        learner.builder.network(learner.schema, torch_runtime.CPU)[0],
        _first(scorer.rows, _FEW_ROWS),
    )
    remedy = "Its `state_dict` must hold plain tensors, which `load_state_dict` of a new instance takes"
    with _explained(learner, "the model cannot be saved and opened again", remedy):
        content = spec.export(learner.initial)
        network.load(spec.restore(content))
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.safetensors")).write_bytes(content)
            factory = learner.builder.plugins.find(name) if is_import_path(name) else None
            reopened, _ = model_file.open_model(path, factory, learner.builder.plugins.folder)
        before, after = outputs_for(network, rows), outputs_for(reopened, rows)
    if not torch.allclose(before, after, rtol=1e-3, atol=1e-4):
        raise InputError(
            f"{learner.name}: the model gives other outputs once it is saved and opened again. Keep every "
            "random tensor in its `state_dict`, with `register_buffer` or as a parameter, and keep layers in "
            "an `nn.ModuleList` and not a plain list"
        )


@contextmanager
def _explained(learner: Learner, failure: str, remedy: str) -> Iterator[None]:
    """Turn whatever the user's code raises into the step that failed, its cause and the remedy."""
    try:
        yield
    except SignatureError as error:
        raise InputError(f"{learner.name}: {error}") from error
    except (AlphatuneError, OSError):
        raise
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", _CAUSE_LENGTH)
        raise InputError(f"{learner.name}: {failure} ({cause}). {remedy}") from error


def _standing_still(learner: Learner, changes: dict[str, int | None]) -> Hyperparameters:
    """The terms' hyperparameters at a rate of zero, so that a rate too high is not taken for a fault."""
    return learner.terms.training.hyperparameters().model_copy(update={"lr": 0.0, **changes})


def _first(rows: Rows, count: int) -> Rows:
    count = min(count, len(rows))
    return replace(
        rows, take=lambda indices: rows.take(np.arange(count)[indices]), targets=rows.targets[:count]
    )


def _shape(row: tuple[int, ...]) -> str:
    return f"({', '.join(['rows', *map(str, row)])})"


def untrained_loss(learner: Learner) -> float | None:
    """It is measured as a round's training loss is, by a few steps with a learning rate of zero."""
    trainer, usual = learner.trainer(), learner.terms.training.hyperparameters()
    steps = min(_MOST_STEPS, max(1, len(trainer.rows) // usual.batch_size))
    return trainer.train(learner.initial, usual.model_copy(update={"lr": 0.0, "steps": steps}), 1).loss
