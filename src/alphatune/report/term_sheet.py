"""The terms in plain words, for whoever signs them. They are drawn from the terms alone, with no data."""

import json
import math
from collections.abc import Iterator, Mapping

from alphatune.mechanism import money
from alphatune.methods import appraisal_of, free_model_is_pilot, settled_rounds
from alphatune.methods.boosting import FEWEST_TRAINERS
from alphatune.records.files import sha256
from alphatune.records.transcripts import kept_pilot_rounds
from alphatune.report import notices
from alphatune.report.explanations import EXPLANATIONS, Explanation
from alphatune.report.explanations.explanation import Pricing
from alphatune.report.notation import named, number, rate
from alphatune.report.tables import Cell, Row, Section, Table
from alphatune.tasks import KINDS
from alphatune.terms import Terms
from alphatune.terms.party import OPERATOR, Party
from alphatune.terms.values import is_import_path
from alphatune.wording import counted, duration, listing

_NAMED = 6


def in_short(terms: Terms) -> list[str]:
    """What a member commits itself to."""
    rules, budget = terms.rules, terms.privacy
    fee = f" The operator takes {rate(rules.fee)} of what a member's data earns." * bool(rules.fee)
    entry = " A newcomer to the earlier model also pays its price." * bool(_owing_entry(terms))
    return [
        f"{counted(len(terms.members), 'member')} train one model together. Each runs the software on its "
        "own machine, which its rows never leave.",
        f"All that a member sends about its rows is differentially private, at ε = {budget.epsilon:g} for "
        f"each {_unit(terms)}."
        if budget
        else (
            "The operator sees statistics of each member's rows, its model updates and its scores. These "
            "carry no formal guarantee of privacy."
        ),
        _pricing(terms).in_short + entry + fee,
        "A member sees a preview first, and may then withdraw and owe nothing. Once its offer is opened, "
        "it is bound by it.",
        f"Invoices are due {_after(terms)}. There is no refund, and no promise that the model will be "
        "better.",
    ]


def open_points(terms: Terms) -> list[str]:
    """What a lawyer would want settled before anyone signs."""
    parties = {name: terms.party(name) for name in terms.members}
    parties |= {OPERATOR: terms.operator} if terms.rules.fee else {}
    words = {"legal_name": "legal name", "address": "address", "tax_id": "tax number"}
    lacking: dict[tuple[str, ...], list[str]] = {}
    for name, party in parties.items():
        lacking.setdefault(tuple(words[key] for key in words if key not in party.stated), []).append(name)
    points = [
        f"The terms lack the {listing(keys)} of {named(names, _NAMED)}, so the invoices will too."
        for keys, names in lacking.items()
        if keys
    ]
    if not terms.contract:
        points.append(
            "The terms name no contract, and the software can enforce neither a payment nor a licence."
        )
    if code := _own_code(terms):
        points.append(
            f"The terms name code of the parties' own: {listing(code)}. It runs with each party's rights. "
            "The hash of the terms covers its name and not its content, so agree that separately."
        )
    if pretrained := [*filter(None, [terms.task.encoder, terms.task.base_model])]:
        points.append(f"The model builds on {listing(pretrained)}, which has a licence of its own.")
    return [
        *points,
        *filter(None, [_pricing(terms).caution, appraisal_of(terms).caveat]),
        *notices.warnings(terms),
    ]


def clauses(terms: Terms) -> list[Section]:
    sections = [
        _parties(terms),
        _course(terms),
        _disclosure(terms),
        _privacy(terms),
        Section("How the price is set", [], points=_pricing(terms).clauses),
        _earlier_model(terms),
        _payment(terms),
        _licence(terms),
        _leaving(terms),
        _evidence(terms),
    ]
    return [*filter(None, sections)]


def schedule(terms: Terms) -> list[tuple[str, str]]:
    """Every key that has a value, but for the parties. A schema may be huge, and is given by its hash."""
    keys = terms.model_dump(mode="json", exclude={"members", "parties", "operator", "asks", "contract"})
    if schema := terms.task.pinned_schema:
        keys["task"]["pinned_schema"] = f"SHA-256 {sha256(schema.model_dump_json().encode())}"
    return [*_flattened(keys, "")]


def _flattened(keys: Mapping[str, object], within: str) -> Iterator[tuple[str, str]]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{within}{key}.")
        elif value not in (None, []):
            yield within + key, json.dumps(value, ensure_ascii=False)


def _pricing(terms: Terms) -> Pricing:
    return EXPLANATIONS.get(terms.rules.payment, Explanation).pricing(terms)


def _owing_entry(terms: Terms) -> list[str]:
    """The members for whom a licence also costs the earlier model's price."""
    start = terms.task.start
    is_priced = start and terms.rules.rule.has_price and start.price.keys() & {*terms.members}
    return [name for name in terms.members if is_priced and not terms.start_held_by(name)]


def _unit(terms: Terms) -> str:
    return f"group of rows with one “{terms.task.group}”" if terms.task.group else "row"


def _after(terms: Terms) -> str:
    days = terms.rules.due_days
    return (
        f"{counted(days, 'day')} after the market settles" if days else "on the day that the market settles"
    )


def _own_code(terms: Terms) -> list[str]:
    task, appraisal, tuning = terms.task, terms.appraisal, terms.tuning
    names = task.model, task.loss, terms.rules.payment, appraisal.method, appraisal.metric, tuning.metric
    return [*dict.fromkeys(name for name in (*names, tuning.fedex.metric) if name and is_import_path(name))]


def _parties(terms: Terms) -> Section:
    def row(name: str, party: Party, ask: str) -> Row:
        address = Cell(lines=party.address.splitlines()) if party.address else "not given"
        return (
            name,
            party.legal_name or "not given",
            address,
            party.tax_id or "not given",
            *[ask] * bool(terms.asks),
        )

    header = ("party", "legal name", "address", "tax number")
    rows = [row(name, terms.party(name), terms.asks.get(name, "none")) for name in terms.members]
    rows.append(row(OPERATOR, terms.operator, ""))
    sentence = (
        "The members hold the data, and each runs the software as its node. The operator coordinates the "
        "training, and is sent no rows. It keeps the ledger, which is the record of the market."
    )
    asks = [f"opening ask, {terms.rules.currency}"] * bool(terms.asks)
    return Section("The parties", [sentence], Table("parties", (*header, *asks), rows, words=header))


def _course(terms: Terms) -> Section:
    columns = listing([f"“{column}”" for column in terms.task.label_columns], _NAMED)
    purpose = "continue the text in" if KINDS[terms.task.kind].labels_are_inputs else "predict"
    length = f"all {counted(terms.rounds, 'round')}"
    if free_model_is_pilot(terms):
        length = f"only {settled_rounds(terms)[-1]:,} of the {terms.rounds:,} rounds"
    tuned = " Each member with a licence then fine-tunes it on its own rows, to make its final model."
    steps = [
        "Each member trains a model on its rows alone. That is its own model, and it never leaves the "
        "member.",
        "All members train together, to measure help, which is how far one member's rows move the model "
        f"toward better predictions for another. This makes the free sample, a model of {length} of "
        "training, which every member gets whatever it offers later.",
        "Each member sees a preview of its results so far, and makes a sealed offer or withdraws.",
        "The offers decide who trains a new shared model, who gets a licence to it and who pays. That is the "
        f"delivered model.{tuned * terms.personal.enabled}",
        "The market settles. Each member gets a statement and its invoices, and nothing is owed before that.",
    ]
    return Section("What is made", [f"The model learns to {purpose} {columns}."], points=steps)


def _disclosure(terms: Terms) -> Section:
    is_private = bool(terms.privacy)
    may_have_trees = (
        terms.personal.enabled and terms.personal.trees is not False and KINDS[terms.task.kind].has_trees
    )
    merged = "Only as merged into the shared models"
    open_rows = [
        (
            "Statistics of its rows: column names, means, the number of rows in each class, and values that "
            "five or more rows share",
            "Yes",
            "Only as pooled, with any warning about them",
        ),
        (
            "Scrambled fingerprints of its rows, to find rows that two members hold",
            "Only which of them coincide",
            "The share of its rows that another holds",
        ),
        ("Its model updates and gradients", "Yes", merged),
        *[
            (
                "Its counts for decision trees, if the data is a table",
                "Only summed over all who train, though a sum may rest on a single row",
                "Only the trees",
            )
        ]
        * (may_have_trees and len(terms.members) >= FEWEST_TRAINERS),
        ("Its models' scores on its rows", "Yes", "No"),
    ]
    private_rows = [
        ("Statistics of its rows, and its models' scores", "No", "No"),
        ("Its model updates and gradients", "Only with noise added", merged),
        ("The privacy budget that it has spent", "Yes", "Yes"),
    ]
    rows = [
        ("Its rows, its own model, and its fine-tuned models", "No", "No"),
        ("The columns that it keeps private, and the scores of the model that it uses today", "No", "No"),
        ("How many rows it has", "Yes", "Yes"),
        *(private_rows if is_private else open_rows),
        ("How much its data helps each member, and theirs helps it", "Yes", "Yes"),
        ("Its offer", "When the member opens it, after all are sealed", "Once the offers are opened"),
        ("Its legal details, and what it pays or receives", "Yes", "Yes"),
    ]
    header = ("what a member has", "the operator sees it", "other members see it")
    points = []
    if terms.audit.keeps_answers or kept_pilot_rounds(terms):
        is_all = terms.audit.keeps_answers
        which = "all updates and gradients" if is_all else "the updates and gradients of the measuring step"
        points.append(f"The operator keeps {which} after the market ends, so that they can be audited.")
    if not is_private:
        points.append(
            "With a very small member, a mean or the name of a class may rest on as few as two people."
        )
    points.append("A market that is run on one machine protects nothing from whoever holds that machine.")
    return Section(
        "What each party discloses, and to whom", [], Table("disclosure", header, rows, header), points
    )


def _privacy(terms: Terms) -> Section:
    if not (budget := terms.privacy):
        points = [
            "These terms set no privacy budget, and no noise is added to what a member sends.",
            "Updates, gradients and the shared models can reveal things about the rows behind them. With few "
            "members, one member can work out much of another's update from the shared models.",
            "A member that colludes with the operator could test whether another holds a row that it has "
            "guessed.",
        ]
        return Section("The privacy budget", [], points=points)
    points = [
        f"For each {_unit(terms)}, all that a member sends over the whole market is differentially private "
        f"with ε = {budget.epsilon:g} and δ = {budget.delta:g}. Whether or not it is there, no outcome "
        f"becomes over {number(math.exp(budget.epsilon))} times as likely, except with a chance of 1 in "
        f"{1 / budget.delta:,.0f}. A smaller ε protects more.",
        "That holds against the operator and all other members together. The member's own node adds the "
        "noise and refuses any request past the budget. A member may choose a stricter budget.",
        "What has been sent stays spent, even if the member withdraws or the market is void. Another "
        "market on the same rows spends again. A node keeps the total, under a cap that only its member "
        "can raise.",
        "It does not cover these terms, the number of rows, or a member's scores and its own and fine-tuned "
        "models, which carry no noise and stay with it. What holds for many rows is learnt.",
    ]
    return Section("The privacy budget", [], points=points)


def _earlier_model(terms: Terms) -> Section | None:
    if not (start := terms.task.start):
        return None
    points = [
        f"The delivered model continues from {notices.origin(start)}. It is sent to those who train or have "
        "a licence.",
        "A row that was sold to that model is not sold again. A member with no new rows earns nothing more "
        "for training, and its ask does not apply.",
    ]
    if newcomers := _owing_entry(terms):
        price = money.format_units(sum(map(money.units_in, start.price.values())), terms.rules.decimals)
        points.append(
            f"The earlier model is not held by {named(newcomers, _NAMED)}. To get a licence, such a member "
            f"also pays its price of {price} {terms.rules.currency}, out of its limit, to its sellers who "
            "are still members."
        )
    return Section("The earlier model", [], points=points)


def _payment(terms: Terms) -> Section:
    rules = terms.rules
    fee = (
        f"Each member owes the operator a fee of {rate(rules.fee)} of all that its data earns, rounded "
        "down, on an invoice of its own. An ask is before that fee."
        + " A seller that also buys a licence earns a share of its own price, and owes the fee on that too."
        * terms.is_for_sale
        if rules.fee
        else "These terms give the operator no fee."
    )
    points = [
        f"Amounts are in {rules.currency}. Members pay each other directly, and what two members owe each "
        "other is set off. The software moves no money.",
        f"Each debt has an invoice, which is dated the day of settlement and is due {_after(terms)}.",
        fee,
        "Tax is not computed, and no amount includes it.",
        "No payment depends on how good the delivered model turns out to be. There is no refund if it is no "
        "better than a member's own. The measurement has chance in it, and the amounts stand all the same.",
    ]
    return Section("Invoices and payment", [], points=points)


def _licence(terms: Terms) -> Section:
    free = "Its own model and the free sample."
    rows: list[Row] = [
        (
            f"{_pricing(terms).licensed} has a licence.",
            f"The delivered model, and models that it makes from it. {free}",
        )
    ]
    if _pricing(terms).may_refuse_licence:
        kept = (
            f"{free} The models that it was sent in order to train them may not be kept, used or passed on."
        )
        rows.append(("A member trains, and has no licence.", kept))
    rows.append(("A member neither trains nor has a licence.", f"{free} It is sent no later model."))
    header = ("the member", "it may keep and use")
    points = [
        "The software sends each model only to those who are due it. It cannot stop a member from keeping or "
        "passing on a model that it has seen, so only the contract can.",
        "These terms do not say who owns the model, how long a licence lasts, whether it may be "
        "transferred, or who is liable for the model's predictions. Those are for the contract.",
    ]
    return Section("What a licence allows", [], Table("licences", header, rows, header), points)


def _leaving(terms: Terms) -> Section:
    grace, deadline = duration(terms.rules.grace_seconds), duration(terms.rules.offer_seconds)
    without = "goes on without it" if terms.privacy else "starts again without it"
    rows = [
        (
            "It withdraws in place of making an offer.",
            "It neither pays nor earns, and keeps its own model and the free sample.",
        ),
        (
            f"It is away for over {grace} while help is being measured.",
            f"It neither pays nor earns, and the measuring {without}.",
        ),
        (
            f"It makes no offer within {deadline}, or does not open the one that it sealed.",
            "It has withdrawn. An offer that is never opened is shown to all as such.",
        ),
        (
            f"It is away for over {grace} once the offers are opened.",
            "The others go on. As a seller it earns only the share of the rounds that it served, and the "
            "buyers keep the rest. As a buyer it still owes, and gets its models when it returns.",
        ),
        ("The operator voids the market before it settles.", "Nobody pays."),
    ]
    header = ("if", "then")
    points = [
        "These periods run only while the operator is running. It is the operator that says who was away. "
        "Every member is told, but the ledger cannot prove it.",
        "What a member has sent cannot be taken back. What a shared model has learnt from it stays in that "
        "model, and the ledger keeps its entries.",
    ]
    return Section("If a member leaves", [], Table("leaving", header, rows, header), points)


def _evidence(terms: Terms) -> Section:
    audit = (
        "An audit can show that, by replaying a sample of the training. It needs the rows of the member "
        "that it checks."
        if terms.audit.keeps_requests
        else "These terms keep no records from which an audit could replay the training."
    )
    points = [
        "Each member signs its reports and its offer, and holds a copy of the ledger. From that copy "
        "anyone can recompute what is owed, with alphatune verify.",
        f"The ledger does not show whether a party trained or scored honestly. {audit}",
    ]
    return Section("Evidence", [], points=points)
