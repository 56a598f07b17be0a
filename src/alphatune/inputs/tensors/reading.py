"""Inputs that their owner has prepared already, and that reach the model as they are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.readers import read_source
from alphatune.data.readers.memory import inputs_of
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.magnitudes import row_magnitudes, sampled, usual_magnitudes
from alphatune.inputs.reading import Features, FormReader, Indices, Sources, Take, left_out
from alphatune.schema import Profile, Schema
from alphatune.schema.usual import Usual
from alphatune.terms import TaskTerms

if TYPE_CHECKING:
    from alphatune.data.readers.tensors import Lazy, Stacked


class TensorReader:
    reads_cells = False

    def holds(self, table: Table, ignored: Collection[str]) -> bool:
        return table.tensors is not None

    def read(self, sources: Sources, task: TaskTerms) -> Features:
        return Tensors.read(sources.tables, sources.names)

    def read_new(self, source: Any, reading: Reading, schema: Schema) -> tuple[Table, Features]:
        """Here the schema says that an array is ready for the model, whichever library it is from."""
        array = inputs_of(source)
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
            import torch

            source = torch.tensor(np.ascontiguousarray(array))
        table = read_source(source, reading)
        if not self.holds(table, ()):
            raise InputError(f"{table.origin}: the model was trained on tensors, and this holds none.")
        found = table.tensors.profile
        if found.shape != schema.input_shape or (found.dtype == "float32") > (
            schema.input_dtype == "float32"
        ):
            raise InputError(
                f"{table.origin}: the model takes {schema.input_dtype} inputs of shape {schema.input_shape}, "
                f"and these are {found.dtype} of shape {found.shape}."
            )
        return table, Tensors.read([table])


@dataclass(frozen=True, eq=False)
class Tensors:
    """The inputs of all a member's sources, numbered in turn."""

    parts: "tuple[Stacked | Lazy, ...]"
    starts: NDArray[Any]
    places: NDArray[Any]
    """Where each row's input is in its source, from which some rows may have been left out."""
    others: Collection[str]

    @staticmethod
    def read(tables: Sequence[Table], others: Collection[str] = ()) -> "Tensors":
        first = tables[0].tensors.profile
        for table in tables[1:]:
            if table.tensors.profile != first:
                raise InputError(
                    f"{table.origin}: its inputs are {table.tensors.profile}, but those of "
                    f"{tables[0].origin} are {first}. Make them alike."
                )
        places = np.concatenate([table.frame.index.to_numpy() - 1 for table in tables])
        return Tensors(
            tuple(table.tensors for table in tables), np.cumsum([0, *map(len, tables)]), places, others
        )

    @property
    def digest(self) -> bytes:
        return b"".join(part.digest for part in self.parts)

    @property
    def lazy(self) -> bool:
        return any(part.is_lazy for part in self.parts)

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        from alphatune.torch_runtime import seeded

        with seeded(0):  # Random transforms would otherwise change the profile each time.
            sizes = [row_magnitudes(self._fetch(row)) for row in train[sampled(len(train))]]
        return {
            "tensors": self.parts[0].profile,
            "usual": Usual(magnitudes=usual_magnitudes(np.concatenate(sizes))),
            "columns": left_out(self.others, "the model is given only the tensors"),
        }

    def _fetch(self, row: int) -> NDArray[Any]:
        part = self.parts[int(np.searchsorted(self.starts, row, side="right")) - 1]
        return part.fetch(self.places[[row]])

    def warnings(self, profile: Profile) -> list[str]:
        return []

    def prepare(self, schema: Schema, rows: NDArray[Any]) -> Take:
        """`rows` all lie in one source, as those of a split do."""
        number = int(np.searchsorted(self.starts, rows[0], side="right")) - 1
        part, local = self.parts[number], self.places[rows]

        def take(indices: Indices) -> NDArray[Any]:
            chosen = local[indices]
            batch = part.fetch(chosen) if len(chosen) else np.empty((0, *schema.input_shape))
            return batch.astype(schema.input_dtype, copy=False)

        return take


READER: FormReader = TensorReader()
