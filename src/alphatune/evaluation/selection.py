"""Which rows of a file the models have learnt from, and so which rows are fit to be scored."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.identity import Digests, Identity
from alphatune.errors import InputError
from alphatune.member.sold_rows import numbered
from alphatune.member.training_record import LEARNT_LATER, TESTED, TRAINED, VALIDATED, TrainingRecord
from alphatune.records.released import fingerprints
from alphatune.records.state import LedgerState
from alphatune.rows.member_data import open_data
from alphatune.terms import MemberConfig

NEW = -1
_ENOUGH_ROWS = 30
_TELLING_ROWS = 10


@dataclass(frozen=True, eq=False)
class Selection:
    rows: NDArray[Any]
    """The indices of the rows to be scored."""
    learnt: int = 0
    """How many of the file's rows are identical to ones that the models were trained or chosen on."""
    tested: int = 0
    """How many of the rows to be scored are the member's test rows."""
    in_doubt: int = 0
    """How many of them may have been learnt from, for all that is known."""
    is_flattering: bool = False
    """Whether the learnt rows are scored, since the file has no others."""
    is_before_latest: bool = False
    """Whether the final model is taken as it was before it learnt from the member's latest rows."""


def select(uses: NDArray[Any], in_doubt: NDArray[Any]) -> Selection:
    """`uses` says what each row was used for, in the terms of `training_record`, or that it is `NEW`."""
    is_fresh, is_late = np.isin(uses, (NEW, TESTED)), uses == LEARNT_LATER
    is_before_latest = bool(is_fresh.sum() < min(_ENOUGH_ROWS, is_late.sum()))
    is_scored = is_fresh | (is_late & is_before_latest)
    if is_scored.sum() < 2:
        return Selection(np.arange(len(uses)), int((~is_fresh).sum()), is_flattering=True)
    return Selection(
        np.flatnonzero(is_scored),
        learnt=int((~is_scored).sum()),
        tested=int((is_scored & (uses != NEW)).sum()),
        in_doubt=int((in_doubt & is_scored).sum()),
        is_before_latest=is_before_latest,
    )


def by_record(identity: Identity, record: TrainingRecord, sold: Digests | None) -> Selection:
    """`sold` are the rows that an earlier model had been trained on, if the market started from one.

    A row of a few common values is in any file by chance, so it counts as learnt only where the other rows
    show that the file holds the member's own.
    """
    digests, is_learnt, is_rare = identity.digests, record.uses <= VALIDATED, record.is_distinctive
    earliest = pd.Series(record.uses[is_rare]).groupby(record.digests[is_rare]).min()
    uses = earliest.reindex(digests, fill_value=NEW).to_numpy(copy=True)
    is_common = np.isin(digests, record.digests[~is_rare])
    signs = (
        np.isin(uses[~is_common], (TRAINED, VALIDATED)),
        np.isin(record.digests[is_rare & is_learnt], digests),
    )
    wholes = (record.digests, record.digests[is_learnt], record.digests[record.uses == TRAINED])
    is_own = any(len(sign) >= _TELLING_ROWS and sign.mean() > 0.5 for sign in signs)
    if is_own := is_own or any(np.array_equal(np.sort(digests), np.sort(whole)) for whole in wholes):
        copies = pd.Series(record.uses, numbered(record.digests)).reindex(numbered(digests), fill_value=NEW)
        uses[is_common] = copies.to_numpy()[is_common]
    if sold is not None:
        uses[(uses == NEW) & ~is_common & identity.is_distinctive & np.isin(digests, sold)] = TRAINED
    return select(uses, np.isin(digests, record.digests[~is_rare & is_learnt]) & (not is_own))


def by_fingerprint(state: LedgerState, member: str, config: MemberConfig, count: int) -> Selection:
    """Without a record, only the very file that the member brought can be recognised."""
    uses, terms, agreed = np.full(count, NEW), state.terms, state.agreed
    with suppress(InputError):
        if count == sum(dict(agreed.rows[member]).values()):
            data = open_data(member, config, terms.task, terms.seed)
            released = (
                fingerprints.splits(data.units.strata, groups, data.given, terms.seed, member)
                for groups in (data.groups, None)
            )
            for splits in (data.splits, *released):
                if fingerprints.of_splits(data.content, splits) == agreed.fingerprints[member]:
                    uses[splits["train"]], uses[splits["validation"]] = TRAINED, VALIDATED
                    uses[splits["test"]] = TESTED
    return select(uses, uses == NEW)
