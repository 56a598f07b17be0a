"""The commands that use a finished model."""

import io
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import alphatune
from alphatune.cli.options import Dates, DecimalMark, Delimiter, Encoding, Sheet, reading_options
from alphatune.errors import InputError

ModelSource = Annotated[Path, Argument(metavar="DIR", help="A run directory, or a model file.")]
WhichModel = Annotated[
    Literal["personal", "solo", "delivered", "fedavg"] | None,
    Option(help="Which model: by default personal with --member, and otherwise delivered."),
]
Owner = Annotated[str | None, Option(metavar="NAME", help="Whose personal or solo model.")]
Factory = Annotated[str | None, Option(metavar="MODULE:NAME", help="A custom model's factory.")]
BaseModel = Annotated[
    str | None,
    Option(metavar="MODEL", help="The hub name or folder of a language model's base, if it has moved."),
]
Query = Annotated[str | None, Option(metavar="SQL", help="The SELECT that gives the rows of a database.")]
Recall = Annotated[float | None, Option(help="Flag enough rows to find this share of the positives.")]
Precision = Annotated[float | None, Option(help="Flag as many rows as keep this share of flags right.")]
Threshold = Annotated[float | None, Option(help="Flag the rows with at least this probability.")]
Encoder = Annotated[
    str | None, Option(metavar="MODEL", help="The hub name or folder of a text encoder that has moved.")
]
Renames = Annotated[
    list[str] | None, Option(metavar="OLD=NEW", help="Read the file's column OLD as the model's NEW.")
]
Missing = Annotated[
    list[str] | None, Option(metavar="VALUE", help="A value that the file writes for a missing cell.")
]
AllowUnusual = Annotated[
    bool, Option("--allow-unusual", help="Predict even if a column is empty, unknown or on another scale.")
]


def predict(
    source: ModelSource,
    file: Annotated[str, Argument(metavar="FILE", help="A data file, a folder, or a database URL.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write to this .csv, .xlsx or .parquet file instead.")
    ] = None,
    model: WhichModel = None,
    member: Owner = None,
    factory: Factory = None,
    recall: Recall = None,
    precision: Precision = None,
    threshold: Threshold = None,
    encoder: Encoder = None,
    base_model: BaseModel = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    sheet: Sheet = None,
    query: Query = None,
    rename: Renames = None,
    missing: Missing = None,
    allow_unusual: AllowUnusual = False,
) -> None:
    """Write predictions for new rows as CSV on standard output."""
    from alphatune.serving import prediction_files

    if out:
        prediction_files.require_writable(out, Path(file))
    options = reading_options(encoding, delimiter, decimal, sheet)
    options |= _new_rows_options(dates, query, rename, missing, encoder)
    options |= {"recall": recall, "precision": precision, "threshold": threshold}
    trained = alphatune.load_model(source, model, factory, member=member, base_model=base_model)
    frame = trained.predict(file, allow_unusual=allow_unusual, **options)
    if trained.classes and "prediction" in frame:
        frame["prediction"] = frame["prediction"].map(
            {typed: text for text, typed in trained.classes.items()}
        )
    if out:
        prediction_files.write_predictions(frame, out)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale's encoding may lack a class's letters.
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(prediction_files.as_csv(frame).decode())


def evaluate(
    source: Annotated[Path, Argument(metavar="DIR", help="A run directory, or a member's own directory.")],
    out: Annotated[Path, Option(metavar="PAGE.html", help="The page to write.")],
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Labelled rows. By default, the member's test rows.")
    ] = None,
    member: Annotated[str | None, Option(metavar="NAME", help="Whose final model.")] = None,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="[LABEL=]COLUMN", help="The column with the predictions of the model in use today."),
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Give the scores by the values of this column.")
    ] = None,
    period: Annotated[str | None, Option(metavar="COLUMN", help="The column that dates the rows.")] = None,
    factory: Factory = None,
    encoder: Encoder = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    sheet: Sheet = None,
    query: Query = None,
    rename: Renames = None,
    missing: Missing = None,
    allow_unusual: AllowUnusual = False,
) -> None:
    """Write a page on a member's final model for a model-risk committee. Nothing leaves this machine."""
    from alphatune.report.notation import visible

    options = reading_options(encoding, delimiter, decimal, sheet)
    options |= _new_rows_options(dates, query, rename, missing, encoder)
    options |= {"allow_unusual": allow_unusual, "by": by or (), "period": period}
    found = alphatune.evaluate(
        source, file, member=member, out=out, baseline=_baseline(baseline or []), factory=factory, **options
    )
    for line in (found.verdict, *found.figures, *(f"- {concern}" for concern in found.concerns)):
        print(visible(line))
    print(f"Wrote {out}.")


def _baseline(given: list[str]) -> str | dict[str, str] | None:
    """One column by itself, or a column for each class or label."""
    if len(given) < 2:
        return given[0] if given else None
    if plain := [each for each in given if "=" not in each]:
        raise InputError(f"--baseline {plain[0]}: with several columns, say whose each is, as in high=p_high")
    return {label: column for label, _, column in (each.rpartition("=") for each in given)}


def _new_rows_options(
    dates: str | None,
    query: str | None,
    rename: list[str] | None,
    missing: list[str] | None,
    encoder: str | None,
) -> dict[str, object]:
    """The options with which `predict` and `evaluate` both read rows for a trained model."""
    renamed = dict(map(_old_and_new, rename or []))
    return {"dates": dates, "query": query, "rename": renamed, "missing": missing, "encoder": encoder}


def _old_and_new(rename: str) -> tuple[str, str]:
    old, equals, new = rename.rpartition("=")
    if not (old and equals and new):
        raise InputError(f"--rename {rename}: give the file's name and then the model's, as in Alter=age")
    return old, new


def export(
    source: ModelSource,
    out: Annotated[
        Path, Option(metavar="FILE", help="The file to write, such as model.onnx, or a folder for adapters.")
    ],
    model: WhichModel = None,
    member: Owner = None,
    factory: Factory = None,
    like: Annotated[
        str | None, Option(metavar="FILE", help="Name the inputs as this data file names its columns.")
    ] = None,
    query: Query = None,
    recall: Recall = None,
    precision: Precision = None,
    threshold: Threshold = None,
    base_model: BaseModel = None,
) -> None:
    """Write a model as ONNX that takes raw columns, or a language model's adapters as a PEFT folder."""
    from alphatune.wording import listed

    trained = alphatune.load_model(source, model, factory, member=member, base_model=base_model)
    written = trained.export(
        out, like=like, query=query, recall=recall, precision=precision, threshold=threshold
    )
    print(f"Wrote {written.path}.")
    groups: dict[str, list[str]] = {}
    for name, shape, meaning in written.inputs:
        groups.setdefault(f"Inputs of {shape} ({meaning})", []).append(name)
    for name in written.outputs:
        groups.setdefault("Outputs", []).append(name)
    for heading, names in groups.items():
        print(f"{heading}: {listed(map(repr, names), 12)}")
    for note in written.notes:
        print(note)
