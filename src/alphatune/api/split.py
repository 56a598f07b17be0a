"""`split`: one data set into a file for each member."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from alphatune.api.shares import Shares, at_random, by_class, by_dirichlet
from alphatune.errors import InputError
from alphatune.mechanism.randomness import stream
from alphatune.records.files import DEVICE_NAMES
from alphatune.schema import fold, natural
from alphatune.terms.keys import MAX_MEMBERS

if TYPE_CHECKING:
    from alphatune.member.data.export import Export
    from alphatune.member.data.table import Table

MISSING_OWNER = "(missing)"
_WAYS = ("class", "dirichlet", "column", "random")


@dataclass(frozen=True)
class Division:
    """`left_out` counts the rows of each owner that was too small, and under "(missing)" those with none."""

    files: dict[str, Path]
    rows: dict[str, int]
    left_out: dict[str, int]


def split(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    label: str = "label",
    by: Literal["class", "dirichlet", "column", "random"] = "dirichlet",
    members: int = 3,
    column: str | None = None,
    alpha: float = 0.5,
    classes: Sequence[Sequence[object]] | None = None,
    seed: int = 0,
    rows: int | None = None,
    min_rows: int = 50,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
) -> Division:
    """Divide `file`, or a random subset of `rows` rows of it, among members in the folder `out`.

    By `class`, each member gets a run of the classes, or one of the groups in `classes`. By `dirichlet`,
    each class is shared in proportions drawn with `alpha`: the smaller it is, the more the members differ.
    A label that is a quantity is shared by its deciles. By `column`, each value of `column` is a member, and
    the files leave that column out. By `random`, the members get equal shares, whatever the label.
    """
    from alphatune.member.data.export import export_for
    from alphatune.member.data.readers import read_source
    from alphatune.member.data.table import Reading

    _check_arguments(by, members, column, alpha, classes, rows, min_rows)
    key = column or label
    reading = Reading(key, tuple(columns) if columns else None, encoding, delimiter, decimal, sheet)
    table = read_source(file, reading)
    random = stream(seed, "division")
    chosen = np.sort(random.permutation(len(table))[:rows])
    if by == "random":
        shares, missing = at_random(chosen, members, random), 0
    else:
        shares, missing = _rows_by_value(table, key, chosen, decimal, is_label=not column)
    if by == "class":
        shares = by_class(shares, members, classes)
    elif by == "dirichlet":
        shares = by_dirichlet(shares, members, alpha, min_rows, random)
    kept = {owner: np.sort(part) for owner, part in shares.items() if len(part) >= min_rows}
    if not 2 <= len(kept) <= MAX_MEMBERS:
        raise InputError(
            f"{file}: {len(kept):,} of {len(shares):,} members would have the minimum of {min_rows} rows, "
            f"and a market has 2 to {MAX_MEMBERS}. Divide it another way, or change the minimum."
        )
    left_out = {owner: len(part) for owner, part in shares.items() if owner not in kept}
    named = dict(zip(_file_names(list(kept)), kept.values(), strict=True))
    export = export_for(Path(file), table, label, column if fold(key) != fold(label) else None)
    files = _write(Path(out), named, export)
    counts = {name: len(part) for name, part in named.items()}
    return Division(files, counts, left_out | ({MISSING_OWNER: missing} if missing else {}))


def _check_arguments(
    by: str, members: int, column: str | None, alpha: float, classes: object, rows: int | None, min_rows: int
) -> None:
    faults = {
        f"by: {by!r} is none of class, dirichlet, column and random.": by not in _WAYS,
        f"members: {members} is not from 2 to {MAX_MEMBERS}.": not 2 <= members <= MAX_MEMBERS,
        "column: name the column that says who owns each row.": by == "column" and not column,
        f"column: it applies only when splitting by column, not by {by}.": by != "column" and column,
        f"classes: they apply only when splitting by class, not by {by}.": by != "class" and classes,
        f"alpha: {alpha} is not from 0.001 to 1,000,000.": not 1e-3 <= alpha <= 1e6,
        f"rows: {rows} is not a positive number.": rows is not None and rows < 1,
        f"min_rows: {min_rows} is not a positive number.": min_rows < 1,
    }
    if any(faults.values()):
        raise InputError(*(fault for fault, applies in faults.items() if applies))


def _rows_by_value(
    table: "Table", key: str, chosen: NDArray[Any], decimal: str | None, is_label: bool
) -> tuple[Shares, int]:
    """The chosen rows that hold each value, in natural order, and the number that hold none."""
    from alphatune.member.data.cells import MISSING, read_cells
    from alphatune.member.data.kinds.classes import NO_LABEL

    if fold(key) not in table.titles:
        remedy = "Check the name, or give the names of the columns if there is no header."
        raise InputError(table.lacks(key, "to split by", remedy))
    codes, texts = read_cells([table], [fold(key)], decimal)[fold(key)].categories()
    ordered = chosen[np.argsort(codes[chosen], kind="stable")]
    present, starts = np.unique(codes[ordered], return_index=True)
    found = {texts[code]: part for code, part in zip(present, np.split(ordered, starts[1:]), strict=True)}
    named = sorted(found.keys() - (NO_LABEL if is_label else MISSING), key=natural)
    return {text: found[text] for text in named}, len(chosen) - sum(len(found[text]) for text in named)


def _file_names(owners: list[str]) -> list[str]:
    """Names that are distinct, stay inside one folder, and are legal on every system."""
    names: list[str] = []
    for owner in owners:
        stem = re.sub(r"\W+", "-", owner)[:50].strip("-") or "member"
        stem = f"{stem}-member" if DEVICE_NAMES.fullmatch(stem) else stem
        spare = (stem, *(f"{stem}-{number}" for number in range(2, len(names) + 2)))
        names.append(next(name for name in spare if name not in names))
    return names


def _write(out: Path, shares: Mapping[str, NDArray[Any]], export: "Export") -> dict[str, Path]:
    files = {name: out / f"{name}{export.suffix}" for name in shares}
    if taken := [path for path in files.values() if os.path.lexists(path)]:
        raise InputError(
            *(f"{path}: it exists already. Remove it, or choose another folder." for path in taken)
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, path in files.items():
            with path.open("xb") as file:
                export.write(file, shares[name])
    except OSError as error:
        raise InputError(f"{out}: the files cannot be written there ({error.strerror}).") from None
    return files
