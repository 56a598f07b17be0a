"""The outcome in plain sentences: who pays, who receives, who is better off, and what the bids bought."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import get_args

from alphatune.records import attendance
from alphatune.records.flags import tuning_metric
from alphatune.records.payments import due_date
from alphatune.report.models import FINAL, FREE, OWN
from alphatune.report.notation import amount, day, metric_name, named, percent
from alphatune.report.verdicts import IN_WORDS, Verdict
from alphatune.report.view import MarketView
from alphatune.wording import counted, listing

TRIAL = "Trial: nothing is owed."

_WITH_AMOUNTS = 2
_NAMED = 4


def money_moved(view: MarketView) -> list[str]:
    payments = view.summary.payments
    if not view.state.cleared.took_part:
        return ["There was no trade, so nobody pays.", *_why_no_trade(view)]
    if not _has_offers(view):
        return ["Nobody bid, so nobody pays."]
    if not any(spent for spent, _ in view.spent_and_earned.values()):
        return ["No offer was spent, so nobody pays."]
    if not any(payments.values()):
        return ["What each member spent and earned cancels out."]
    payers = {name: paid for name, paid in payments.items() if paid > 0}
    payees = {name: -paid for name, paid in payments.items() if paid < 0}
    return [_side(view, payers, "pay"), _side(view, payees, "receive")]


def what_is_owed(view: MarketView) -> list[str]:
    """The payments are net and between members, so the gross total and the fees are given apart."""
    summary, said = view.summary, []
    spent, net = (
        sum(summary.spent.values(), Decimal()),
        sum((paid for paid in summary.payments.values() if paid > 0), Decimal()),
    )
    if spent > net > 0:
        said.append(
            f"The payments are net: members spent {amount(spent)} {summary.currency} in all, and "
            f"{amount(spent - net)} of that is set off against what their own data earned."
        )
    said += fees_owed(view)
    if view.dues and not view.state.is_trial and (due := due_date(view.state)):
        said.append(f"The invoices are due by {day(due)}.")
    return said


def fees_owed(view: MarketView) -> list[str]:
    fees, currency = sum(view.summary.fees.values(), Decimal()), view.summary.currency
    return [f"Those who earned also owe the operator fees of {amount(fees)} {currency}."] * bool(fees)


def conjugated(view: MarketView, verb: str, *, plural: bool = False) -> str:
    """The verb for a payment, which in a trial is only what would happen."""
    return f"would {verb}" if view.state.is_trial else verb if plural else f"{verb}s"


def how_members_fared(view: MarketView) -> list[str]:
    """The verdicts of the table of scores, counted. These rest on private scores."""
    licensed = {name: own.gain for name, own in view.scores.items() if FINAL in own.models}
    if not (verdicts := licensed or {name: own.gain for name, own in view.scores.items()}):
        return []
    model, rivals = (
        (FINAL, f"both a member's {OWN} and the {FREE}") if licensed else (FREE, f"a member's {OWN}")
    )
    metric = metric_name(tuning_metric(view.terms).name)
    # The table also judges the free samples of those without a licence, which this sentence does not count.
    among = "Among the members with a licence, and by" if 0 < len(licensed) < len(view.scores) else "By"
    return [f"{among} test {metric}, the {model} is {_tally(verdicts)}. That is against {rivals}."]


def what_bids_bought(view: MarketView) -> list[str]:
    """A bid is credited with the sellers whom it brought in, or with influence, and never with a score."""
    spent = {name: spent for name, (spent, _) in view.spent_and_earned.items() if spent}
    hired = [name for name in view.state.cleared.trained if name in view.state.asks]
    if price := view.summary.price:
        licensed, each = view.summary.licensed, f"{amount(price)} {view.summary.currency}"
        is_above = any(view.summary.bids[name] and out > price for name, out in spent.items())
        above = ["Bids for influence add to that price."] * (is_above and not view.terms.task.start)
        shared = f"{_some(licensed)} each buy a licence at {each}" if len(licensed) > 1 else ""
        return [
            f"{shared or f'{named(licensed)} buys the only licence, at {each}'}.",
            *_asks_met(hired),
            *above,
        ]
    if hired and not view.state.is_latest:
        return _asks_met(hired)
    spent = {name: amount for name, amount in spent.items() if view.summary.bids[name]}
    if not spent:
        return []
    buyer = max(spent, key=spent.__getitem__)
    influence = percent(view.summary.influence[buyer])
    return [
        f"The largest buyer, {named([buyer])}, had {influence} of the influence. "
        "Tuning runs without bids too, so a gain need not be owed to a bid."
    ]


def _asks_met(hired: Sequence[str]) -> list[str]:
    asks = "ask" if len(hired) == 1 else "asks"
    return [f"That met the {asks} of {_some(hired)}, who would not otherwise have trained."] if hired else []


def _has_offers(view: MarketView) -> bool:
    return any(view.summary.bids.values()) or any(view.summary.limits.values())


def who_was_absent(view: MarketView) -> list[str]:
    left_out = [name for name, role in view.roles.items() if role == "left out"]
    sentences = []
    if withdrawn := [name for name in view.state.withdrawn if name not in view.state.absent]:
        sentences.append(f"{named(withdrawn, _NAMED)} withdrew before the bids.")
    if len(absent := view.state.absent) > _NAMED:
        sentences.append(f"{named([*absent], _NAMED)} were dropped as absent.")
    else:
        sentences += [attendance.notice(view.state, name) for name in absent]
    if not view.state.cleared.took_part:
        sentences.append("Nobody trained after the appraisal, so there is no delivered model.")
    elif left_out:
        sentences.append(f"{named(left_out, _NAMED)} took no part in tuning.")
    if sold := [name for name, role in view.roles.items() if role == "sold only"]:
        sentences.append(f"{named(sold, _NAMED)} trained without taking a licence.")
    return sentences


def _why_no_trade(view: MarketView) -> list[str]:
    if not (view.has_two_sides and view.terms.is_for_sale):
        return []
    if not _has_offers(view):
        return ["Nobody offered anything."]
    return [
        "The offers met no member's ask."
        if view.terms.asks
        else "No offer bought a seller at the least price."
    ]


def _side(view: MarketView, amounts: Mapping[str, Decimal], verb: str) -> str:
    ranked, currency = sorted(amounts, key=lambda name: -amounts[name]), view.summary.currency
    if len(ranked) <= _WITH_AMOUNTS:
        each = [
            f"{named([name])} {conjugated(view, verb)} {amount(amounts[name])} {currency}" for name in ranked
        ]
        return listing(each) + "."
    together = amount(sum(amounts.values(), Decimal()))
    return f"{len(ranked):,} members {conjugated(view, verb, plural=True)} {together} {currency} in all."


def _tally(verdicts: Mapping[str, Verdict]) -> str:
    """Those who are worse off are always named, as far as a sentence can hold them."""
    groups = {
        verdict: [name for name in verdicts if verdicts[name] == verdict] for verdict in get_args(Verdict)
    }
    parts = [
        f"{IN_WORDS[verdict]} for {_some(names) if verdict == 'better' else counted(len(names), 'member')}"
        for verdict, names in groups.items()
        if names and verdict != "worse"
    ]
    worse = f"worse for {named(groups['worse'], 2 * _NAMED) or 'nobody'}"
    return ", ".join([*parts, f"and {worse}"]) if parts else worse


def _some(names: Sequence[str]) -> str:
    return named(names) if len(names) <= _WITH_AMOUNTS else counted(len(names), "member")
