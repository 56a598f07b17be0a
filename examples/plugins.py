"""An appraisal and a payment rule of your own, in a market on scikit-learn's bundled digits.

A market file names them as `method = "examples.plugins:banzhaf"` under `[appraisal]`, and
`payment = "examples.plugins:equal_split"` under `[rules]`. From Python, pass the functions.
"""

import argparse
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import alphatune


def banzhaf(members: Sequence[str], rng: np.random.Generator) -> dict[str, dict[tuple[str, ...], float]]:
    """The Banzhaf value: what a member adds to a coalition of the others, averaged over all of them.

    An appraisal gives each member a weight for each coalition. alphatune trains a model for every coalition
    that has one, and a member's benefit to k is the weighted sum of k's validation scores of those models.
    This one needs 2^N models. For many members, draw some coalitions with `rng`.
    """
    weight = 1 / 2 ** (len(members) - 1)
    weights: dict[str, dict[tuple[str, ...], float]] = {name: {} for name in members}
    for name in members:
        others = [other for other in members if other != name]
        for size in range(len(members)):
            for coalition in combinations(others, size):
                weights[name][(*coalition, name)] = weight
                weights[name][coalition] = -weight
    return weights


def equal_split(offers: alphatune.Offers) -> alphatune.Settlement:
    """Each bid is split equally among the others whose data helped the bidder.

    Money is in minor units, such as cents. What cannot be split, or finds no helper, stays with the bidder.
    """
    indices = range(len(offers.members))
    transfers = []
    for k, bid in enumerate(offers.bids):
        helpers = [i for i in indices if i != k and offers.benefit[i][k] > 0]
        transfers.append([bid // len(helpers) if i in helpers else 0 for i in indices])
    stakes = [sum(paid) + offers.reserve for paid in transfers]
    return alphatune.Settlement.of_transfers(transfers, influence=[stake / sum(stakes) for stake in stakes])


def main(out: Path) -> alphatune.Result:
    digits = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
    members = {
        "buyer": {"data": digits[:150], "bid": "100.00"},
        "north": {"data": digits[150:700]},
        "south": {"data": digits[700:1250]},
        "mislabelled": {"data": digits[1250:].assign(target=(digits["target"] + 1) % 10)},
    }
    market = alphatune.Market(
        rounds=10,
        members=members,
        task={"label": "target"},
        appraisal={"method": banzhaf},
        rules={"payment": equal_split, "reserve": "5.00"},
    )
    result = alphatune.run(market, out)
    print(result.to_frame()[["member", "bid", "payment", "influence"]].to_string(index=False))
    print("Without the rule, verify leaves unchecked:", *alphatune.verify(result.directory).unchecked)
    print("With it, nothing is left:", alphatune.verify(result.directory, rule=equal_split).unchecked)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/plugins"))
    main(parser.parse_args().out)
