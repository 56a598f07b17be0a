"""A language model's texts as tokens, cut into the passages that are its rows.

A passage starts with the last token of the one before it, so every token of a text is predicted once.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column, read_weights
from alphatune.data.readers import read_source
from alphatune.data.readers.memory import as_one_column
from alphatune.data.splits import Split
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.reading import Features, FormReader, Indices, Sources, Take, left_out
from alphatune.problems import Problems
from alphatune.schema import Profile, Schema, TokenProfile, fold
from alphatune.terms import TaskTerms
from alphatune.wording import quoted

PADDING = -1
_USUAL_TOKENS = 256
_FEWEST_GROUPS = 10
"""With fewer texts than this, the passages of one text may go to different splits."""
_WEIGHT, _GROUP = "(passage weight)", "(passage group)"


@dataclass(frozen=True, eq=False)
class Passages:
    """The tokens of each row of a table."""

    profile: TokenProfile
    rows: Sequence[NDArray[Any]]


def cut_into_passages(
    given: Mapping[Split, Table], task: TaskTerms, reading: Reading, problems: Problems
) -> tuple[dict[Split, Table], TaskTerms]:
    """The tables with a row for each passage, and the task that reads them. Other tasks are left alone.

    The text's column then holds the passage's length, by which the row is also weighted. The passages of
    one text make a group.
    """
    if not task.base_model:
        return dict(given), task
    from alphatune.inputs.tokens.base_model import BaseModel  # It imports torch.

    base, name = BaseModel.find(task.base_model, reading.folder), fold(task.label_columns[0])
    profile = TokenProfile(
        base_model=base.name, digest=base.digest, max_tokens=_max_tokens(task, base.positions)
    )
    tables = {}
    for split, table in given.items():
        for needed in task.set_apart:
            if fold(needed) not in table.titles:
                remedy = "Check `task.text`, or name the columns in `task.columns` if there is no header."
                key = "group" if needed == task.group else "weight" if needed == task.weight else "text"
                raise InputError(table.lacks(needed, f"`task.{key}`", remedy if key == "text" else ""))
        texts = list(base.tokenize(written_texts(table, name)))
        _check_blanks(table, name, np.flatnonzero([not len(text) for text in texts]), task, problems)
        tables[split] = _by_passage(table, texts, profile, task, reading.decimal, split)
    groups = tables["train"].frame[_GROUP]
    group = task.group or (_GROUP if _FEWEST_GROUPS <= groups.nunique() < len(groups) else None)
    changes = {"weight": _WEIGHT, "group": group, "missing_labels": "refuse"}
    unused = [_GROUP, *filter(None, [task.weight])]
    kept = {split: _without(table, {*map(fold, unused)} - {group}) for split, table in tables.items()}
    return kept, task.model_copy(update=changes)


def written_texts(table: Table, name: str) -> list[str]:
    """A column's cells with their case and inner spacing, in one spelling of accents and line ends."""
    cells, problems = table.frame[name].astype(object).tolist(), Problems()
    problems.add_rows(
        np.flatnonzero([isinstance(cell, bytes) or not pd.api.types.is_scalar(cell) for cell in cells]),
        lambda row: (
            f"{table.place(row)}: column {quoted(table.titles[name])} is not text. Give it one string."
        ),
    )
    problems.refuse()
    texts = ("" if pd.isna(cell) else str(cell).encode(errors="replace").decode() for cell in cells)
    return [normalize("NFC", text).replace("\r\n", "\n").replace("\xa0", " ").strip() for text in texts]


def _max_tokens(task: TaskTerms, limit: int | None) -> int:
    if task.max_tokens and limit and task.max_tokens > limit:
        raise InputError(
            f"task.max_tokens: {task.base_model} reads at most {limit:,} tokens at once; lower it"
        )
    return task.max_tokens or min(_USUAL_TOKENS, limit or _USUAL_TOKENS)


def _check_blanks(table: Table, name: str, blanks: NDArray[Any], task: TaskTerms, problems: Problems) -> None:
    if len(blanks) == len(table):
        raise InputError(f"{table.origin}: column {quoted(table.titles[name])} is empty. Check `task.text`.")
    if len(blanks):
        found = f"{table.place(blanks[0])}: there is no text, as in {len(blanks):,} of {len(table):,} rows."
        if task.missing_labels != "skip":
            raise InputError(f'{found} Set `task.missing_labels = "skip"` to leave them out.')
        problems.warn(f"{found} They are left out.")


def _by_passage(
    table: Table,
    texts: Sequence[NDArray[Any]],
    profile: TokenProfile,
    task: TaskTerms,
    decimal: str | None,
    split: Split,
) -> Table:
    size = profile.max_tokens
    cuts = [(row, start) for row, text in enumerate(texts) for start in range(0, len(text) - 1, size)]
    passages = [texts[row][start : start + size + 1] for row, start in cuts]
    rows, lengths = np.array([row for row, _ in cuts], int), np.array([len(each) - 1 for each in passages])
    weights = np.ones(len(table))
    if weight := task.weight and fold(task.weight):
        weights = read_weights(Column(weight, read_cells([table], [weight], decimal)[weight], [table]))
    added = {_WEIGHT: lengths * weights[rows], _GROUP: [f"{split} {row}" for row in rows]}
    frame = table.frame.iloc[rows].assign(**{fold(task.label_columns[0]): lengths}, **added)
    titles = table.titles | {_WEIGHT: task.weight or "tokens", _GROUP: _GROUP}
    return replace(table, frame=frame, titles=titles, tensors=Passages(profile, passages))


def _without(table: Table, names: set[str]) -> Table:
    titles = {name: title for name, title in table.titles.items() if name not in names}
    return replace(table, frame=table.frame[list(titles)], titles=titles)


class TokenReader:
    reads_cells = False

    def holds(self, table: Table, ignored: Collection[str]) -> bool:
        return isinstance(table.tensors, Passages)

    def read(self, sources: Sources, task: TaskTerms) -> Features:
        rows = [row for table in sources.tables for row in table.tensors.rows]
        return Tokens(Passages(sources.tables[0].tensors.profile, rows), sources.names)

    def read_new(self, source: Any, reading: Reading, schema: Schema) -> tuple[Table, Features]:
        """Each text stays one row, however long it is."""
        from alphatune.inputs.tokens.base_model import BaseModel

        assert schema.tokens
        name = fold(schema.label)
        table = read_source(as_one_column(source, name), replace(reading, features=(name,), by_line=True))
        if name not in table.titles:
            raise InputError(table.lacks(schema.label, "the text"))
        texts = BaseModel.agreed(schema.tokens, reading.folder).tokenize(written_texts(table, name))
        return table, Tokens(Passages(schema.tokens, list(texts)))


@dataclass(frozen=True, eq=False)
class Tokens:
    passages: Passages
    others: Sequence[str] = ()
    lazy = False

    @property
    def digest(self) -> bytes:
        digest = hashlib.sha256(self.passages.profile.digest.encode())
        for row in self.passages.rows:
            digest.update(np.append(row, PADDING).astype("<i4").tobytes())
        return digest.digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        others = left_out(self.others, "the model is given only the text")
        return {"tokens": self.passages.profile, "columns": others}

    def warnings(self, profile: Profile) -> list[str]:
        return []

    def prepare(self, schema: Schema, rows: NDArray[Any]) -> Take:
        """Rows are padded a batch at a time, since most may be far shorter than the longest."""
        held = self.passages.rows
        width = max(schema.input_shape[0], *(len(held[row]) for row in rows))

        def take(indices: Indices) -> NDArray[Any]:
            chosen = rows[indices]
            batch = np.full((len(chosen), width), PADDING, np.int32)
            for padded, row in zip(batch, chosen, strict=True):
                padded[: len(held[row])] = held[row]
            return batch

        return take


READER: FormReader = TokenReader()
