"""Inputs that are a language model's tokens."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.member.data.batches import Indices, Take
from alphatune.member.data.forms.base import Features, Sources, left_out
from alphatune.member.data.passages import PADDING, Passages, written_texts
from alphatune.member.data.readers import read_source
from alphatune.member.data.readers.memory import as_one_column
from alphatune.member.data.table import Reading, Table
from alphatune.member.language.base_model import BaseModel
from alphatune.schema import Profile, Schema, fold
from alphatune.terms import TaskTerms


class TokenForm:
    reads_cells = False

    def holds(self, table: Table, ignored: Collection[str]) -> bool:
        return isinstance(table.tensors, Passages)

    def read(self, sources: Sources, task: TaskTerms) -> Features:
        rows = [row for table in sources.tables for row in table.tensors.rows]
        return Tokens(Passages(sources.tables[0].tensors.profile, rows), sources.names)

    def read_new(self, source: Any, reading: Reading, schema: Schema) -> tuple[Table, Features]:
        """Each text stays one row, however long it is."""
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

        def take(indices: Indices) -> torch.Tensor:
            chosen = rows[indices]
            batch = np.full((len(chosen), width), PADDING, np.int32)
            for padded, row in zip(batch, chosen, strict=True):
                padded[: len(held[row])] = held[row]
            return torch.from_numpy(batch)

        return take
