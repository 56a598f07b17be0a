"""Building the network that the terms describe."""

from collections.abc import Mapping
from functools import cache, partial

import safetensors.torch
import torch

from alphatune import torch_runtime
from alphatune.errors import InputError
from alphatune.inputs import model_for, options_for
from alphatune.learners.network import built_in, model_file, signature
from alphatune.learners.network.correction import Correction
from alphatune.learners.network.memory import largest_workload, require_room
from alphatune.learners.network.network import Network
from alphatune.learners.network.sizes import Size, planned_size
from alphatune.mechanism.randomness import derive_seed
from alphatune.methods import appraisal_of
from alphatune.protocol.forest import network_of
from alphatune.protocol.model import Model, ModelSpec
from alphatune.records.model_card import ModelCard, OwnerData
from alphatune.schema import Schema
from alphatune.schema.thresholds import Decision
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins
from alphatune.terms.start import Start

_STEADY_BATCH = 16

_REMEDY = "Build the same model as then, or remove task.start_from to start afresh"


class ModelBuilder:
    """Builds each network once. Members in one process share it, as every task loads its own weights."""

    def __init__(self, terms: Terms, plugins: Plugins) -> None:
        self.terms, self.plugins = terms, plugins
        self._built: dict[torch.device, tuple[Schema, Network, Model]] = {}

    def network(self, schema: Schema, device: torch.device) -> tuple[Network, Model]:
        """The network and its initial weights."""
        if device not in self._built or self._built[device][0] != schema:
            require_room(self.terms.task, schema.form, self._planned_size(schema))
            network = self._build(schema, derive_seed(self.terms.seed, "initial weights"), device)
            self._built[device] = schema, network, network.snapshot()
        return self._built[device][1:]

    def operator_spec(self, schema: Schema) -> ModelSpec:
        """`spec`, for the process that runs the market and so must hold every pilot, shadow or candidate."""
        task, workload = self.terms.task, largest_workload(self.terms, self.plugins)
        require_room(task, schema.form, self._planned_size(schema), workload)
        spec = self.spec(schema)
        require_room(task, schema.form, Size(sum(spec.sizes)), workload)
        return spec

    def spec(self, schema: Schema) -> ModelSpec:
        network, initial = self.network(schema, torch_runtime.CPU)
        self._require_fit(schema, initial)

        export = partial(self.export, schema)

        def restore(content: bytes) -> Model:
            network.load(initial)
            return model_file.load_model(network, safetensors.torch.load(content), self._card(schema).model)

        def initial_for(pilot: int) -> Model:
            seed = derive_seed(self.terms.seed, "initial weights", pilot)
            return self._build(schema, seed, torch_runtime.CPU).snapshot() if pilot else initial

        warnings = (*self._batch_warnings(network), *signature.cautions(network.signature, schema))
        earlier = cache(partial(self.earlier, schema))
        start = cache(lambda: network_of(earlier()))
        return ModelSpec(
            initial, initial_for, start, earlier, network.sizes, network.digest, export, restore, warnings
        )

    def earlier(self, schema: Schema) -> Model:
        """The earlier model under `task.start_from`, and otherwise the initial weights."""
        if not (start := self.terms.task.start):
            return self.network(schema, torch_runtime.CPU)[1]
        seed = derive_seed(self.terms.seed, "initial weights")
        return weights_of(start, self._build(schema, seed, torch_runtime.CPU))

    def export(
        self,
        schema: Schema,
        model: Model,
        decision: Decision | None = None,
        owner: str | None = None,
        data: OwnerData | None = None,
        correction: Correction | None = None,
    ) -> bytes:
        """The content of the model's file. A member's own model has an `owner`, and may have thresholds."""
        network, _ = self.network(schema, torch_runtime.CPU)
        network.load(model)
        own: dict[str, object] = {"decision": decision, "owner": owner, "owner_data": data or OwnerData()}
        if correction:
            widened = schema.with_features((*schema.features, *correction.features))
            own |= {"data_schema": widened, "private_columns": len(correction.features)}
        return model_file.export(network, self._card(schema).model_copy(update=own), model, correction)

    def _build(self, schema: Schema, seed: int, device: torch.device) -> Network:
        card = self._card(schema)
        factory = built_in.BUILT_IN.get(card.model) or self.plugins.find(card.model)
        with torch_runtime.seeded(seed), torch_runtime.repeatable(self.terms.training.threads):
            return model_file.build(card, factory, device, self.plugins.folder)

    def _card(self, schema: Schema) -> ModelCard:
        task = self.terms.task
        return ModelCard(
            model=model_for(task, schema.form),
            options=options_for(task, schema.form),
            data_schema=schema,
        )

    def _planned_size(self, schema: Schema) -> Size:
        return planned_size(self.terms.task, schema.form, schema.input_shape, schema.outputs)

    def _batch_warnings(self, network: Network) -> tuple[str, ...]:
        size = self.terms.training.hyperparameters().batch_size
        if size >= _STEADY_BATCH or not network.normalises_batches:
            return ()
        return (
            f"BatchNorm on batches of {size} can make training so unsteady that benefit is mostly noise. "
            f"Raise training.batch_size to {_STEADY_BATCH} or more, or use GroupNorm or LayerNorm.",
        )

    def _require_fit(self, schema: Schema, initial: Model) -> None:
        problems = []
        if initial.buffers.size and (reason := appraisal_of(self.terms).without_buffers):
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


def weights_of(start: Start, network: Network) -> Model:
    """`network` is a new one of this market's, since loading the file would also change frozen tensors."""
    saved, own, digest = safetensors.torch.load(start.content()), network.state_dict(), network.digest
    try:
        model = model_file.load_model(network, saved, start.model)
    except RuntimeError as error:
        shapes = [{n: tuple(t.shape) for n, t in s.items() if hasattr(t, "shape")} for s in (saved, own)]
        name = next((n for n in sorted(shapes[0] | shapes[1]) if shapes[0].get(n) != shapes[1].get(n)), "")
        was, now = (each.get(name, "absent") for each in shapes)
        raise InputError(
            f'task.start_from: the earlier model, "{start.model}" with the options {start.options}, does not '
            f"fit this market's: the tensor {name} was {was} and is now {now}. {_REMEDY}"
        ) from error
    del network.digest  # It is cached.
    if network.digest != digest:
        raise InputError(
            "task.start_from: the earlier model's frozen tensors are not those that the factory gives, and "
            f"frozen tensors do not travel. If they are random, keep the earlier seed. {_REMEDY}"
        )
    return model
