"""Small tables whose label a linear model cannot learn, and trees can."""

import numpy as np
import pandas as pd

import alphatune

KEYS = {"rounds": 4, "appraisal.folds": 1, "task.model": "linear", "task.label": "y", "rules.reserve": "5"}


def crossed(frame):
    return (frame.p > 0.3) ^ (frame.q > -0.3)


def table(seed, rows=200, label=crossed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("pqr"))
    frame = frame.assign(kind=rng.choice(["red", "green", "blue"], rows))
    return frame.assign(y=label(frame))


def market(keys=None, names="abc", label=crossed):
    members = {name: {"data": table(seed, label=label)} for seed, name in enumerate(names)}
    return alphatune.Market(members=members, rules={"reserve": "5"}).replace(KEYS | (keys or {}))
