"""One small deployed market with a price, and its members' directories at the moments that matter."""

import shutil

from alphatune.consortium import decisions
from alphatune.records import files
from tests.deployed.bench import Bench
from tests.markets import market, member_data

BUYER, SELLER = "north", "<img src=x>&south"
TERMS = {"name": "Trials <b>Q1</b>", "rounds": 2, "appraisal.folds": 2, "rules.fee": 0.05}


def recorded(folder):
    """The copies of each member's directory, by the moment and the member."""
    members = {BUYER: member_data(0, 12), SELLER: member_data(1) | {"ask": "40"}, "west": member_data(2)}
    moments, bids = {}, dict.fromkeys(members, "0")
    with Bench.of(market(TERMS, members), bids, folder / "market", undecided=members) as bench:

        def keep(moment):
            moments[moment] = {
                name: shutil.copytree(node.out, folder / moment / files.slug(name))
                for name, node in bench.nodes.items()
            }

        def decide(awaited):
            if "preview" not in moments and awaited == dict.fromkeys(members, "no-bid"):
                keep("preview")
                decisions.offer(bench.nodes[BUYER].out, "20", limit="300")
                decisions.offer(bench.nodes[SELLER].out, "0")
                decisions.offer(bench.nodes["west"].out, "0")

        bench.watch = decide
        bench.settle()
        bench.hand_over(list(members))
        keep("settled")
    return moments
