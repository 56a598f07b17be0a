"""Making a private member ready. Whatever its rows can make fail fails here, before it answers anything."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.member.data import MemberData, Rows
from alphatune.member.data.batches import copy_rows
from alphatune.member.data.splits import FEWEST_HELD_OUT, SHARES, Split
from alphatune.member.learner import Learner
from alphatune.member.learning import runtime
from alphatune.member.learning.builder import ModelBuilder
from alphatune.member.privacy import accounting, declarations, parts, rehearsal
from alphatune.member.privacy.parts import Layout, Parts
from alphatune.member.privacy.sums import Units
from alphatune.problems import Problems
from alphatune.schema import Profile, RowCounts, Schema
from alphatune.terms import MemberConfig
from alphatune.terms.privacy import requirements
from alphatune.terms.privacy.declared import declared_schema


@dataclass(frozen=True)
class _Source:
    """One source's rows, with the part, the unit and the lot for `appraisal.sample` of each."""

    rows: Rows
    places: NDArray[Any]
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
    problems.add(*requirements.problems(terms))
    if terms.task.facts.is_language_model:  # No declaration would help, so the data is not read.
        raise InputError(*problems.found[:1])
    with problems.gathering():
        accounting.require_accountant()
    with problems.gathering():
        data = declarations.read(name, config, terms, builder.plugins.folder, problems)
        profile = declarations.declared_profile(data.profile, terms.task)
        problems.add(*rehearsal.mixes_rows(builder, profile))
    problems.refuse()
    assert data
    schema, layout = declared_schema(terms.task, profile), Layout(data.given)
    sources = _deal(name, data, schema, layout, terms.seed)
    splits = {split: _places(name, sources, layout, split) for split in SHARES}
    data = _bound_to_parts(data, sources)
    try:
        device = runtime.choose_device(config.device, terms.task.model_for(profile.form))
    except InputError as error:
        raise InputError(f"members.{name}: {error}") from error
    learner = Learner.of(name, replace(data, splits=splits), builder, schema, device, config.aim)
    with runtime.repeatable(terms.training.threads):
        rehearsal.rehearse(learner, [source.rows for source in sources.values()])
    counts = RowCounts(**{split: layout.expected_rows(layout.of_split(split)) for split in SHARES})
    # The rows do not set the scale here, so the usual warnings about that would mislead.
    warnings = [warning for warning in data.warnings if "task.scaling" not in warning]
    warnings += declarations.doubts(name, sources["train"].rows, schema, terms.task)
    warnings += declarations.large_groups(name, sources["train"].unit_of)
    return Opened(learner, layout, profile.model_copy(update={"rows": counts}), tuple(warnings), sources)


def _deal(name: str, data: MemberData, schema: Schema, layout: Layout, seed: int) -> dict[Split, _Source]:
    """The key is public. The guarantee holds even against someone who knows every row's part."""
    sources, start = {}, 0
    for split, count in data.given.items():
        places, start = np.arange(start, start + count), start + count
        rows = data.prepare(schema, places)
        if rows.lazy:
            raise InputError(
                f"member {name}: its data set may give other inputs each time, which [privacy] cannot count; "
                "give the inputs as tensors"
            )
        units = places if data.groups is None else data.groups[places]
        lots = parts.lots(parts.row_hashes(rows), units, f"{seed} {name}".encode())
        sources[split] = _Source(
            rows, places, parts.deal(lots[:, 0], layout.shares(split)), units, lots[:, 1]
        )
    return sources


def _bound_to_parts(data: MemberData, sources: Mapping[Split, _Source]) -> MemberData:
    """The data with a fingerprint that covers the dealing, since the budget is counted by part.

    Another machine or release may embed a text or resize an image a little otherwise. That would deal the
    row anew, and it would spend in two parts, so the run must not go on there.
    """
    dealt = b"".join(source.sample_lots.tobytes() for source in sources.values())
    fingerprint = hashlib.sha256(data.profile.fingerprint.encode() + dealt).hexdigest()
    return replace(data, profile=data.profile.model_copy(update={"fingerprint": fingerprint}))


def _places(name: str, sources: Mapping[Split, _Source], layout: Layout, split: Split) -> NDArray[Any]:
    source = sources.get(split, sources["train"])
    places = source.places[np.isin(source.part_of, layout.of_split(split))]
    if len(places) < (1 if split in sources and split == "test" else FEWEST_HELD_OUT):
        raise InputError(
            f"member {name}: its rows are too few to leave {FEWEST_HELD_OUT} {split} rows under [privacy]. "
            "Add rows, or give the member `validation` and `test` data."
        )
    return np.asarray(places)
