"""Using the models of a run or an appraisal."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alphatune.api.market import Market, resolved
from alphatune.api.stored_models import Which, model_path
from alphatune.records.state import LedgerState
from alphatune.terms.plugins import Plugins

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from alphatune.member.learning.network import Network
    from alphatune.schema import Schema

Factory = str | Callable[..., Any]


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
        return self._open(model_path(self.directory, self._state, which, member), factory)[0].module

    def predict(
        self,
        data: Any,
        which: Which | None = None,
        factory: Factory | None = None,
        *,
        member: str | None = None,
        recall: float | None = None,
        precision: float | None = None,
        threshold: float | None = None,
        **reading: Any,
    ) -> "pd.DataFrame":
        """A `prediction` column, and for classes a `probability_CLASS` column each, or the kind's own.

        The model is chosen as by `model`. `recall`, `precision` or `threshold` moves its threshold.
        `data` is anything that a member's data may be, with or without the label. `reading` takes a
        member's `encoding`, `delimiter`, `decimal` and `sheet`.
        """
        from alphatune.member.learning.model_file import read_card
        from alphatune.member.prediction import predict, thresholds_for

        card = read_card(path := model_path(self.directory, self._state, which, member))
        thresholds = thresholds_for(card.data_schema, card.decision, recall, precision, threshold)
        return predict(*self._open(path, factory), data, self._state.terms.edition, thresholds, **reading)

    def _open(self, path: Path, factory: Factory | None) -> "tuple[Network, Schema]":
        from alphatune.member.learning.model_file import open_model

        if isinstance(factory, str):
            factory = Plugins(Path.cwd()).find(factory)
        elif factory is None and self._market and ":" in (model := self._market.terms.task.model or ""):
            factory = resolved(self._market).plugins.find(model)
        return open_model(path, factory)


@dataclass(frozen=True)
class StoredModels(HasModels):
    """The models in a directory. Those made before the bids can be used even if the market never settles."""

    directory: Path
    _state: LedgerState
    _market: None = None
