"""The commands that work on data files and finished runs."""

import shlex
import sys
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import alphatune
from alphatune.cli.options import (
    Columns,
    Dates,
    DecimalMark,
    Delimiter,
    Encoding,
    File,
    RunDirectory,
    Sheet,
    names,
    reading_options,
)

Label = Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]


def init(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="A file, folder or database URL for each member.")
    ],
    label: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The column to predict. Give it again for each of several."),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The market file to write.")] = Path("market.toml"),
    kind: Annotated[
        str | None,
        Option("--kind", metavar="KIND", help="The kind of task, such as regression, if not as proposed."),
    ] = None,
    event: Annotated[
        str | None, Option(metavar="COLUMN", help="For survival: whether the event was seen.")
    ] = None,
    event_value: Annotated[
        list[str] | None, Option(metavar="VALUE", help="A value that means the event, if that is in doubt.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that only seems to give the label away.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="How much each row counts.")] = None,
    distribution: Annotated[
        str | None,
        Option(metavar="NAME", help="For a regression: poisson, tweedie or normal, if not as proposed."),
    ] = None,
    exposure: Annotated[
        str | None,
        Option(metavar="COLUMN", help='What a count or an amount is proportional to, or "" for nothing.'),
    ] = None,
    columns: Columns = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME=A,B,...", help="A class and the labels that mean it."),
    ] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    decimal: DecimalMark = None,
    dates: Dates = None,
    sheet: Sheet = None,
    query: Annotated[
        list[str] | None,
        Option(metavar="SQL", help="The SELECT for a database. Give one for all of them, or one for each."),
    ] = None,
    epsilon: Annotated[float | None, Option(help="Make the market private, with this budget.")] = None,
    text: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help='A column of free text, if not as proposed. Give it for each, or "" for none.',
        ),
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="MODEL", help="The hub name or folder of a model to embed the text.")
    ] = None,
    base_model: Annotated[
        str | None, Option(metavar="MODEL", help="The hub name or folder of a language model to adapt.")
    ] = None,
    start_from: Annotated[
        Path | None, Option(metavar="DIR", help="A run directory or a model file to continue from.")
    ] = None,
) -> None:
    """Look at the members' files and write a commented market file."""
    meanings = {
        name: names(labels) or [name] for name, _, labels in (c.partition("=") for c in classes or [])
    }
    reading = reading_options(encoding, delimiter, decimal, sheet)
    reading["dates"] = dates
    path = alphatune.init(
        files,
        label or "label",
        out,
        kind=kind,
        base_model=base_model,
        event=event,
        event_values=event_value or (),
        keep=keep or (),
        weight=weight,
        distribution=distribution,
        exposure=exposure,
        columns=names(columns),
        classes=meanings or None,
        query=query,
        epsilon=epsilon,
        text=[name for name in text if name] if text else None,
        encoder=encoder,
        start_from=start_from,
        **reading,
    )
    free = next(name for name in chain(["run"], (f"run-{n}" for n in count(2))) if not Path(name).exists())
    print(f"Wrote {path}. Read it, and then: alphatune run {shlex.quote(str(path))} --out {free}")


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
        **reading_options(encoding, delimiter, decimal, sheet),
    )
    for name, path in division.files.items():
        print(f"{path}: {division.rows[name]:,} rows")
    for owner, lost in division.left_out.items():
        print(f"left out {lost:,} rows of {owner!r}", file=sys.stderr)
