"""A small market to audit, and the cheats that an audit must catch in it."""

import alphatune
from tests.markets import blobs


def members(seed=0):
    return {
        name: {"data": blobs([seed, i], rows)}
        for i, (name, rows) in enumerate({"a": 60, "b": 90, "c": 120}.items())
    }


def market(overrides=None, data=None):
    """Edition 2, with two pilots of two rounds and then two more rounds of FedAvg."""
    keys = {"edition": 2, "rounds": 4, "task": {"model": "linear"}, "rules": {"reserve": "5"}}
    small = {"appraisal.rounds": 2, "appraisal.folds": 2, "personal.trees": False, "members.a.bid": "100"}
    return alphatune.Market(members=data or members(), **keys).replace(small | (overrides or {}))


def older_market(overrides):
    """Edition 1, for the methods that it has."""
    keys = {"rounds": 3, "task": {"model": "linear"}, "rules": {"reserve": "5"}}
    return alphatune.Market(members=members(), **keys).replace({"members.a.bid": "100"} | overrides)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
