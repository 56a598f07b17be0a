"""The money on a statement: the amount, its reasons and range, and each payment with its reference."""

from dataclasses import replace
from decimal import Decimal

from alphatune.records import attendance
from alphatune.records.payments import Due, due_date, transferred
from alphatune.report import outcome
from alphatune.report.notation import amount, day, named, rate
from alphatune.report.tables import MOST_ROWS, Cell, Row, Table
from alphatune.report.view import MarketView

_NAMED = 4


def heading(view: MarketView, name: str) -> str:
    """What follows the member's name at the top of its statement."""
    if not (payment := view.summary.payments[name]):
        if fee := view.summary.fees[name]:
            return f"{outcome.conjugated(view, 'pay')} only a fee of {amount(fee)} {view.summary.currency}"
        return "would neither pay nor receive" if view.state.is_trial else "neither pays nor receives"
    verb = outcome.conjugated(view, "pay" if payment > 0 else "receive")
    return f"{verb} {amount(abs(payment))} {view.summary.currency}"


def reasons(view: MarketView, name: str) -> list[str]:
    if view.roles[name] == "withdrew":
        left = "count as withdrawn" if name in view.state.absent else "withdrew before the bids"
        return [f"You {left}, so you neither spend nor earn anything."]
    if not is_explained(view, name):
        return ["Every other member withdrew, so there was no trade."]
    return [*view.rule.reasons(name), *_forfeits(view, name)]


def absence(view: MarketView, name: str) -> str:
    """When and why the member was dropped, if it was."""
    return attendance.notice(view.state, name) if name in view.state.absent else ""


def has_forfeits(view: MarketView, name: str) -> bool:
    """Whether an absence has changed what the rule decided for this member."""
    return any(name == seller or name in kept for seller, kept in view.state.forfeits.items())


def _forfeits(view: MarketView, name: str) -> list[str]:
    forfeits, currency, said = view.state.forfeits, view.summary.currency, []
    if name in forfeits:
        lost = amount(view.summary.absent[name]["forfeited"])
        said.append(
            f"You forfeit {lost} {currency} of what you earned, for the rounds in which you did not train."
        )
    if kept := {seller: Decimal(by[name]) for seller, by in forfeits.items() if name in by}:
        said.append(
            f"You keep {amount(sum(kept.values(), Decimal()))} {currency} of what you would have spent, for "
            f"the rounds in which {named([*kept], _NAMED)} did not train."
        )
    return said


def is_explained(view: MarketView, name: str) -> bool:
    """Whether the rule had anything to decide for this member."""
    return view.roles[name] != "withdrew" and view.has_two_sides


def luck(view: MarketView, name: str) -> str:
    """The payment's range and what it means, if it has one."""
    low, high = view.summary.payment_ranges.get(name, (Decimal(), Decimal()))
    if low == high:
        return ""
    least, most = (f"{amount(abs(end))} {view.summary.currency}" for end in sorted((low, high), key=abs))
    span = f"{'pay' if high > 0 else 'receive'} between {least} and {most}"
    if low < 0 < high:
        span = f"end between receiving {amount(-low)} and paying {amount(high)} {view.summary.currency}"
    return (
        "Training has luck in it. Under another seed, with the same sellers and buyers, you would "
        f"{span} about nine times in ten. That does not change the amount."
    )


def licence(view: MarketView, name: str) -> str:
    """What the member may do with the models of this market."""
    role = view.roles[name]
    if name in view.summary.licensed:
        untrained = " You steered it, but did not train it." * (role == "bought only")
        return (
            "You have a licence: you may keep and use the delivered model, and models made from it."
            f"{untrained}"
        )
    if name in view.state.unappraised:
        return "You have no licence, and were dropped before the free sample was handed out."
    free = "You may use your own model and the free sample."
    if role == "sold only":
        return (
            "You have no licence. The models that you were sent in order to train them may not be kept, "
            f"used or passed on. {free}"
        )
    return f"You have no licence, and were sent no model after the appraisal. {free}"


def due(view: MarketView, name: str) -> str:
    """When the amount is due. The heading is between members, so the fee is added to it here."""
    summary, said = view.summary, []
    if (fee := summary.fees[name]) and not summary.payments[name]:
        said.append("The fee is the operator's. What you spent and what your data earned cancel out.")
    elif fee:
        left = summary.payments[name] + fee
        said.append(
            f"You {_would(view)}also owe the operator a fee of {amount(fee)} {summary.currency}, so in all "
            f"you {_would(view)}{'receive' if left < 0 else 'pay'} {amount(abs(left))} {summary.currency}."
        )
    if (dues := view.dues.get(name)) and not view.state.is_trial and (date := due_date(view.state)):
        invoices = "invoice is" if len(dues) == 1 else f"{len(dues):,} invoices are"
        said.append(f"Your {invoices} due by {day(date)}.")
    return " ".join(said)


def payments(view: MarketView, name: str) -> Table | None:
    """The member's lines of the netted payment list. A trial has none."""
    if view.state.is_trial or not (dues := view.dues.get(name)):
        return None
    rows = [_payment(view, due) for due in dues[:MOST_ROWS]]
    table = Table("payments", ("invoice", "payer", "payee", "amount"), rows, words=("payer", "payee"))
    if len(dues) > MOST_ROWS:
        return replace(table, note=f"These are the largest {MOST_ROWS} of your {len(dues):,} invoices.")
    if len({due.payer == name for due in dues if not due.is_fee}) > 1:
        return replace(table, note="You both pay and receive. The amount at the top is the difference.")
    return table


def balance(view: MarketView, name: str) -> Table | None:
    """From the gross amounts to the net one. There is none if the member only earned, and owes no fee."""
    summary, (spent, earned) = view.summary, view.spent_and_earned[name]
    bid, limit, fee = summary.bids[name], summary.limits[name], summary.fees[name]
    if not (bid or spent or fee):
        return None

    def net(payment: Decimal, gloss: str = "") -> tuple[str, str]:
        return f"You {_would(view)}{'receive' if payment < 0 else 'pay'}{gloss}", amount(abs(payment))

    offered = f", of your limit of {amount(limit)}" if limit > bid else f", of your bid of {amount(bid)}"
    rows: list[Row] = [
        (f"Spent{offered * bool(limit or bid)}", amount(spent)),
        ("Earned by your data", amount(earned)),
    ]
    header, payment = ("", summary.currency), summary.payments[name]
    if not fee:
        return Table("amount", header, rows, total=net(payment))
    between, size = net(payment, ", between members")
    rows += [
        (Cell(between, style="subtotal"), Cell(size, style="subtotal")),
        (f"The operator's fee, {rate(view.terms.rules.fee)} of what your data earned", amount(fee)),
    ]
    return Table("amount", header, rows, total=net(payment + fee, " in all"))


def _would(view: MarketView) -> str:
    return "would " * view.state.is_trial


def _payment(view: MarketView, due: Due) -> Row:
    back = transferred(view.state.billed, due.payee, due.payer)
    netted = f"{amount(due.amount + back)} less {amount(back)} owed the other way" if back else ""
    return due.reference, due.payer, due.payee, Cell(f"{amount(due.amount)} {view.summary.currency}", netted)
