"""What differs from one stored format to the next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from alphatune.records.flags import Flag
from alphatune.records.ledger import Version
from alphatune.terms import Terms

if TYPE_CHECKING:
    from alphatune.records.state import LedgerState


@dataclass(frozen=True)
class Format:
    """`verify` recomputes a result and demands equality, so all this is frozen with a release."""

    version: Version
    holds: Callable[[Terms], bool]
    """Whether a market on these terms can be recorded in it."""
    flags: Callable[[LedgerState], list[Flag]]
    """The flags that a ledger supports so far. It need not be settled, only appraised."""
    result_fields: frozenset[str]
    """The fields of result.json."""
    cost_fields: frozenset[str]
    records_clearing: bool
    """Whether the rule's decision has an entry of its own, and the settlement a time."""
    records_tasks: bool = False
    """Whether each step records what every member was asked and answered, which an audit needs."""
