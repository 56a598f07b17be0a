"""An invoice for each debt of a settled market, whose every line can be worked out from what it prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

from alphatune.mechanism import money
from alphatune.records import attendance, payments
from alphatune.records.payments import Due
from alphatune.report.explanations.explanation import Charge
from alphatune.report.notation import amount, exact_percent, named
from alphatune.report.tables import Cell, Row, Table
from alphatune.report.view import MarketView
from alphatune.terms.party import Party

MOST_WRITTEN = 500
"""Debts can grow with the square of the members. With more, the operator draws invoices only on demand."""
_COLUMNS = (
    "invoice,date,due,market,payee,payee_legal_name,payee_address,payee_tax_id,payer,payer_legal_name,"
    "payer_address,payer_tax_id,line,item,basis,share,rounding,amount,invoice_total,currency,tax"
)


@dataclass(frozen=True)
class Line:
    """Its amount is its basis times its share, to the nearest minor unit, plus its rounding."""

    item: str
    basis: Decimal
    percent: Decimal
    rounding: Decimal
    amount: Decimal
    working: Sequence[str]


@dataclass(frozen=True)
class Invoice:
    due: Due
    issued: date
    due_by: date
    payee: Party
    payer: Party
    charged: list[Line]
    set_off: list[Line]
    """What the payee owes the payer in the same market. These lines are negative."""

    @property
    def lines(self) -> list[Line]:
        return self.charged + self.set_off


def debts(view: MarketView, member: str | None = None) -> list[Due]:
    """The debts that have invoices: all of them, or those that one member owes or is owed."""
    if view.state.is_trial or not payments.invoice_date(view.state):
        return []
    return view.debts if member is None else sorted(view.dues.get(member, []))


@money.exactly()
def invoice(view: MarketView, due: Due) -> Invoice:
    terms, issued, due_by = view.terms, payments.invoice_date(view.state), payments.due_date(view.state)
    assert issued and due_by
    set_off: list[Charge] = []
    if due.is_fee:
        charged = [_fee(view, due)]
    elif view.state.cleared.transfers is None:
        charged = _towards_the_pot(view, due)
    else:
        charged = _supplied(view, due.payer, due.payee)
        set_off = [charge.negated for charge in _supplied(view, due.payee, due.payer)]
    sides = ([_line(view, charge) for charge in charges if charge.units] for charges in (charged, set_off))
    payee = terms.operator if due.is_fee else terms.party(due.payee)
    return Invoice(due, issued, due_by, payee, terms.party(due.payer), *sides)


def table(invoice: Invoice, currency: str) -> Table:
    """Gross amounts have a subtotal each way, and only the last line is net."""
    due, has_rounding = invoice.due, any(line.rounding for line in invoice.lines)

    def row(number: int, line: Line) -> Row:
        rounding = [f"{line.rounding:+f}" if line.rounding else ""] * has_rounding
        return (
            f"{number}. {line.item}",
            amount(line.basis),
            f"{line.percent:f}%",
            *rounding,
            amount(line.amount),
        )

    def subtotal(title: str, lines: Sequence[Line]) -> Row:
        total = amount(sum((line.amount for line in lines), Decimal()))
        return Cell(title, style="subtotal"), *blank, Cell(total, style="subtotal")

    blank = [""] * (2 + has_rounding)
    rows = [row(number, line) for number, line in enumerate(invoice.lines, start=1)]
    if invoice.set_off:
        rows.insert(len(invoice.charged), subtotal(f"Owed to {due.payee}", invoice.charged))
        rows.append(subtotal(f"Set off, as owed to {due.payer}", invoice.set_off))
    header = ("item", "basis", "share", *["rounding"] * has_rounding, f"amount, {currency}")
    return Table("lines", header, rows, total=("Amount due, before any tax", *blank, amount(due.amount)))


def spreadsheet(view: MarketView, dues: Sequence[Due]) -> bytes:
    """A row for each line of each invoice, as accounting programs import them."""
    rows = (row for due in dues for row in _rows(view, invoice(view, due)))
    return payments.spreadsheet([_COLUMNS.split(","), *rows])


def market_name(view: MarketView) -> str:
    return view.terms.name or f"The market of {named(view.terms.members, 3)}"


def _rows(view: MarketView, invoice: Invoice) -> Iterator[Sequence[object]]:
    def details(party: Party) -> tuple[str | None, ...]:
        return party.legal_name, party.address and party.address.replace("\n", ", "), party.tax_id

    due = invoice.due
    about = due.reference, invoice.issued, invoice.due_by, market_name(view)
    parties = due.payee, *details(invoice.payee), due.payer, *details(invoice.payer)
    for number, line in enumerate(invoice.lines, start=1):
        figures = line.basis, line.percent.scaleb(-2, money.PRECISE), line.rounding, line.amount, due.amount
        yield *about, *parties, number, line.item, *figures, view.terms.rules.currency, "not computed"


def _line(view: MarketView, charge: Charge) -> Line:
    basis, paid = view.rule.decimal(charge.basis), view.rule.decimal(charge.units)
    percent = exact_percent(charge.share, basis)
    nearest = (basis * percent / 100).quantize(basis, ROUND_HALF_UP)
    return Line(charge.item, basis, percent, paid - nearest, paid, charge.working)


def _supplied(view: MarketView, payer: str, payee: str) -> list[Charge]:
    charges = view.rule.charges(payer, payee)
    if not (kept := view.state.forfeits.get(payee, {}).get(payer)):
        return charges
    due = sum(charge.units for charge in charges if charge.is_for_training)
    basis = f"The basis is what {payee} was due from {payer} for training."
    return [*charges, _forfeit(view, payee, due, money.units_in(kept), basis).negated]


def _towards_the_pot(view: MarketView, due: Due) -> list[Charge]:
    """A payer's debt to the pot, less what it pays to the other members whom the pot owes."""
    state, payer, charges = view.state, due.payer, view.rule.pot_charges(due.payer)
    for seller, kept in state.forfeits.items():
        lost = sum(map(money.units_in, kept.values()))
        if seller == payer:
            earned = state.bids[seller] - money.units_in(state.cleared.payments[seller])
            charges.append(
                _forfeit(view, seller, earned, lost, f"The basis is what {seller} earned from the pot.")
            )
        if payer in kept:
            bid, bids = state.bids[payer], sum(state.bids.values())
            working = (
                f"The basis is what {seller} forfeited. The share is the bid of {payer} divided by all the "
                f"bids: {view.rule.amount(bid)} ÷ {view.rule.amount(bids)} = "
                f"{view.rule.share(Fraction(bid, bids), lost)}."
            )
            item = f"Less a refund for the rounds in which {seller} did not train"
            charges.append(
                Charge(item, lost, Fraction(bid, bids), money.units_in(kept[payer]), [working]).negated
            )
    others = sum(_units(each.amount) for each in view.dues[payer] if each != due and not each.is_fee)
    return [*charges, Charge.whole(f"Less what {payer} pays to other members, on their invoices", -others)]


def _forfeit(view: MarketView, seller: str, due: int, lost: int, basis: str) -> Charge:
    rounds = attendance.rounds_in_all(view.state)
    missed = rounds - attendance.rounds_served(view.state, seller)
    item, share = f"Forfeited for the rounds in which {seller} did not train", Fraction(missed, rounds)
    if abs(due * share - lost) > 1:
        return Charge.whole(item, lost, f"It is cut short, so that {seller} pays no more than its limit.")
    working = (
        f"{attendance.sentence(view.state, seller)} {basis} The share is the rounds that it missed, divided "
        f"by all the rounds: {missed} ÷ {rounds} = {view.rule.share(share, due)}."
    )
    return Charge(item, due, share, lost, [working])


def _fee(view: MarketView, due: Due) -> Charge:
    earned, rate = view.spent_and_earned[due.payer][1], money.as_recorded(view.terms.rules.fee)
    working = (
        f"The basis is all that the data of {due.payer} earned, before anything is set off, as its statement "
        "shows. The share is in the terms, and the fee is rounded down."
    )
    item = f"The operator's fee on what the data of {due.payer} earned"
    return Charge(item, _units(earned), rate, _units(due.amount), [working])


def _units(written: Decimal) -> int:
    return money.units_in(amount(written))
