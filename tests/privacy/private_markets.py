"""Small private markets, and a way to ask one member directly."""

from weakref import WeakSet

import numpy as np
import pandas as pd

import alphatune
from alphatune.api.market import resolved
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member.member import Member, MemberDirectory
from alphatune.protocol import codec
from alphatune.protocol.federation import Key, Task

SECRET = bytes(range(32))
_OPENED = {}
"""The members that have opened their account in each folder, as they do once when they start."""
SAMPLED = {"privacy.batch_size": 80}
"""These keys make a round several sampled steps, whose noise takes the accountant longer to find."""
TASK = {
    "label": "y",
    "model": "linear",
    "classes": {"no": "no", "yes": "yes"},
    "ranges": {"x": [-3, 3]},
    "categories": {"colour": ["Red", "Green"]},
}


def rows(seed, count=200):
    rng = np.random.default_rng(seed)
    x, colour = rng.uniform(-3, 3, count), rng.choice(["red", "green"], count)
    return pd.DataFrame(
        {"x": x, "colour": colour, "y": np.where(x + rng.normal(size=count) > 0, "yes", "no")}
    )


def market(overrides=None, **members):
    """`a` bids. There are two pilots of two rounds, one more round of FedAvg, and three of tuning."""
    members = {"a": {"data": rows(0), "bid": "100"}, "b": {"data": rows(1, 400)}} | members
    keys = {"rounds": 3, "task": TASK, "rules": {"reserve": "5"}, "appraisal": {"folds": 2, "rounds": 2}}
    privacy = {"epsilon": 8}
    return alphatune.Market(members=members, privacy=privacy, personal={"trees": False}, **keys).replace(
        overrides or {}
    )


def member(market, name="a", secret=SECRET):
    parts = resolved(market)
    return Member(name, parts.configs[name], ModelBuilder(market.terms, parts.plugins), secret=secret)


def ask(member, request, home, t=1):
    if request.models_sent and member not in _OPENED.setdefault(home, WeakSet()):
        member.open_account(home)
        _OPENED[home].add(member)
    task = Task(key=Key(member=member.name, phase="tune", round=t, slot=0), request=request)
    (reply,) = member.replies([task], MemberDirectory(home))
    return codec.decode(request.answer_type, reply.body, reply.arrays)
