"""What `init` takes over from the market that a new one continues."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alphatune.api import earlier_models, starts
from alphatune.api.earlier_models import EarlierModel
from alphatune.errors import InputError
from alphatune.records.store import read_agreement
from alphatune.terms import TaskTerms

_CARRIED_OVER = {"classes", "group", "weight", "text"}
"""The keys of the earlier market file that its schema does not settle."""


@dataclass(frozen=True)
class ProposedStart:
    source: Path
    earlier: EarlierModel

    @staticmethod
    def read(source: Path) -> "ProposedStart":
        if not source.exists():
            raise InputError(f"{source}: there is no such run directory or model file. Check the path.")
        return ProposedStart(source, earlier_models.read(source))

    def keys(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The keys of `[task]`: those that the user has `given`, and otherwise the earlier market's."""
        recorded, defaults = read_agreement(self.source), TaskTerms()
        carried = recorded.terms.task.model_dump(include=_CARRIED_OVER) if recorded and recorded.terms else {}
        schema = self.earlier.data_schema
        carried |= {"encoder": schema.encoder.name} if schema.encoder else {}
        carried |= {"base_model": schema.tokens.base_model} if schema.tokens else {}
        stated = {key: value for key, value in given.items() if value != getattr(defaults, key)}
        keys = starts.inheriting(carried | stated, self.earlier)
        keys["pinned_schema"] = keys.pop("schema")
        return keys | {"start": self.earlier.start}
