"""Agreeing the inputs of a table."""

from collections.abc import Iterator
from typing import Any

from alphatune.coordinator.agreement.base import Comparison, Profiles, mean_and_deviation
from alphatune.coordinator.agreement.forms.encoders import agree_encoder, encoder_digest, encoder_mismatches
from alphatune.coordinator.agreement.forms.features import agree_features, column_names
from alphatune.coordinator.agreement.forms.ramps import with_ramps
from alphatune.problems import Problems
from alphatune.schema import ColumnProfile, Feature, Profile, Schema
from alphatune.terms import TaskTerms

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
    return kind + (", missing flag" if feature.flag_missing else "")


def _column(view: ColumnProfile | None) -> str:
    if view is None:
        return "absent"
    if view.kind == "free_text":
        return "empty" if view.is_blank else "free text" + (", gaps" if view.has_missing else "")
    if view.kind not in ("number", "category"):
        return view.kind
    summary = mean_and_deviation(view.moments) if view.kind == "number" else f"{len(view.categories)} common"
    return summary + (", gaps" if view.has_missing else "")
