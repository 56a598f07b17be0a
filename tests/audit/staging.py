"""A small market to audit, and the cheats that an audit must catch in it."""

import alphatune
from tests.markets import blobs


def members(seed=0):
    return {
        name: {"data": blobs([seed, i], rows)}
        for i, (name, rows) in enumerate({"a": 50, "b": 50, "c": 80}.items())
    }


def market(overrides=None, data=None):
    """The default methods, with pilots of two rounds and then one more round of FedAvg."""
    keys = {"rounds": 3, "task": {"model": "linear"}, "rules": {"reserve": "5"}, "appraisal": {"rounds": 2}}
    return alphatune.Market(members=data or members(), **keys).replace(
        {"members.a.bid": "100"} | (overrides or {})
    )


def probed(overrides):
    """A market that is appraised by probes unless another method is named, and has no personal models."""
    keys = {"rounds": 2, "appraisal.rounds": None, "appraisal.method": "probe", "personal.enabled": False}
    return market(keys | overrides)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
