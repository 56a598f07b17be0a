"""Using the models of a run or an appraisal."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from alphatune.api.exports import Exported
from alphatune.api.market import Market, StrPath, resolved
from alphatune.api.stored_models import Which, model_path
from alphatune.api.trained_model import Factory, TrainedModel
from alphatune.records.state import LedgerState

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn


class HasModels:
    """The methods by which a result or a preview opens the model files in its directory."""

    if TYPE_CHECKING:

        @property
        def directory(self) -> Path: ...
        @property
        def _state(self) -> LedgerState: ...
        @property
        def _market(self) -> Market | None: ...

    def model(
        self, which: Which | None = None, factory: Factory | None = None, *, member: str | None = None
    ) -> "nn.Module":
        """A model in evaluation mode: by default the `member`'s personal one, and otherwise the delivered.

        A custom model that was loaded from a directory needs its `factory`.
        """
        return self._open(which, factory, member).module

    def prepare(self, data: Any, **reading: Any) -> "Tensor":
        """The rows of `data` as every model of this market receives them."""
        from alphatune.member.prediction import prepared

        reading = {"folder": self._folder(), **reading}
        return prepared(self._state.agreed.data_schema, data, **reading).take(slice(None))

    def predict(
        self,
        data: Any,
        which: Which | None = None,
        factory: Factory | None = None,
        *,
        member: str | None = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """The predictions of the model that `model` would give. `options` are `TrainedModel.predict`'s."""
        return self._open(which, factory, member).predict(data, **options)

    def export(
        self,
        out: StrPath,
        which: Which | None = None,
        factory: Factory | None = None,
        *,
        member: str | None = None,
        **options: Any,
    ) -> Exported:
        """Write the model that `model` would give. `options` are `TrainedModel.export`'s."""
        return self._open(which, factory, member).export(out, **options)

    def _open(self, which: Which | None, factory: Factory | None, member: str | None) -> TrainedModel:
        path = model_path(self.directory, self._state, which, member)
        if factory is None and self._market and ":" in (model := self._market.terms.task.model or ""):
            factory = resolved(self._market).plugins.find(model)
        return TrainedModel(path, factory, self._folder())

    def _folder(self) -> Path:
        return resolved(self._market).plugins.folder if self._market else Path()
