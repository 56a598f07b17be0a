"""The earlier model from which a market continues, as the members agree to it."""

import hashlib
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, JsonValue, PrivateAttr

from alphatune.errors import InputError
from alphatune.frozen import Frozen, unless_default
from alphatune.schema.profile import Budget

START_KEYS = ("start_from", "start_holders", "start_owner")
"""The keys of `[task]` from which a start is made."""
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Start(Frozen):
    """A start is bound by its digest and not by its path, so each party may keep the file anywhere.

    Only the coordinator and the holders need the file. Its schema is the task's `pinned_schema`.
    """

    sha256: Sha256
    model: str
    options: dict[str, JsonValue]
    holders: tuple[str, ...] | None = None
    """The members that have it already, and whose solo models start from it. In terms it is never None."""
    owner: str | None = None
    """The member whose personal or solo model it is."""
    market: str | None = None
    ledger: Sha256 | None = None
    """The name and the final hash of the market that delivered it. A lone model file has neither."""
    earlier: tuple[Sha256, ...] = unless_default(())
    """The final hashes of the markets from which that one started, the latest first."""
    spent: Budget | None = None
    """The budgets of the markets that made it, added up. It is None if any of them recorded none."""
    unprotected: tuple[str, ...] = ()
    """The members that took part in one of those markets without privacy, or whose own model began one."""
    price: dict[str, str] = unless_default({})
    """What one licence to it has cost in all the markets that made it, by the seller that was paid."""
    currency: str | None = unless_default(None)
    seed: int | None = unless_default(None)
    """The seed by which the markets that made it divided their rows."""
    fingerprints: dict[str, str] = unless_default({})
    """The fingerprint of the rows of each member that trained it."""
    rows: dict[str, int] = unless_default({})
    """How many training rows each member has sold to it, in all the markets that made it."""
    has_records: bool = unless_default(False)
    """Whether the market that delivered it left each member a record of the rows that it had sold."""

    _file: Path | None = PrivateAttr(default=None)

    @property
    def file(self) -> Path | None:
        """Where this party has the model, which is neither stored, sent nor compared."""
        return self._file

    @property
    def ledgers(self) -> tuple[str, ...]:
        """The final hashes of all the markets that made it, the latest first."""
        return (self.ledger, *self.earlier) if self.ledger else ()

    @property
    def is_here(self) -> bool:
        return self._file is not None and self._file.is_file()

    def at(self, file: Path | None) -> Self:
        placed = self.model_copy()
        placed._file = file
        return placed

    def content(self) -> bytes:
        if not (self._file and self.is_here):
            raise InputError(
                "task.start_from: the coordinator and the members in task.start_holders need the earlier "
                "model's file, and it is not here. Name the directory or the file that holds it, as in "
                "--set task.start_from=PATH"
            )
        content = self._file.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise InputError(
                f"task.start_from: {self._file} is not the model whose hash is recorded, {self.sha256}. "
                "Put it back from a backup"
            )
        return content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Start) and self.model_dump() == other.model_dump()
