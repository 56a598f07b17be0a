"""Trees as they travel, and a model that blends them with its network.

Every tree is complete, and its nodes are numbered level by level from 0 at the root. A row at node i goes to
2i + 2 if its input is above the threshold, and otherwise to 2i + 1.
"""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from alphatune.frozen import Frozen
from alphatune.protocol.codec import Array
from alphatune.protocol.model import Model
from alphatune.schema import Schema

NO_SPLIT = np.finfo(np.float32).max
"""The threshold of a node that sends all its rows one way."""
_DEEPEST = 8


class Cuts(Frozen):
    """Thresholds, each with the index of the input that it is for."""

    inputs: Array
    thresholds: Array

    def fits(self, schema: Schema) -> bool:
        return bool(((self.inputs >= 0) & (self.inputs < schema.input_shape[0])).all())

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        is_typed = self.inputs.dtype == np.int32 and self.thresholds.dtype == np.float32
        if not is_typed or self.inputs.shape != self.thresholds.shape:
            raise ValueError("each threshold must be a 32-bit float, with the index of its input")
        return self


class Splits(Cuts):
    """The inner nodes of some trees, with one row for each tree."""

    @staticmethod
    def unsplit(trees: int, depth: int) -> "Splits":
        shape = trees, 2**depth - 1
        return Splits(inputs=np.zeros(shape, np.int32), thresholds=np.full(shape, NO_SPLIT, np.float32))

    @property
    def depth(self) -> int:
        return int(self.inputs.shape[1]).bit_length()

    @property
    def size(self) -> int:
        """The number of trees."""
        return len(self.inputs)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.inputs.ndim != 2 or self.inputs.shape[1] != 2**self.depth - 1 or self.depth > _DEEPEST:
            raise ValueError(f"the trees must be complete, and at most {_DEEPEST} levels deep")
        return self


class Forest(Splits):
    leaves: Array
    """What each leaf adds to the outputs, with the shape (trees, leaves, outputs)."""

    @staticmethod
    def constant(values: NDArray[Any], depth: int) -> "Forest":
        """One tree without splits for each row of `values`, which it adds to the outputs."""
        leaves = np.repeat(values[:, None], 2**depth, axis=1).astype(np.float32)
        return Forest(**dict(Splits.unsplit(len(values), depth)), leaves=leaves)

    def part(self, start: int, stop: int | None = None) -> "Forest":
        return Forest(**{name: array[start:stop] for name, array in self})

    def followed_by(self, *later: "Forest") -> "Forest":
        every = self, *later
        return Forest(**{name: np.concatenate([getattr(each, name) for each in every]) for name, _ in self})

    def times(self, factor: float) -> "Forest":
        return self.model_copy(update={"leaves": self.leaves * np.float32(factor)})

    def starts_with(self, other: "Forest") -> bool:
        return all(np.array_equal(getattr(self, name)[: other.size], array) for name, array in other)

    def fits(self, schema: Schema) -> bool:
        return bool(schema.features) and super().fits(schema) and self.leaves.shape[2] == schema.outputs

    @model_validator(mode="after")
    def _has_its_leaves(self) -> Self:
        leaves = self.leaves
        if leaves.ndim != 3 or leaves.shape[:2] != (self.size, 2**self.depth) or leaves.dtype != np.float32:
            raise ValueError("each leaf must have a 32-bit float for each output")
        return self


class BoostedModel(Model):
    """A model whose outputs are a weighted mean of its network's and of its trees'."""

    forest: Forest
    share: Annotated[float, Field(ge=0, le=1)]
    """The weight of the trees."""


def network_of(model: Model) -> Model:
    if not isinstance(model, BoostedModel):
        return model
    return Model(parameters=model.parameters, buffers=model.buffers, counters=model.counters)


def with_trees(model: Model, forest: Forest, share: float) -> BoostedModel:
    """The model's network, beside these trees in place of any that it has."""
    return BoostedModel(**dict(network_of(model)), forest=forest, share=share)
