"""What members disclose about their data, and the one schema that they agree from it."""

from typing import Literal

from alphatune.frozen import Frozen


class RowCounts(Frozen):
    train: int
    validation: int
    test: int


class Profile(Frozen):
    """All that a member discloses about its data."""

    fingerprint: str
    rows: RowCounts


class Schema(Frozen):
    """How any member's rows become the model's inputs and targets."""

    format: Literal[1] = 1
    kind: Literal["classification", "regression"]
    input_shape: tuple[int, ...]
    is_image: bool = False
    classes: tuple[str, ...] = ()
    target_mean: float = 0.0
    target_scale: float = 1.0

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1
