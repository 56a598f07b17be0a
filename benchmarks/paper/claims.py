"""The paper's claims, each as a count of the markets in which it held."""

import pandas as pd

MARKET = ["seed", "bids"]


def judge(rows: pd.DataFrame) -> dict[str, str]:
    """`rows` are of one preset and one number of members."""
    is_equal = rows.groupby(MARKET)["bid"].transform("min") > 0
    equal, lone = rows[is_equal].set_index(["seed", "member"]), rows[~is_equal]
    bidders = lone[lone["bid"] > 0].join(equal, ["seed", "member"], rsuffix=" equal")
    others = lone[lone["bid"] == 0].groupby(MARKET)[["delivered accuracy", "delivered f1", "influence"]].max()
    bidders = bidders.join(others, MARKET, rsuffix=" of others")
    ten, rising = bidders[bidders["bid"] == 10], bidders[bidders["member"] == "1"].groupby("bid")
    return {
        "Bidding 10 alone beats equal bids, accuracy": _above(ten, "delivered accuracy", "equal"),
        "Bidding 10 alone beats equal bids, F1": _above(ten, "delivered f1", "equal"),
        "Accuracy at bids of 10, 20, 50": ", ".join(
            map("{:.3f}".format, rising["delivered accuracy"].mean())
        ),
        "The highest bidder ends up best, accuracy": _above(bidders, "delivered accuracy", "of others"),
        "The highest bidder ends up best, F1": _above(bidders, "delivered f1", "of others"),
        "The highest bidder has the most influence": _above(bidders, "influence", "of others"),
        "Influence at bids of 10, 20, 50": ", ".join(map("{:.3f}".format, rising["influence"].mean())),
        **_payments(lone),
        "The bidder beats training alone, accuracy": _count(
            bidders["delivered accuracy"], bidders["solo accuracy"]
        ),
        "The bidder's personal model beats training alone, accuracy": _personal(bidders),
    }


def _personal(bidders: pd.DataFrame) -> str:
    if bidders.filter(like="personal").dropna(axis=1).empty:
        return "no personal models"
    return _count(bidders["personal accuracy"], bidders["solo accuracy"])


def _payments(lone: pd.DataFrame) -> dict[str, str]:
    """Contribution is what the rule pays for: benefit to everyone under Eq. 7, or else to the bidder."""
    paid, pairs, helped = [], [], []
    for _, market in lone.groupby(MARKET):
        bidder, sellers = market.loc[market["bid"].idxmax()], market[market["bid"] == 0]
        to_bidder = sellers[f"benefit to {bidder['member']}"]
        to_all = sellers.filter(like="benefit to").sum(axis=1)
        contribution = to_all if bidder["preset"] == "paper" else to_bidder
        paid += list(sellers["payment"] < 0)
        helped += list(to_bidder > 0)
        pairs.append(sellers["payment"][contribution.idxmax()] < sellers["payment"][contribution.idxmin()])
    ordered = f"{sum(pairs)} of {len(pairs)}" if len(paid) > len(pairs) else "one zero bidder"
    return {
        "A zero bidder is paid": f"{sum(paid)} of {len(paid)}",
        "The larger contributor is paid more": ordered,
        "A zero bidder's data helps the bidder": f"{sum(helped)} of {len(helped)}",
    }


def _above(rows: pd.DataFrame, column: str, suffix: str) -> str:
    return _count(rows[column], rows[f"{column} {suffix}"])


def _count(ours: "pd.Series[float]", theirs: "pd.Series[float]") -> str:
    return f"{(ours > theirs).sum()} of {len(ours)} ({ours.mean():.2f} against {theirs.mean():.2f})"
