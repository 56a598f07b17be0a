"""The agreed schema beside what each member holds, as plain text for a table."""

from collections.abc import Callable, Mapping

from alphatune.coordinator.agreement.features import column_names
from alphatune.coordinator.agreement.findings import some
from alphatune.schema import ColumnProfile, Feature, Moments, Profile, Schema

MOST_COLUMNS = 40


def describe(profiles: Mapping[str, Profile], schema: Schema) -> tuple[list[str], list[list[str]]]:
    """A header and rows: what is described, how it was agreed, then one cell for each member."""
    members = sorted(profiles)

    def row(title: str, agreed: str, cell: Callable[[Profile], str]) -> list[str]:
        return [title, agreed, *(cell(profiles[member]) for member in members)]

    def column(name: str) -> list[str]:
        return row(name, _feature(features.get(name)), lambda profile: _column(profile.columns.get(name)))

    features = {feature.name: feature for feature in schema.features}
    names = column_names(profiles)
    rows = [row("rows", "train/validation/test", _counts), row(schema.label, _target(schema), _label)]
    if schema.form != "table":
        rows.append(row(schema.form, " x ".join(map(str, schema.input_shape)), _inputs))
    rows += map(column, names[:MOST_COLUMNS])
    if len(names) > MOST_COLUMNS:
        rows.append(row(f"{len(names) - MOST_COLUMNS:,} more columns", "", lambda _: ""))
    return ["", "agreed", *members], rows


def _counts(profile: Profile) -> str:
    return f"{profile.rows.train:,}/{profile.rows.validation:,}/{profile.rows.test:,}"


def _target(schema: Schema) -> str:
    if schema.classes:
        return f"label: {some(schema.classes, 10)}"
    return f"label: {schema.target_mean:.4g} ± {schema.target_scale:.3g}"


def _label(profile: Profile) -> str:
    return some((f"{name}: {rows:,}" for name, rows in profile.classes.items()), 4) or _spread(profile.target)


def _inputs(profile: Profile) -> str:
    if images := profile.images:
        return f"{'colour' if images.colour else 'grey'}, {images.height} x {images.width}"
    return profile.tensors.dtype if profile.tensors else ""


def _feature(feature: Feature | None) -> str:
    if feature is None:
        return "left out"
    kind = f"category ({len(feature.categories)})" if feature.kind == "category" else feature.kind
    return kind + (", missing flag" if feature.flag_missing else "")


def _column(view: ColumnProfile | None) -> str:
    if view is None:
        return "absent"
    if view.kind not in ("number", "category"):
        return view.kind
    summary = _spread(view.moments) if view.kind == "number" else f"{len(view.categories)} common"
    return summary + (", gaps" if view.has_missing else "")


def _spread(moments: Moments | None) -> str:
    return f"{moments.mean:.4g} ± {moments.variance**0.5:.3g}" if moments else "withheld"
