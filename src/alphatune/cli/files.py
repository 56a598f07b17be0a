"""The commands that work on data files and finished runs."""

import io
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import alphatune
from alphatune.cli.options import Columns, DecimalMark, Delimiter, Encoding, RunDirectory, Sheet, names
from alphatune.errors import InputError

Label = Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
File = Annotated[Path, Argument(metavar="FILE", help="A data file, or a folder of images.")]


def init(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="A file or image folder for each member.")],
    label: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The column to predict. Give it again for each of several."),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The market file to write.")] = Path("market.toml"),
    kind: Annotated[
        Literal["classification", "regression", "multilabel", "survival"] | None,
        Option(help="If not as proposed."),
    ] = None,
    event: Annotated[
        str | None, Option(metavar="COLUMN", help="For survival: 1 if seen, 0 if censored.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")] = None,
    columns: Columns = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME=A,B,...", help="A class and the labels that mean it."),
    ] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    epsilon: Annotated[float | None, Option(help="Make the market private, with this budget.")] = None,
) -> None:
    """Look at the members' files and write a commented market file."""
    meanings = {
        name: names(labels) or [name] for name, _, labels in (c.partition("=") for c in classes or [])
    }
    reading = _reading(encoding, delimiter, decimal, sheet)
    path = alphatune.init(
        files,
        label or "label",
        out,
        kind=kind,
        event=event,
        weight=weight,
        columns=names(columns),
        classes=meanings or None,
        epsilon=epsilon,
        **reading,
    )
    print(f"Wrote {path}. Read it, and then: alphatune run {path} --out run")


def verify(
    folder: RunDirectory,
    rule: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="A custom payment rule's function.")
    ] = None,
) -> None:
    """Recompute the payments from the ledger, and check the other files against it."""
    verification = alphatune.verify(folder, rule)
    for subject in verification.checked:
        print(f"checked      {subject}")
    for subject in verification.unchecked:
        print(f"not checked  {subject}")
    print(f"\nThe records agree with each other. The ledger's final hash is\n{verification.ledger_hash}")
    print("Compare it with your statement's. This does not show that members trained or scored honestly.")


def predict(
    folder: RunDirectory,
    file: File,
    model: Annotated[
        Literal["personal", "solo", "delivered", "fedavg"] | None,
        Option(help="Which model to apply: by default personal with --member, and otherwise delivered."),
    ] = None,
    member: Annotated[str | None, Option(metavar="NAME", help="Whose personal or solo model.")] = None,
    factory: Annotated[str | None, Option(metavar="MODULE:NAME", help="A custom model's factory.")] = None,
    recall: Annotated[
        float | None, Option(help="Flag enough rows to find this share of the positives.")
    ] = None,
    precision: Annotated[
        float | None, Option(help="Flag as many rows as keep this share of flags right.")
    ] = None,
    threshold: Annotated[float | None, Option(help="Flag the rows with at least this probability.")] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
) -> None:
    """Write predictions for new rows as CSV on standard output."""
    from alphatune.api.models import StoredModels
    from alphatune.records.store import read_state
    from alphatune.records.summary import spreadsheet

    reading = _reading(encoding, delimiter, decimal, sheet)
    frame = StoredModels(folder, read_state(folder)).predict(
        file,
        model,
        factory,
        member=member,
        recall=recall,
        precision=precision,
        threshold=threshold,
        **reading,
    )
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale's encoding may lack a class's letters.
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(spreadsheet([tuple(frame), *frame.itertuples(index=False)]).decode("utf-8-sig"))


def split(
    file: File,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the members' files.")],
    label: Label = "label",
    by: Annotated[
        Literal["class", "dirichlet", "column", "random"], Option(help="How to divide the rows.")
    ] = "dirichlet",
    members: Annotated[int, Option(help="How many members, unless by column.")] = 3,
    column: Annotated[str | None, Option(help="By column: the one that names each row's owner.")] = None,
    alpha: Annotated[float, Option(help="By Dirichlet: the smaller, the more members differ.")] = 0.5,
    classes: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="By class: one member's labels; give one each.")
    ] = None,
    rows: Annotated[int | None, Option(help="Use a random subset of so many rows.")] = None,
    min_rows: Annotated[int, Option(help="The fewest rows that a member may have.")] = 50,
    seed: int = 0,
    columns: Columns = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
) -> None:
    """Divide one data set among members, to try a market on it."""
    division = alphatune.split(
        file,
        out,
        label=label,
        by=by,
        members=members,
        column=column,
        alpha=alpha,
        classes=[names(group) or [] for group in classes] if classes else None,
        seed=seed,
        rows=rows,
        min_rows=min_rows,
        columns=names(columns),
        **_reading(encoding, delimiter, decimal, sheet),
    )
    for name, path in division.files.items():
        print(f"{path}: {division.rows[name]:,} rows")
    for owner, count in division.left_out.items():
        print(f"left out {count:,} rows of {owner!r}", file=sys.stderr)


def _reading(
    encoding: str | None, delimiter: str | None, decimal: str | None, sheet: str | None
) -> dict[str, Any]:
    if decimal not in (None, ".", ","):
        raise InputError(f'--decimal {decimal}: the decimal mark is "." or ","')
    return {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "sheet": sheet}
