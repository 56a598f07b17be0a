"""Making a private member ready. Whatever its rows can make fail fails here, before it answers anything."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune import torch_runtime
from alphatune.data.splits import FEWEST_HELD_OUT, SHARES, Split
from alphatune.errors import InputError
from alphatune.extras import require_extra
from alphatune.inputs import model_for
from alphatune.learners.network import preflight, signature
from alphatune.learners.network.builder import ModelBuilder
from alphatune.learners.network.learner import Learner
from alphatune.learners.network.network import Network
from alphatune.learners.network.scoring import outputs_for
from alphatune.market_file import privacy
from alphatune.market_file.privacy import declared_schema
from alphatune.privacy import declarations, parts, periods
from alphatune.privacy.gradients import RowGradients
from alphatune.privacy.parts import Layout, Parts
from alphatune.privacy.sums import Units
from alphatune.problems import Problems
from alphatune.rows.batches import Rows, copy_rows
from alphatune.rows.member_data import MemberData
from alphatune.schema import Profile, RowCounts, Schema
from alphatune.tasks import KINDS
from alphatune.terms import MemberConfig, Terms
from alphatune.wording import gist


@dataclass(frozen=True)
class _Source:
    """One source's rows, with the part, the unit and the lot for `appraisal.sample` of each."""

    rows: Rows
    indices: NDArray[Any]
    part_of: NDArray[Any]
    unit_of: NDArray[Any]
    sample_lots: NDArray[Any]


@dataclass(frozen=True)
class Opened:
    learner: Learner
    """Its rows are split by part. It serves the work that stays at home."""
    layout: Layout
    profile: Profile
    """The declarations and the expected row counts."""
    warnings: tuple[str, ...]
    _sources: Mapping[Split, _Source]

    def units(self, wanted: Parts, sample: float = 1.0) -> Units:
        """The rows of some parts, which all lie in one source."""
        source = self._sources[self.layout.source_of(wanted)]
        chosen = np.flatnonzero(np.isin(source.part_of, wanted) & (source.sample_lots < sample))
        chosen = chosen[np.argsort(source.unit_of[chosen], kind="stable")]
        rows = Rows(lambda batch: source.rows.take(chosen[batch]), copy_rows(source.rows.targets, chosen))
        unit_of = np.unique(source.unit_of[chosen], return_inverse=True)[1]
        return Units(rows, unit_of, are_groups=self.learner.data.groups is not None)


def open_private(name: str, config: MemberConfig, builder: ModelBuilder) -> Opened:
    """Raises `InputError` with all that must be declared or changed, in the terms, the data or the model."""
    terms, problems, data = builder.terms, Problems(), None
    problems.add(*privacy.problems(terms))
    if KINDS[terms.task.kind].has_base_model:  # No declaration would help, so the data is not read.
        raise InputError(*problems.found[:1])
    with problems.gathering():
        require_extra("dp_accounting", "privacy", "[privacy]")
    with problems.gathering():
        data = declarations.read(name, config, terms, builder.plugins.folder, problems)
        profile = declarations.declared_profile(data.profile, terms.task)
        problems.add(*mixes_rows(builder, profile))
    problems.refuse()
    assert data
    schema, layout = declared_schema(terms.task, profile), Layout(data.given)
    sources = _deal(name, data, schema, layout, terms)
    splits = {split: _indices(name, sources, layout, split, terms) for split in SHARES}
    data = _bound_to_parts(data, sources)
    try:
        device = torch_runtime.choose_device(config.device, model_for(terms.task, profile.form))
    except InputError as error:
        raise InputError(f"members.{name}: {error}") from error
    learner = Learner.of(name, replace(data, splits=splits), builder, schema, device, config.aim)
    with torch_runtime.repeatable(terms.training.threads):
        preflight_rows(learner, [source.rows for source in sources.values()])
    counts = RowCounts(**{split: layout.expected_rows(layout.of_split(split)) for split in SHARES})
    # The rows do not set the scale here, so the usual warnings about that would mislead.
    warnings = [warning for warning in data.warnings if "task.scaling" not in warning]
    warnings += declarations.doubts(name, sources["train"].rows, schema, terms.task)
    warnings += declarations.large_groups(name, sources["train"].unit_of)
    return Opened(learner, layout, profile.model_copy(update={"rows": counts}), tuple(warnings), sources)


def _deal(name: str, data: MemberData, schema: Schema, layout: Layout, terms: Terms) -> dict[Split, _Source]:
    """The key is public. The guarantee holds even against someone who knows every row's part."""
    sources, start = {}, 0
    for split, count in data.given.items():
        indices, start = np.arange(start, start + count), start + count
        rows = data.prepare(schema, indices)
        if rows.lazy:
            raise InputError(
                f"member {name}: its data set may give other inputs each time, which [privacy] cannot count; "
                "give the inputs as tensors"
            )
        units = indices if data.groups is None else data.groups[indices]
        key, is_record = str(terms.dividing_seed).encode(), parts.are_records(rows, schema)
        lots, shares = parts.lots(parts.row_hashes(rows), units, key, is_record), layout.shares(split)
        if split == "train" and terms.task.time and data.roles.time:
            earlier = parts.deal(lots[:, 0], {part: shares[part] for part in layout.of_split("train")})
            times = periods.row_times(data.roles.time, terms.task)[indices]
            part_of = periods.hold_out_latest(earlier, times, units, layout, terms.task)
        else:
            part_of = parts.deal(lots[:, 0], shares)
        sources[split] = _Source(rows, indices, part_of, units, lots[:, 1])
    return sources


def _bound_to_parts(data: MemberData, sources: Mapping[Split, _Source]) -> MemberData:
    """The data with a fingerprint that covers the dealing, since the budget is counted by part.

    Another machine or release may embed a text or resize an image a little otherwise. That would deal the
    row anew, and it would spend in two parts, so the run must not go on there.
    """
    dealt = b"".join(source.sample_lots.tobytes() + source.part_of.tobytes() for source in sources.values())
    fingerprint = hashlib.sha256(data.profile.fingerprint.encode() + dealt).hexdigest()
    return replace(data, profile=data.profile.model_copy(update={"fingerprint": fingerprint}))


def _indices(
    name: str, sources: Mapping[Split, _Source], layout: Layout, split: Split, terms: Terms
) -> NDArray[Any]:
    source = sources.get(split, sources["train"])
    indices = source.indices[np.isin(source.part_of, layout.of_split(split))]
    if len(indices) < (1 if split in sources and split == "test" else FEWEST_HELD_OUT):
        remedy = "Move the periods in `task.held_out_from`" if terms.task.time else "Add rows"
        raise InputError(
            f"member {name}: its rows are too few to leave {FEWEST_HELD_OUT} {split} rows under [privacy]. "
            f"{remedy}, or give the member `validation` and `test` data."
        )
    return np.asarray(indices)


def mixes_rows(builder: ModelBuilder, profile: Profile) -> list[str]:
    """The model is looked at even if declarations are missing, where it can be built without them."""
    with suppress(InputError, KeyError, ValueError):
        schema = declared_schema(builder.terms.task, profile)
        if builder.network(schema, torch_runtime.CPU)[0].normalises_batches:
            return ["task.model: BatchNorm mixes rows, which [privacy] forbids; use GroupNorm or LayerNorm"]
    return []


def preflight_rows(learner: Learner, sources: Sequence[Rows]) -> None:
    """Every row goes through the model, so that a mistake in the user's code shows before any answer."""
    before = _state(learner, sources[0])
    if found := preflight.problems(learner):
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
    with suppress(Exception), torch.no_grad():  # The preflight explains a failure that real rows share.
        network.load(learner.initial)
        inputs = signature.example(network.module, learner.schema, network.signature.integers_as)
        outputs = network.forward(inputs)
        targets = like.targets.new_zeros(len(inputs), *like.targets.shape[1:]).to(network.device)
        effect = network.flatten([outputs, learner.loss.for_training(outputs, targets)]).tobytes()
    return Network(network.module, network.device).digest, effect
