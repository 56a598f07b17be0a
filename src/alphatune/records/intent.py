"""The terms and bids that a run on one machine was started with.

Bids reach the ledger only after the appraisal, and a run must not change course before that either.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from alphatune.errors import InputError, VerificationError
from alphatune.frozen import upgrade_advice
from alphatune.records import files
from alphatune.records.state import LedgerState
from alphatune.records.store import reuse_hint
from alphatune.terms import Terms
from alphatune.terms.difference import differences
from alphatune.terms.offer import Offer

_INTENT = ".intent.json"


class _Intent(BaseModel):
    """The keys of the terms stand beside these."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    format: Literal[1]
    bids: dict[str, str]


def hold_to_intent(folder: Path, state: LedgerState, terms: Terms, offers: Mapping[str, Offer]) -> None:
    """Record the terms and bids of a new run, or refuse to continue one with others."""
    path, now = folder / _INTENT, {"format": 1, **terms.model_dump(mode="json"), **_amounts(offers)}
    if state.offers:
        changes = list(differences(_amounts(state.offers), _amounts({n: offers[n] for n in state.offers})))
    elif state.head.lines and path.exists():
        changes = list(differences(_read(path).model_dump(), now))
    else:
        files.write_atomically(path, json.dumps(now))
        return
    if changes:
        raise InputError(
            *(f"{folder} was started with {key} = {old}, not {new}" for key, old, new in changes),
            f"continue it as it was started, or choose another directory{reuse_hint(folder, state)}",
        )


def _amounts(offers: Mapping[str, Offer]) -> dict[str, dict[str, str | None]]:
    return {
        f"{key}s": {name: getattr(own, key) for name, own in offers.items()} for key in Offer.model_fields
    }


def _read(path: Path) -> _Intent:
    try:
        return _Intent.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise VerificationError(
            upgrade_advice(path, error)
            or f"{path} is damaged, so the bids that this run was started with are not known. "
            "If the present bids are right, delete that file and run the same command again"
        ) from error
