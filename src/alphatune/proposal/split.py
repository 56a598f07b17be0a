"""`split`: one data set into a file for each member."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.readers import open_file, parquet
from alphatune.data.readers.npz import npz_arrays
from alphatune.data.table import Table
from alphatune.errors import InputError
from alphatune.mechanism.randomness import stream
from alphatune.records.files import DEVICE_NAMES
from alphatune.schema import fold, natural
from alphatune.terms.keys import MAX_MEMBERS
from alphatune.wording import listed

if TYPE_CHECKING:
    from alphatune.data.table import Table


MISSING_OWNER = "(missing)"
_WAYS = ("class", "dirichlet", "column", "random")

Shares = dict[str, NDArray[Any]]
"""The places of the rows, by member or by value."""
_DIRICHLET_DRAWS = 100
_BANDS = 10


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
    from alphatune.data.readers import read_source
    from alphatune.data.table import Reading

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
    from alphatune.data.cells import MISSING, read_cells
    from alphatune.tasks.classification.labels import NO_LABEL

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


def at_random(rows: NDArray[Any], members: int, random: np.random.Generator) -> Shares:
    return _numbered(np.array_split(random.permutation(rows), members))


def by_class(holders: Shares, members: int, classes: Sequence[Sequence[object]] | None) -> Shares:
    """Later members get the spare classes: ten among three are 0-2, 3-5 and 6-9."""
    from alphatune.data.cells import canonical

    names = list(holders)
    if not classes and len(names) < members:
        raise InputError(f"members: {len(names)} classes cannot be divided among {members} members.")
    ends = [len(names) * number // members for number in range(members + 1)]
    groups = [names[start:end] for start, end in pairwise(ends)]
    if classes:
        groups = [[canonical(str(name)) for name in group] for group in classes]
        given = [name for group in groups for name in group]
        if len(set(given)) < len(given) or not holders.keys() >= set(given) or not all(groups):
            raise InputError(f"classes: give each member some of {listed(names, 30)}, and none twice.")
    return _numbered([np.concatenate([holders[name] for name in group]) for group in groups])


def by_dirichlet(
    holders: Shares, members: int, alpha: float, min_rows: int, random: np.random.Generator
) -> Shares:
    """Draw again until every member has enough rows. A label that seldom repeats is shared by its deciles."""
    if len(holders) > sum(map(len, holders.values())) / 2:
        holders = _deciles(holders)
    sizes = np.array([len(part) for part in holders.values()], int)
    for _ in range(_DIRICHLET_DRAWS):
        counts = random.multinomial(sizes, random.dirichlet([alpha] * members, len(sizes)))
        if counts.sum(axis=0).min() >= min_rows:
            pieces = [
                np.split(random.permutation(part), np.cumsum(count)[:-1])
                for part, count in zip(holders.values(), counts, strict=True)
            ]
            return _numbered([np.concatenate(parts) for parts in zip(*pieces, strict=True)])
    raise InputError(
        f"alpha: {_DIRICHLET_DRAWS} draws at {alpha} all left one of {members} members with under {min_rows} "
        f"of the {sizes.sum():,} rows. Raise alpha, or lower the members or the minimum of rows."
    )


def _deciles(holders: Shares) -> Shares:
    if not all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?", value) for value in holders):
        raise InputError(
            "label: its values are not numbers, and too few repeat for them to be classes. "
            "Check the label, or split by `random` or by `column`."
        )
    ordered = np.concatenate([holders[value] for value in sorted(holders, key=float)])
    return _numbered(np.array_split(ordered, _BANDS))


def _numbered(parts: list[NDArray[Any]]) -> Shares:
    return {f"member-{number:0{len(str(len(parts)))}}": part for number, part in enumerate(parts, start=1)}


@dataclass(frozen=True)
class Export:
    suffix: str
    write: Callable[[BinaryIO, NDArray[Any]], None]


def export_for(path: Path, table: Table, label: str, without: str | None = None) -> Export:
    """Text stays text and keeps its separator, which says how its decimals are to be read."""
    frame = table.frame.drop(columns=[fold(without)] if without else []).rename(columns=table.titles)
    if table.delimiter:
        return Export(
            ".tsv" if table.delimiter == "\t" else ".csv", partial(_write_text, frame, table.delimiter)
        )
    if path.is_dir():
        return Export(".parquet", partial(_parquet, frame, isinstance(frame.iloc[0, 0], Path)))
    suffix, file = open_file(table.origin, path)
    with file:
        if suffix == ".npz":
            return Export(".npz", partial(_npz, npz_arrays(table.origin, file, label)))
    if suffix in (*parquet.SUFFIXES, ".feather"):
        return Export(".parquet", partial(_parquet, frame, False))
    # Only JSON lets one column hold both numbers and words, as a worksheet's may.
    return Export(".jsonl", partial(_json_lines, frame))


def _write_text(frame: pd.DataFrame, delimiter: str, file: BinaryIO, rows: NDArray[Any]) -> None:
    frame.iloc[rows].to_csv(file, sep=delimiter[0], index=False, lineterminator="\n")


def _parquet(frame: pd.DataFrame, has_image_files: bool, file: BinaryIO, rows: NDArray[Any]) -> None:
    part = frame.iloc[rows]
    if has_image_files:
        images = [{"bytes": path.read_bytes(), "path": name} for name, path in part.iloc[:, 0].items()]
        part = part.iloc[:, 1:].assign(image=pd.Series(images, part.index))
    part.to_parquet(file, index=False)


def _npz(arrays: tuple[Any, Any], file: BinaryIO, rows: NDArray[Any]) -> None:
    np.savez_compressed(file, x=arrays[0][rows], y=arrays[1][rows])


def _json_lines(frame: pd.DataFrame, file: BinaryIO, rows: NDArray[Any]) -> None:
    part = frame.iloc[rows]
    for record in part.astype(object).where(part.notna(), None).to_dict("records"):
        file.write(json.dumps(record, default=str).encode() + b"\n")
