"""Training several of a member's models in one pass, which `training.stack` asks for.

It changes rounding, so it is a term. Which models share a stack, and in which order, depends on the models
alone and not on the order of the tasks, so the result is still the same in every run and engine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from torch import nn

from alphatune.member.learning.network import Network
from alphatune.member.learning.training import Outcome, Trainer
from alphatune.protocol import codec
from alphatune.protocol.federation import BATCH_BYTES, Key, Task
from alphatune.protocol.messages import Train
from alphatune.protocol.model import Model
from alphatune.terms import Hyperparameters, Terms
from alphatune.terms.methods import Workloads
from alphatune.terms.plugins import Plugins

_MOST_PARAMETERS = 100_000
_DENSE = nn.Linear | nn.LayerNorm


def train(trainer: Trainer, tasks: Sequence[Task]) -> dict[Key, Outcome]:
    """Train the models of those tasks that are worth stacking, and return their outcomes."""
    groups: dict[tuple[int, Hyperparameters], dict[Key, Model]] = defaultdict(dict)
    for task in tasks:
        if isinstance(request := task.request, Train) and request.is_plain:
            groups[task.key.round, trainer.terms.training.hyperparameters(request.choice)][task.key] = (
                request.model
            )
    outcomes: dict[Key, Outcome] = {}
    for (t, hyperparameters), models in groups.items():
        if _pays(trainer.network, len(models)):
            names = {key: codec.fingerprint(model.parameters) for key, model in models.items()}
            distinct = {names[key]: models[key] for key in sorted(models, key=names.__getitem__)}
            trained = dict(
                zip(distinct, trainer.train_stack(list(distinct.values()), hyperparameters, t), strict=True)
            )
            outcomes |= {key: trained[name] for key, name in names.items()}
    return outcomes


def _pays(network: Network, count: int) -> bool:
    """Whether a stack is faster, by `benchmarks.speed.stacking`. A core gains nothing on convolutions."""
    if network.device.type == "cuda":
        return count >= 3
    return count >= 5 and all(isinstance(layer, _DENSE) for layer in _layers(network))


def _layers(network: Network) -> list[nn.Module]:
    return [part for part in network.module.modules() if list(part.parameters(recurse=False))]


def problems(terms: Terms, plugins: Plugins, network: Network, initial: Model) -> Iterator[str]:
    if not terms.training.stack:
        return
    known = all(isinstance(layer, _DENSE | nn.Conv2d) for layer in _layers(network))
    plain = initial.nbytes == initial.parameters.nbytes and all(
        parameter.dtype == network.precision for parameter in network.module.parameters()
    )
    workloads = Workloads.of(terms, plugins)
    models = max(workloads.appraisal.models, workloads.tuning.models)
    if not (known and plain and sum(network.sizes) <= _MOST_PARAMETERS):
        yield (
            f"training.stack: only dense and convolutional models of up to {_MOST_PARAMETERS:,} parameters, "
            "in one precision of 32 bits or more and without buffers, can be stacked; remove this key"
        )
    elif models * initial.nbytes > BATCH_BYTES:
        yield f"training.stack: {models:,} such models do not reach a member at once; remove this key"
