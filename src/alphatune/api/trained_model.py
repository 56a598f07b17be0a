"""A model file, open for use. The file holds all that is needed, so it serves without its run directory."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alphatune.api import exports
from alphatune.api.market import StrPath
from alphatune.api.stored_models import Which, find_model
from alphatune.terms.plugins import Plugins

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn

    from alphatune.member.learning.network import Network

Factory = str | Callable[..., Any]


class TrainedModel:
    """A network together with the preparation of its inputs, its classes and its thresholds."""

    def __init__(
        self,
        path: Path,
        factory: Factory | None = None,
        folder: Path = Path(),
        base_model: StrPath | None = None,
    ) -> None:
        """`folder` is where a text encoder or a base model is looked for, if its path is relative."""
        from alphatune.member.learning.model_file import read_card

        self.path, self._factory, self._folder = path.absolute(), factory, folder.absolute()
        self._base_model = os.fspath(base_model) if base_model else None
        self._card = read_card(path).with_base_at(self._base_model)

    def __repr__(self) -> str:
        kind = self._card.data_schema.kind
        return f"TrainedModel(path={str(self.path)!r}, model={self._card.model!r}, kind={kind!r})"

    @property
    def module(self) -> "nn.Module":
        """The network in evaluation mode. It takes what `prepare` gives, or is a `PeftModel`."""
        return self._network.module

    def prepare(self, data: Any, **reading: Any) -> "Tensor":
        """The rows of `data` as the network receives them, in order. The arguments are those of `predict`."""
        from alphatune.member.prediction import prepared

        return prepared(self._card.data_schema, data, **{"folder": self._folder, **reading}).take(slice(None))

    def predict(
        self,
        data: Any,
        *,
        recall: float | None = None,
        precision: float | None = None,
        threshold: float | None = None,
        **reading: Any,
    ) -> "pd.DataFrame":
        """A `prediction` column, and for classes a `probability_CLASS` column each, or the kind's own.

        `data` is anything that a member's data may be, with or without the label. `recall`, `precision` or
        `threshold` moves the model's threshold. `reading` takes a member's `encoding`, `delimiter`,
        `decimal` and `sheet`, and as `encoder` the hub name or folder of a text encoder that has moved.
        """
        from alphatune.member.prediction import predict, thresholds_for

        card = self._card
        thresholds = thresholds_for(card.data_schema, card.decision, recall, precision, threshold)
        reading = {"folder": self._folder, **reading}
        return predict(self._network, card.data_schema, data, card.edition, thresholds, **reading)

    def export(
        self,
        out: StrPath,
        *,
        like: Any = None,
        recall: float | None = None,
        precision: float | None = None,
        threshold: float | None = None,
    ) -> exports.Exported:
        """Write the model for other programs, in the form that the suffix of `out` names.

        An `.onnx` file takes raw columns and gives those of `predict`, by the threshold chosen here. Its
        inputs have the columns' names in lower case, or as the data `like` spells them. A name without a
        suffix is a folder for a language model's adapters, which PEFT loads.
        """
        from alphatune.member.prediction import thresholds_for

        card = self._card
        thresholds = thresholds_for(card.data_schema, card.decision, recall, precision, threshold)
        model = exports.Exportable(self.path, card, lambda: self._network, thresholds, like)
        return exports.export(model, Path(out))

    @cached_property
    def _network(self) -> "Network":
        from alphatune.member.learning.model_file import open_model

        factory = Plugins(Path.cwd()).find(self._factory) if isinstance(self._factory, str) else self._factory
        return open_model(self.path, factory, self._folder, self._base_model)[0]


def load_model(
    source: StrPath,
    which: Which | None = None,
    factory: Factory | None = None,
    *,
    member: str | None = None,
    base_model: StrPath | None = None,
) -> TrainedModel:
    """The model in a model file, or one of those in a run directory or a deployed member's directory.

    In a directory it is by default the `member`'s personal model, and otherwise the delivered one. A custom
    model needs its `factory`, since a file never causes an import. `base_model` is the hub name or folder
    of a language model's base, if that is not where the market file named it.
    """
    return TrainedModel(find_model(Path(source), which, member), factory, base_model=base_model)
