"""A member's private record of the rows that it has sold, so that it can hand in its whole table again.

A run leaves two files of row digests in the member's folder: the rows that the earlier model had been sold,
and the rows that the member brought. The second count as sold too if the member trained the delivered model.
A deployed member also keeps their sum with its keys, under the hash of the settled ledger. While it trains it
keeps that sum under its fingerprint, since a seller that is dropped may never be sent the settled ledger.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.identity import Digests
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.privacy.new_rows import new_share
from alphatune.protocol import codec
from alphatune.protocol.codec import Array
from alphatune.records import attendance, files
from alphatune.records.released import fingerprints
from alphatune.records.state import LedgerState
from alphatune.records.store import read_agreement
from alphatune.rows.member_data import MemberData, open_data
from alphatune.schema import Schema
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.start import Start

_SOLD, _BROUGHT = "rows-sold.digests", "rows-brought.digests"
_KEPT = "sold"
_NONE = np.zeros(0, np.uint64)


class _Rows(Frozen):
    format: Literal[1] = 1
    member: str
    digests: Array


@dataclass(frozen=True)
class Holdings:
    name: str
    data: MemberData
    sold: Digests | None = None
    """The rows that the earlier model has been sold, if the market continues from one."""

    def keep_sold(self, home: Path) -> None:
        """Until a node's market opens, the member may still change its start or put back a lost record."""
        if self.sold is not None and not ((home / _SOLD).exists() and read_agreement(home)):
            _write(home / _SOLD, self.name, self.sold)

    def keep_brought(self, home: Path, schema: Schema) -> None:
        _write(home / _BROUGHT, self.name, self.data.row_digests(schema))


def keep_with_keys(name: str, home: Path, state: LedgerState, node: Path) -> None:
    """Record in `node` all the rows that this market's model has been sold, or will be if it settles."""
    if not state.recorded.cleared:
        return
    start, has_trained = state.terms.task.start, name in attendance.sellers_of_rows(state)
    pending = _pending_in(node, state.agreed.fingerprints[name], start.ledgers if start else ())
    path = _kept_in(node, state.head.digest) if state.settled else pending
    is_due = state.settled.model if state.settled else state.phase and has_trained
    if is_due and not (files.read_if_checked(path) if state.settled else path.exists()):
        sold = _sold_after(name, [home], has_trained=has_trained)
        if sold is not None:
            _write(path, name, sold)
    if not state.phase:
        files.remove_with_checksum(pending)


def sold_before(name: str, home: Path) -> Digests | None:
    """The rows that the model from which a market started had been sold, if it started from one."""
    return _read(home / _SOLD, name)


def open_holdings(
    name: str, config: MemberConfig, terms: Terms, folder: Path, kept: Path | None = None
) -> Holdings:
    """The member's data, divided so that rows which were sold to the earlier model are not sold again.

    Where the earlier run has no record of them, it is looked for in `kept`. That is a deployed member's
    directory of keys, or in an audit the member's own folder of the run.
    """
    start, schema = terms.task.start, terms.task.pinned_schema
    if not (start and start.ledger and schema):
        return Holdings(name, open_data(name, config, terms.task, terms.seed, folder))
    seed = terms.dividing_seed
    data = open_data(name, config, terms.task, seed, folder)
    if data.profile.form != schema.form:
        return Holdings(name, data)  # The agreement says what is wrong.
    digests = data.row_digests(schema)
    if (sold := _find_record(name, start, kept)) is None:
        sold, data = _without_record(name, data, digests, start, _is_unchanged(name, data, start, seed))
    is_new = _are_new(digests, sold, data.identity_under(schema).is_distinctive)
    if is_new.any() and not is_new.all():
        data = open_data(name, config, terms.task, seed, folder, is_new=is_new)
    elif not is_new.any():
        data = replace(data, profile=data.profile.model_copy(update={"new_rows": 0}))
    return Holdings(name, data, sold)


def private_holdings(
    name: str, data: MemberData, schema: Schema, terms: Terms, kept: Path | None
) -> Holdings:
    """The same under `[privacy]`, where the record divides no rows and only a public count is given."""
    start = terms.task.start
    if not (start and start.ledger):
        return Holdings(name, data)
    digests, rows = data.row_digests(schema), data.given["train"]
    train, train_sold = data.profile.rows.train, start.rows.get(name, 0)
    if (sold := _find_record(name, start, kept)) is None:
        # A private fingerprint is keyed anew in each market, so only the count can be compared.
        is_unchanged = train == train_sold and not start.has_records
        sold, data = _without_record(name, data, digests, start, is_unchanged)
    is_new = _are_new(digests, sold, data.identity.is_distinctive)[:rows]
    share = new_share(name, is_new, data.groups, rows * train_sold / train, data.config.new_rows)
    count = None if share == 1 else round(share * train)
    return Holdings(name, replace(data, profile=data.profile.model_copy(update={"new_rows": count})), sold)


def _find_record(name: str, start: Start, kept: Path | None) -> Digests | None:
    sold = _recorded(name, start)
    return _recorded_in(kept, name, start) if sold is None and kept else sold


def _without_record(
    name: str, data: MemberData, digests: Digests, start: Start, is_unchanged: bool
) -> tuple[Digests, MemberData]:
    """The rows that count as sold. A record that was kept and is now missing makes no row new by itself."""
    rows, declared = data.given["train"], data.config.new_rows
    remedy = f"put the new rows last in its `data`, and give their number in members.{name}.new_rows"
    if name not in start.rows:
        return _NONE, data
    if declared is not None:
        return np.delete(digests, slice(max(rows - declared, 0), rows)), data
    if start.has_records and not is_unchanged:
        raise InputError(
            f"member {name}: it sold rows to the earlier model, and its record of them is not at hand, so "
            f"the new ones cannot be told apart. Name its own directory of the earlier run in "
            f"task.start_from, or put {_BROUGHT} and {_SOLD} back there. If they are lost, {remedy}"
        )
    if start.has_records:
        return digests, data
    warning = (
        f"member {name}: the earlier run left no record of the rows that it sold, and its data "
        f"{'looks unchanged, so none' if is_unchanged else 'has changed, so all'} of its rows count as new. "
        f"If that is wrong, {remedy}."
    )
    return digests if is_unchanged else _NONE, replace(data, warnings=(*data.warnings, warning))


def _recorded(name: str, start: Start) -> Digests | None:
    """The rows sold, by the files beside the earlier model. A run that has begun has its own."""
    if not start.file:
        return None
    homes = (files.home_of(start.file.parent, name), start.file.parent)
    return _sold_after(name, homes, has_trained=start.file.name != files.START and name in start.fingerprints)


def _sold_after(name: str, homes: Sequence[Path], *, has_trained: bool) -> Digests | None:
    sold = _first(name, (home / _SOLD for home in homes))
    if not has_trained:
        return sold
    brought = _first(name, (home / _BROUGHT for home in homes))
    return None if brought is None else _union(_NONE if sold is None else sold, brought)


def _recorded_in(kept: Path, name: str, start: Start) -> Digests | None:
    """A member that withdrew from the last market, or was not in it, has the record of one before."""
    paths = [_kept_in(kept, ledger) for ledger in start.ledgers]
    if name in start.fingerprints:
        paths[1:] = [_pending_in(kept, start.fingerprints[name], start.earlier)]
    return _first(name, [*paths, kept / _SOLD])


def _kept_in(node: Path, ledger: str) -> Path:
    return node / _KEPT / f"{ledger[:16]}.safetensors"


def _pending_in(node: Path, fingerprint: str, earlier: Sequence[str]) -> Path:
    """`earlier` is the final hashes of the markets from which the one under way continues."""
    return _kept_in(node, files.sha256(" ".join([fingerprint, *earlier]).encode()))


def _first(name: str, paths: Iterable[Path]) -> Digests | None:
    return next((found for path in paths if (found := _read(path, name)) is not None), None)


def _write(path: Path, name: str, digests: Digests) -> None:
    files.write_with_checksum(path, codec.pack(_Rows(member=name, digests=np.sort(digests))))


def _read(path: Path, name: str) -> Digests | None:
    if not path.exists():
        return None
    if (content := files.read_if_intact(path)) is None:
        raise InputError(
            f"member {name}: {path} is damaged, so the rows that it has sold are not known. Put it back "
            f"from a backup, or delete it and set members.{name}.new_rows"
        )
    rows = codec.unpack(_Rows, content)
    return rows.digests if rows.member == name else None


def _is_unchanged(name: str, data: MemberData, start: Start, seed: int) -> bool:
    if name not in start.fingerprints:
        return False
    released = (
        fingerprints.fingerprint(data.content, data.units.strata, groups, data.given, seed, name)
        for groups in ([None] if data.groups is None else [data.groups, None])
    )
    return start.fingerprints[name] in (data.profile.fingerprint, *released)


def numbered(digests: Digests) -> pd.MultiIndex:
    """Equal rows told apart by the order in which they come."""
    return pd.MultiIndex.from_arrays([digests, pd.Series(digests).groupby(digests).cumcount()])


def _union(ours: Digests, theirs: Digests) -> Digests:
    return np.concatenate([ours, theirs[~numbered(theirs).isin(numbered(ours))]])


def _are_new(digests: Digests, sold: Digests, is_distinctive: NDArray[Any]) -> NDArray[Any]:
    """One more copy of a sold record is not new. One more of a row that repeats by chance is."""
    return np.asarray(
        ~np.where(is_distinctive, np.isin(digests, sold), numbered(digests).isin(numbered(sold)))
    )
