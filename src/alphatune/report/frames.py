"""A result or an appraisal as data frames. Money stays `Decimal`, and an undefined score is missing."""

from collections.abc import Callable, Mapping
from itertools import product

import pandas as pd

from alphatune.errors import InputError
from alphatune.protocol.messages import Assessment
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary, spent_and_earned
from alphatune.wording import listing


def of_result(state: LedgerState, summary: Summary, table: str) -> pd.DataFrame:
    """One row for each observation, ready for `pivot`, `groupby` or a plotting library."""
    return _chosen(
        table,
        members=lambda: _members(state, summary),
        scores=lambda: _scores(state.assessments),
        benefit=lambda: _benefit(state),
        rounds=lambda: _rounds(state),
    )


def of_appraisal(state: LedgerState, table: str) -> pd.DataFrame:
    return _chosen(table, benefit=lambda: _benefit(state), scores=lambda: _scores(state.previews))


def _chosen(table: str, /, **tables: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    if table not in tables:
        choices = listing([f'"{name}"' for name in tables])
        raise InputError(f'there is no table "{table}"; the choices are {choices}')
    return tables[table]()


def _members(state: LedgerState, summary: Summary) -> pd.DataFrame:
    rows, sides = [], spent_and_earned(state)
    for name, (spent, earned) in sides.items():
        low, high = summary.payment_ranges.get(name, (None, None))
        row = {
            "member": name,
            "bid": summary.bids[name],
            "received": earned,
            "payment": summary.payments[name],
            "influence": summary.influence[name],
            "weight": summary.weights[name],
            "training_rows": state.agreed.rows[name].train,
            "ask": summary.asks[name],
            "spent": spent,
            "payment_low": low,
            "payment_high": high,
            "trained": name in summary.trained,
            "took_part": name in summary.took_part,
            "limit": summary.limits[name],
            "fee": summary.fees[name],
        }
        rows.append(row)
    return pd.DataFrame(rows)


def _scores(assessments: Mapping[str, Assessment]) -> pd.DataFrame:
    rows = [
        (name, model, metric, score, own.errors[model][metric])
        for name, own in assessments.items()
        for model, scores in own.scores.items()
        for metric, score in scores.items()
    ]
    found = pd.DataFrame(rows, columns=["member", "model", "metric", "score", "error"])
    return found.astype({"score": float, "error": float})


def _benefit(state: LedgerState) -> pd.DataFrame:
    rows = [
        (helper, helped, state.appraisal.benefit[i][k], state.appraisal.error[i][k])
        for (i, helper), (k, helped) in product(enumerate(state.terms.members), repeat=2)
    ]
    return pd.DataFrame(rows, columns=["helper", "helped", "benefit", "error"])


def _rounds(state: LedgerState) -> pd.DataFrame:
    rows = [
        (t, name, record.influence[name], record.weights[name])
        for (t, record), name in product(enumerate(state.tuning_rounds, start=1), state.terms.members)
    ]
    return pd.DataFrame(rows, columns=["round", "member", "influence", "weight"])
