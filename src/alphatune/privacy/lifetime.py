"""What a deployed member's rows have spent in all its markets, and the cap that it has set on that.

Budgets add up: a row that was in markets of (ε₁, δ₁) and (ε₂, δ₂) has spent (ε₁ + ε₂, δ₁ + δ₂). A market
counts with its whole budget from its first noisy answer on, and while its node runs before that.
"""

import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from filelock import FileLock
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.privacy.row_cells import RowCells
from alphatune.privacy.same_rows import Match, match
from alphatune.protocol import codec
from alphatune.protocol.messages import Digest
from alphatune.records import files
from alphatune.records.ledger import unreadable
from alphatune.schema.profile import Budget
from alphatune.wording import listing, quoted

_ACCOUNT, _OPENED = "account.json", "opened"
"""The second marks a folder that has had an account, so that a lost one is not taken for an empty one."""


class Reservation(Frozen):
    """One market's claim on the member's rows."""

    key: Digest
    """It is the same when the market is resumed, and in no other market."""
    market: str | None
    out: str
    """The directory of the member's node."""
    began: date
    budget: Budget
    rows: int
    cells: Digest
    """The SHA-256 of the file of its `RowCells`."""
    total: Budget
    """The most that one of its rows had spent when it began, with this market counted."""
    has_answered: bool = False


class Lifetime(Frozen):
    cap: Budget | None = None
    """The cap that the member has set, or else the budget of the first market that it answered in."""
    markets: tuple[Reservation, ...] = ()

    @property
    def effective_cap(self) -> Budget | None:
        return self.cap or next((market.budget for market in self.markets), None)


class _Stored(Frozen):
    format: Literal[1] = 1
    sha256: Digest
    account: Lifetime


@dataclass(frozen=True)
class Claim:
    """What a market would spend, and on which rows."""

    key: str
    market: str | None
    budget: Budget
    cells: RowCells
    groups: NDArray[Any] | None


class LifetimeAccount:
    """The account in a member's directory of keys. Each change is made under a lock."""

    def __init__(self, node: Path) -> None:
        self._node, self._folder = node, node / files.PRIVACY

    def read(self) -> Lifetime:
        path = self._folder / _ACCOUNT
        if not path.exists():
            is_cut_off = self._folder.is_symlink() and not self._folder.exists()
            if is_cut_off or (self._folder / _OPENED).exists():
                raise self._unknown(f"{path} is missing")
            return Lifetime()
        try:
            stored = _Stored.model_validate_json(path.read_bytes())
        except ValueError as error:
            raise self._unknown(unreadable(path, error)) from error
        if stored.sha256 != _checksum(stored.account):
            raise self._unknown(f"{path} is damaged: it does not have its checksum")
        return stored.account

    def set_cap(self, epsilon: float | None, delta: float | None) -> None:
        """A figure that is not given stays as it is. A market that has answered goes on under any cap."""
        if epsilon is not None and not 0 < epsilon < math.inf:
            raise InputError(f"--epsilon is {epsilon:g}; give a number above 0, such as 6")
        if delta is not None and not 0 < delta < 1:
            raise InputError(f"--delta is {delta:g}; give a number above 0 and far below 1, such as 2e-5")
        with self._locked() as account:
            if was := account.effective_cap:
                epsilon, delta = epsilon or was.epsilon, delta or was.delta
            if not (epsilon and delta):
                raise InputError(f"{self._node} has no cap yet, so give both --epsilon and --delta")
            self._write(account.model_copy(update={"cap": Budget(epsilon=epsilon, delta=delta)}))

    def require_room(self, claim: Claim) -> None:
        """Raise `InputError` if the claim would pass the cap. It writes nothing."""
        self._total(self.read(), claim)

    def reserve(self, claim: Claim, out: Path, *, has_answered: bool) -> None:
        """Count the claim, or raise `InputError`. The caller holds `out`, so no other node runs there."""
        with self._locked() as account:
            own = next((market for market in account.markets if market.key == claim.key), None)
            if own and own.has_answered:
                return
            others = tuple(market for market in _without_unanswered(account, out) if market is not own)
            account = account.model_copy(update={"markets": others})
            if not own:
                total, packed = self._total(account, claim), codec.pack(claim.cells)
                files.write_atomically(self._cells_file(files.sha256(packed)), packed)
                own = Reservation(
                    key=claim.key,
                    market=claim.market,
                    out="",
                    began=date.today(),
                    budget=claim.budget,
                    rows=claim.cells.rows,
                    cells=files.sha256(packed),
                    total=total,
                )
            own = own.model_copy(update={"out": str(out.resolve()), "has_answered": has_answered})
            cap = (account.effective_cap or claim.budget) if has_answered else account.cap
            self._write(Lifetime(cap=cap, markets=(*others, own)))

    def give_back(self, out: Path) -> None:
        """Drop the reservation of the node in `out`, unless a noisy answer may have left it."""
        with self._locked() as account:
            if (markets := _without_unanswered(account, out)) != account.markets:
                self._write(account.model_copy(update={"markets": markets}))

    def _total(self, account: Lifetime, claim: Claim) -> Budget:
        """The most that a row would have spent with the claim. Raises `InputError` past the cap."""
        spent, met = np.zeros((claim.cells.rows, 2)), []
        for market in account.markets:
            found = match(self._cells_of(market), claim.cells)
            rows = (
                found.rows if claim.groups is None else pd.Index(claim.groups).isin(claim.groups[found.rows])
            )
            spent[rows] += market.budget.epsilon, market.budget.delta
            met += [(market, found)] if rows.any() else []
        most = spent.max(axis=0) + np.array([claim.budget.epsilon, claim.budget.delta])
        total, cap = (
            Budget(epsilon=float(figure(most[0])), delta=float(figure(most[1]))),
            account.effective_cap,
        )
        if cap and (total.epsilon > float(figure(cap.epsilon)) or total.delta > float(figure(cap.delta))):
            raise InputError(self._refusal(claim, met, total, cap))
        return total

    def _refusal(
        self, claim: Claim, met: Sequence[tuple[Reservation, Match]], total: Budget, cap: Budget
    ) -> str:
        raised = (
            f"alphatune member privacy {shlex.quote(str(self._node))} --epsilon "
            f"{figure(max(total.epsilon, cap.epsilon))} --delta {figure(max(total.delta, cap.delta))}"
        )
        earlier = "".join(f"{_sentence_on(market, found)} " for market, found in met)
        return (
            f"this market would spend {spelled(claim.budget)}, and bring a row's total to {spelled(total)}. "
            f"Your cap is {spelled(cap)}. {earlier}"
            + "To continue an earlier market, give its --out. " * bool(met)
            + f"To allow this one, raise the cap: {raised}"
        )

    def _cells_of(self, market: Reservation) -> RowCells:
        path = self._cells_file(market.cells)
        if not path.is_file() or files.sha256(content := path.read_bytes()) != market.cells:
            raise self._unknown(f"{path} is missing or damaged")
        return codec.unpack(RowCells, content)

    def _cells_file(self, digest: str) -> Path:
        return self._folder / f"cells-{digest[:16]}.safetensors"

    @contextmanager
    def _locked(self) -> Iterator[Lifetime]:
        self.read()  # Nothing is made in a folder that is damaged.
        files.make_folder(self._folder)
        with FileLock(self._folder / ".lock", mode=0o600):
            yield self.read()

    def _write(self, account: Lifetime) -> None:
        stored = _Stored(sha256=_checksum(account), account=account)
        files.write_atomically(self._folder / _ACCOUNT, stored.model_dump_json(indent=2))
        (self._folder / _OPENED).touch(0o600)
        needed = {self._cells_file(market.cells) for market in account.markets}
        for path in set(self._folder.glob("cells-*.safetensors")) - needed:
            path.unlink()

    def _unknown(self, cause: str) -> InputError:
        return InputError(
            f"{cause}. Without it, what your rows have spent is not known, so no private market can run. "
            f"Restore {self._folder} as it last was"
        )


def figure(value: float) -> str:
    """The number without the error that adding leaves, so that 0.1 + 0.2 is within a cap of 0.3."""
    return f"{value:.12g}"


def spelled(budget: Budget) -> str:
    return f"ε = {figure(budget.epsilon)} at δ = {figure(budget.delta)}"


def _sentence_on(market: Reservation, found: Match) -> str:
    by = f", going by {listing([*map(quoted, found.identifiers)], 3)}," if found.identifiers else ""
    named = f' "{market.market}"' if market.market else ""
    state = "has spent" if market.has_answered else "holds, until its node is stopped,"
    return (
        f"{found.rows.sum():,} of your {len(found.rows):,} rows{by} are in the market{named} of "
        f"{market.began} in {market.out}, which {state} {spelled(market.budget)}."
    )


def _without_unanswered(account: Lifetime, out: Path) -> tuple[Reservation, ...]:
    return tuple(
        market for market in account.markets if market.has_answered or market.out != str(out.resolve())
    )


def _checksum(account: Lifetime) -> str:
    return files.sha256(account.model_dump_json().encode())
