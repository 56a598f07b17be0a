"""The outcome in plain sentences: who pays, who receives, and what the money bought."""

from collections.abc import Iterator, Mapping
from decimal import Decimal

from alphatune.records.flags import tuning_metric
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary
from alphatune.report.comparison import verdict
from alphatune.report.notation import amount, headline, metric_name, score
from alphatune.wording import counted, listing

_NAMED = 2


def money_moved(summary: Summary) -> list[str]:
    if not any(summary.bids.values()):
        return ["Nobody bid, so nobody pays."]
    if not any(summary.payments.values()):
        return ["The bids cancel out, so no money changes hands."]
    payers = {name: paid for name, paid in summary.payments.items() if paid > 0}
    payees = {name: -paid for name, paid in summary.payments.items() if paid < 0}
    return [_side(payers, "pay", summary.currency), _side(payees, "receive", summary.currency)]


def models_gained(state: LedgerState, summary: Summary) -> list[str]:
    """What the largest bidders got, and then how everyone fared."""
    return [*_bought(state, summary), *_fared(state)]


def _side(amounts: Mapping[str, Decimal], verb: str, currency: str) -> str:
    ranked = sorted(amounts, key=lambda name: -amounts[name])
    if len(ranked) <= _NAMED:
        return listing([f"{name} {verb}s {amount(amounts[name])} {currency}" for name in ranked]) + "."
    together = amount(sum(amounts.values(), Decimal()))
    leader = f", {ranked[0]} the most" if amounts[ranked[0]] > amounts[ranked[1]] else ""
    return f"{len(ranked)} members {verb} {together} {currency} in all{leader}."


def _bought(state: LedgerState, summary: Summary) -> Iterator[str]:
    metric = headline(state.terms).name
    bidders = sorted((name for name in summary.scores if summary.bids[name]), key=lambda n: -summary.bids[n])
    for name in bidders[:_NAMED]:
        scores = {model: score(row.get(metric), metric) for model, row in summary.scores[name].items()}
        yield (
            f"For {name}, test {metric_name(metric)} is {scores['delivered']} with the delivered model, "
            f"against {scores['solo']} alone and {scores['fedavg']} with FedAvg."
        )


def _fared(state: LedgerState) -> Iterator[str]:
    metric = tuning_metric(state.terms)
    verdicts = [verdict(own, "delivered", "fedavg", metric) for own in state.assessments.values()]
    if verdicts:
        yield (
            f"On test {metric_name(metric.name)}, the delivered model is measurably better than FedAvg for "
            f"{verdicts.count('better')} of {counted(len(verdicts), 'member')} "
            f"and worse for {verdicts.count('worse') or 'none'}."
        )
