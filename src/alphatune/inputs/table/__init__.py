"""Inputs that are the columns of a table, and how the members agree them."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from alphatune.inputs.form import InputForm
from alphatune.inputs.table.features import agree_features, column_names, with_ramps
from alphatune.problems import Problems
from alphatune.schema import MAX_FEATURES, ColumnProfile, Feature, Profile, Schema, TextEncoder
from alphatune.schema.usual import Usual
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles, mean_and_deviation
from alphatune.wording import by_member, listed

MOST_COLUMNS = 40
_FITTING = {
    "number": ("number", "identifier"),
    "date": ("date",),
    "category": ("category", "text"),
    "free_text": ("free_text",),
}


class TableInputs:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        encoder = agree_encoder(profiles, problems)
        features = with_ramps(agree_features(profiles, task, encoder, problems), profiles, task.ramps)
        features = tuple(_with_usual(feature, profiles) for feature in features)
        width = sum(feature.width for feature in features)
        return {"features": features, "input_shape": (width,), "encoder": encoder}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        yield from encoder_mismatches(profile, schema)
        for feature in schema.features:
            view = profile.columns.get(feature.name)
            if view is None:
                yield f"it lacks the column {feature.name!r} of the pinned schema"
            elif view.kind not in ("empty", *_FITTING[feature.kind]):
                found = view.reason or view.kind
                yield f"column {feature.name!r} is {found}, and is pinned as {feature.kind}"

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        rows = compare_columns(profiles, schema)
        if encoder := schema.encoder:
            rows.append(
                Comparison.of(
                    "encoder", encoder_digest(encoder), profiles, lambda p: encoder_digest(p.encoder)
                )
            )
        return rows


def _with_usual(feature: Feature, profiles: Profiles) -> Feature:
    views = (each.columns[feature.name] for each in profiles.values() if feature.name in each.columns)
    return feature.model_copy(update={"usual": Usual.at_any(view.usual for view in views)})


def compare_columns(profiles: Profiles, schema: Schema) -> list[Comparison]:
    def compare(name: str) -> Comparison:
        agreed = _feature(features.get(name), schema)
        return Comparison.of(name, agreed, profiles, lambda profile: _column(profile.columns.get(name)))

    features = {feature.name: feature for feature in schema.features}
    names = column_names(profiles)
    rows = [compare(name) for name in names[:MOST_COLUMNS]]
    if len(names) > MOST_COLUMNS:
        rows.append(Comparison.of(f"{len(names) - MOST_COLUMNS:,} more columns", "", profiles, lambda _: ""))
    return rows


def _feature(feature: Feature | None, schema: Schema) -> str:
    if feature is None:
        return "left out"
    if feature.kind == "free_text":
        return f"{'embedding' if schema.encoder else 'hashed words'} ({feature.size:,})"
    kind = f"category ({len(feature.categories)})" if feature.kind == "category" else feature.kind
    kind += f", hashed codes ({feature.buckets:,})" if feature.buckets else ""
    kind += f", {'/'.join(feature.spellings[:5])} apart" if feature.spellings else ""
    kind += f", {'/'.join(feature.missing[:5])} as missing" if feature.missing else ""
    return kind + (", missing flag" if feature.flag_missing else "")


def _column(view: ColumnProfile | None) -> str:
    if view is None:
        return "absent"
    if view.kind == "free_text":
        return "empty" if view.is_blank else "free text" + (", gaps" if view.has_missing else "")
    if view.kind not in ("number", "category"):
        return view.kind
    summary = mean_and_deviation(view.moments) if view.kind == "number" else f"{len(view.categories)} common"
    return summary + (", many rare" if view.many else "") + (", gaps" if view.has_missing else "")


def agree_encoder(profiles: Profiles, problems: Problems) -> TextEncoder | None:
    """The encoder that most members hold. Those who hold another are named."""
    held = {member: profile.encoder for member, profile in sorted(profiles.items())}
    usual = Counter(held.values()).most_common(1)[0][0]
    if differing := [member for member, encoder in held.items() if encoder != usual]:
        digests = by_member({member: encoder_digest(encoder) for member, encoder in held.items()})
        problems.add(
            f"task.encoder: the weights, tokenizer or settings at {listed(differing)} differ from the "
            f"others'. The digest is {digests}. Give every member a copy of the same folder, or download "
            "the model again."
        )
    return usual


def encoder_mismatches(profile: Profile, schema: Schema) -> Iterator[str]:
    if schema.encoder and not profile.encoder:
        yield f"the pinned schema needs the encoder {schema.encoder.name!r}, which `task.encoder` must name"
    elif not schema.has_encoder_of(profile):
        yield (
            f"the digest of its encoder is {encoder_digest(profile.encoder)}, and that of the pinned "
            f"schema's is {encoder_digest(schema.encoder)}"
        )


def encoder_digest(encoder: TextEncoder | None) -> str:
    return encoder.digest[:12] if encoder else "none"


FORM = InputForm(
    __name__,
    TableInputs(),
    allows_shape=lambda shape, _: math.prod(shape) <= MAX_FEATURES,
    default_model="mlp",
    bytes_per_input=4,
)
