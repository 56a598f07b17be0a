"""Where a member stands, as its directory shows it while its node writes to it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from alphatune.consortium import decisions, node_status
from alphatune.consortium.bulletin import REPEAT_SECONDS, Bulletin
from alphatune.consortium.node_status import NodeStatus
from alphatune.member import bidding
from alphatune.records import files, member_log
from alphatune.records.member_log import PinnedContract
from alphatune.records.reader import LedgerReader
from alphatune.records.state import LedgerState
from alphatune.terms import Terms
from alphatune.terms.offer import Offer

Stage = Literal["early", "deciding", "offered", "withdrawn", "dropped", "settled", "void"]


@dataclass(frozen=True)
class Standing:
    out: Path
    pinned: PinnedContract
    state: LedgerState
    """The member's copy of the ledger, without its sealed scores."""
    node: NodeStatus
    is_running: bool
    offer: Offer | None
    has_withdrawn: bool

    @property
    def name(self) -> str:
        return self.pinned.member

    @property
    def terms(self) -> Terms:
        return self.pinned.contract.terms

    @property
    def stage(self) -> Stage:
        state = self.state
        if not state.phase:
            return "void" if state.voided else "settled"
        if self.has_withdrawn:
            return "withdrawn"
        if self.name in state.absent:
            return "dropped"
        return "offered" if self.offer else "deciding" if state.appraised else "early"

    @property
    def has_told_operator(self) -> bool:
        """Whether the member's sealed offer or its withdrawal has left this machine."""
        return any(sent.request == "commit" for sent in member_log.read_log(self.out))

    @property
    def bulletin(self) -> Bulletin | None:
        """What the operator last said of the market, unless that is too old to be trusted."""
        heard = self.node.heard_at
        is_fresh = heard and (datetime.now(UTC) - heard).total_seconds() < 3 * REPEAT_SECONDS
        return self.node.bulletin if is_fresh and self.is_running and self.state.phase else None


class Follower:
    """It reads only the lines that the ledger has gained, since a page that is open asks all the time."""

    def __init__(self, out: Path) -> None:
        self._out, self._reader, self._offset = out, LedgerReader(), 0

    def standing(self) -> Standing:
        out, pinned = self._out, decisions.require_node(self._out)
        self._catch_up()
        has_withdrawn = bidding.has_withdrawn(out)
        return Standing(
            out=out,
            pinned=pinned,
            state=self._reader.state,
            node=node_status.read(out),
            is_running=node_status.is_running(out),
            offer=bidding.placed(out) if bidding.is_placed(out) and not bidding.has_withdrawn(out) else None,
            has_withdrawn=has_withdrawn,
        )

    def _catch_up(self) -> None:
        with suppress(FileNotFoundError), (self._out / files.LEDGER).open("rb") as ledger:
            ledger.seek(self._offset)
            lines = [line for line in ledger if line.endswith(b"\n")]
            # A reader that refuses a line is left halfway through it, so the next reading starts afresh.
            reader, offset = self._reader, self._offset
            self._reader, self._offset = LedgerReader(), 0
            reader.read(lines)
            self._reader, self._offset = reader, offset + sum(map(len, lines))
