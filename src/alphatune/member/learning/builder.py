"""Building the network that the terms describe."""

from collections.abc import Mapping
from functools import cache, partial

import safetensors.torch
import torch

from alphatune.errors import InputError
from alphatune.mechanism.randomness import derive_seed
from alphatune.member.learning import convention, model_file, models, runtime, stacking, warm_start
from alphatune.member.learning.model_file import ModelCard
from alphatune.member.learning.network import Network
from alphatune.protocol.model import Model, ModelSpec
from alphatune.schema import Schema
from alphatune.schema.decision import Decision
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins

_STEADY_BATCH = 16


class ModelBuilder:
    """Builds each network once. Members in one process share it, as every task loads its own weights."""

    def __init__(self, terms: Terms, plugins: Plugins) -> None:
        self.terms, self.plugins = terms, plugins
        self._built: dict[torch.device, tuple[Schema, Network, Model]] = {}

    def network(self, schema: Schema, device: torch.device) -> tuple[Network, Model]:
        """The network and its initial weights."""
        if device not in self._built or self._built[device][0] != schema:
            network = self._build(schema, derive_seed(self.terms.seed, "initial weights"), device)
            self._built[device] = schema, network, network.snapshot()
        return self._built[device][1:]

    def spec(self, schema: Schema) -> ModelSpec:
        network, initial = self.network(schema, runtime.CPU)
        self._require_fit(schema, network, initial)

        export = partial(self.export, schema)

        def restore(content: bytes) -> Model:
            network.load(initial)
            model_file.load_state(network, safetensors.torch.load(content))
            return network.snapshot()

        def initial_for(pilot: int) -> Model:
            seed = derive_seed(self.terms.seed, "initial weights", pilot)
            return self._build(schema, seed, runtime.CPU).snapshot() if pilot else initial

        warnings = (*self._batch_warnings(network), *convention.cautions(network.convention, schema))
        start = cache(partial(self.start, schema))
        return ModelSpec(
            initial, initial_for, start, network.sizes, network.digest, export, restore, warnings
        )

    def start(self, schema: Schema) -> Model:
        """The earlier model under `task.start_from`, and otherwise the initial weights."""
        if not (start := self.terms.task.start):
            return self.network(schema, runtime.CPU)[1]
        seed = derive_seed(self.terms.seed, "initial weights")
        return warm_start.weights_of(start, self._build(schema, seed, runtime.CPU))

    def export(
        self, schema: Schema, model: Model, decision: Decision | None = None, owner: str | None = None
    ) -> bytes:
        """The content of the model's file. A member's own model has an `owner`, and may have thresholds."""
        network, _ = self.network(schema, runtime.CPU)
        network.load(model)
        is_released = self.terms.edition == 1 and not self.terms.personal.enabled
        own = {"decision": decision, "owner": None if is_released else owner}
        return model_file.export(network, self._card(schema).model_copy(update=own))

    def _build(self, schema: Schema, seed: int, device: torch.device) -> Network:
        card = self._card(schema)
        factory = models.BUILT_IN.get(card.model) or self.plugins.find(card.model)
        with runtime.seeded(seed), runtime.repeatable(self.terms.training.threads):
            return model_file.build(card, factory, device, self.plugins.folder)

    def _card(self, schema: Schema) -> ModelCard:
        task = self.terms.task
        return ModelCard(
            model=task.model_for(schema.form),
            options=task.options_for(schema.form),
            data_schema=schema,
            edition=self.terms.edition,
        )

    def _batch_warnings(self, network: Network) -> tuple[str, ...]:
        size = self.terms.training.hyperparameters().batch_size
        if size >= _STEADY_BATCH or not network.normalises_batches:
            return ()
        return (
            f"BatchNorm on batches of {size} can make training so unsteady that benefit is mostly noise. "
            f"Raise training.batch_size to {_STEADY_BATCH} or more, or use GroupNorm or LayerNorm.",
        )

    def _require_fit(self, schema: Schema, network: Network, initial: Model) -> None:
        problems = list(stacking.problems(self.terms, self.plugins, network, initial))
        if initial.buffers.size and (reason := self.terms.appraisal.facts.without_buffers):
            problems.append(
                f"appraisal.method: {reason}, and this model also "
                'has buffers, such as BatchNorm\'s statistics; use "probe"'
            )
        if isinstance(weights := self.terms.training.class_weights, Mapping):
            problems += [
                f'training.class_weights: there is no class "{name}"; they are {", ".join(schema.classes)}'
                for name in weights
                if name not in schema.classes
            ]
        if problems:
            raise InputError(*problems)
