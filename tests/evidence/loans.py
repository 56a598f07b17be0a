"""Three lenders, of whom the first has a model of its own today and columns that the others lack."""

import numpy as np
import pandas as pd

import alphatune
from alphatune.api.market import resolved
from alphatune.rows.member_data import open_data

OWN_KEYS = {"baseline": "Scorecard", "private": ["overdrafts", "Branch grade"]}
OWN_WORDS = ("scorecard", "overdrafts", "branch grade", "platinum", "bronze")
QUICK = {"rounds": 4, "appraisal": {"folds": 1}, "rules": {"reserve": "5"}}


def loans(seed, rows, has_own_columns=False):
    """About one in seven defaults. The scorecard knows only the income."""
    rng = np.random.default_rng(seed)
    income, debt, noise = rng.normal(size=(3, rows))
    overdrafts, grade = rng.poisson(2, rows), rng.choice(["platinum", "silver", "bronze"], rows)
    risk = -2.8 - 0.6 * income + 1.3 * debt + 0.9 * (overdrafts - 2) + 0.5 * (grade == "bronze")
    table = pd.DataFrame(
        {
            "income": (50 + 10 * income).round(2),
            "debt": (20 + 4 * debt).round(2),
            "noise": noise.round(3),
            "region": rng.choice(["North", "South", "<b>East</b>"], rows),
            "opened": (
                pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(730, size=rows), "D")
            ).astype(str),
            "default": np.where(rng.random(rows) < 1 / (1 + np.exp(-risk)), "yes", "no"),
        }
    )
    own = {
        "Scorecard": (1 / (1 + np.exp(1.7 + 0.4 * income))).round(4),
        "overdrafts": overdrafts,
        "Branch grade": grade,
    }
    return table.assign(**own) if has_own_columns else table


def market(first, **keys):
    """`first` is the table of the first member, and `keys` are its own."""
    members = {"a": {"data": first, **keys}, "b": {"data": loans(2, 300)}, "c": {"data": loans(3, 300)}}
    task = {"label": "default", "ignore": ["opened"], "time": "", "model": "linear"}
    return alphatune.Market(members=members, task=task, **QUICK)


def opened(market, name="a"):
    return open_data(name, resolved(market).configs[name], market.terms.task, market.terms.seed)


def small_market(table, task, **keys):
    """Two members with half of the rows each. The columns that start with `my` are the first one's own."""
    first, second = table.iloc[::2], table.iloc[1::2].filter(regex="^(?!my)")
    members = {"a": {"data": first, **keys}, "b": {"data": second}}
    return alphatune.Market(members=members, task={"model": "linear", **task}, **QUICK)
