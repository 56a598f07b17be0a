"""The order of a market: agree, appraise, bid, tune, settle.

The books say what comes next and the checkpoint holds the models, so starting and resuming are the same.
"""

import secrets
from collections.abc import Callable

from alphatune.coordinator import first_order, halving, retraining, steering
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.reference import AppraisalState
from alphatune.coordinator.sitting import Sitting, Step
from alphatune.errors import InputError, RunError, VerificationError
from alphatune.mechanism import money
from alphatune.protocol.codec import Value
from alphatune.protocol.federation import Phase, Withheld
from alphatune.protocol.messages import Assess, Commit, Reveal, TrainAlone
from alphatune.protocol.model import Model
from alphatune.records import files
from alphatune.records.books import Books
from alphatune.records.entries import Appraised, Bidding, Opened, Settled, Voided
from alphatune.records.journal import Journal
from alphatune.records.ledger import sha256
from alphatune.records.verification import check_model
from alphatune.terms.difference import differences

Progress = Callable[[Phase, int, int], None]
"""Told a phase, how much of it is done, and how much there is."""


def appraise(sitting: Sitting, journal: Journal, progress: Progress) -> None:
    """Everything that comes before the bids."""
    books, terms = journal.books, sitting.terms
    require_not_void(books)
    if not books.head.lines:
        _commit(journal, _open(sitting))
    method = first_order if terms.appraisal.method == "first-order" else retraining
    for t in range(len(books.appraisal_rounds) + 1, terms.rounds + 1):
        progress("appraise", t - 1, terms.rounds)
        _commit(journal, method.appraise_round(sitting, journal.state(AppraisalState), t))
        progress("appraise", t, terms.rounds)
    if not books.appraised:
        _commit(journal, _preview(sitting, _state(journal, AppraisalState).lineages[0].model, progress))


def trade(sitting: Sitting, journal: Journal, progress: Progress) -> None:
    """Bids, tuning and settlement, on a finished appraisal."""
    books, terms = journal.books, sitting.terms
    if not books.market:
        journal.commit([Bidding(terms=terms).entry()])
    if not books.commitments:
        _commit(journal, _seal_bids(sitting, books))
    if not books.bids:
        _commit(journal, _open_bids(sitting, books))
    require_not_void(books)
    by_halving = terms.tuning.method == "halving"
    for t in range(len(books.tuning_rounds) + 1, terms.rounds + 1):
        progress("tune", t - 1, terms.rounds)
        influence = books.influence[t - 1]
        if by_halving:
            _commit(journal, halving.tune_round(sitting, journal.state(halving.HalvingState), t, influence))
        else:
            _commit(
                journal, steering.tune_round(sitting, journal.state(steering.SteeringState), t, influence)
            )
        progress("tune", t, terms.rounds)
    if not books.settled:
        tuned = (
            _state(journal, halving.HalvingState) if by_halving else _state(journal, steering.SteeringState)
        )
        _commit(journal, _settle(sitting, books, _fedavg(sitting, journal), tuned.model))


def void(journal: Journal, reason: str) -> None:
    journal.commit([Voided(reason=reason).entry(journal.books.round)])


def require_not_void(books: Books) -> None:
    if books.voided:
        raise RunError(f"the market is void, so nobody pays: {books.voided.reason}")


def require_match(sitting: Sitting, books: Books, where: str, *, whole_terms: bool) -> None:
    """Refuse records that were made with other data, or with terms that differ where they must not."""
    if not books.head.lines:
        return
    was, now = (
        terms.model_dump(mode="json") if whole_terms else terms.appraisal_binding()
        for terms in (books.terms, sitting.terms)
    )
    changes = [f"{key} was {old} and is now {new}" for key, old, new in differences(was, now)]
    theirs, ours = books.agreed, sitting.agreed
    if not changes:
        changed = [name for name in ours.rows if theirs.fingerprints[name] != ours.fingerprints[name]]
        changes = [f"the data of {name} has changed" for name in changed]
    if not changes and books.keys != sitting.keys:
        changes = ["the members' keys differ; a market runs wholly on one machine or wholly deployed"]
    if not changes and (theirs.agreed, theirs.network, theirs.initial) != (
        ours.agreed,
        ours.network,
        ours.initial,
    ):
        changes = ["the schema, the network or its initial weights have changed"]
    if changes:
        raise InputError(*(f"{where} was made for another market: {change}" for change in changes))


def _commit(journal: Journal, step: Step) -> None:
    journal.commit(step.entries, step.state, step.outputs)


def _state(journal: Journal, kind: type[Value]) -> Value:
    if state := journal.state(kind):
        return state
    raise VerificationError(f"{journal.folder / files.CHECKPOINT} does not hold the models of this run")


def _fedavg(sitting: Sitting, journal: Journal) -> Model:
    content = (journal.folder / files.FEDAVG).read_bytes()
    check_model(files.FEDAVG, content, journal.books)
    return sitting.blueprint.restore(content)


def _open(sitting: Sitting) -> Step:
    opened = Opened(terms=sitting.terms, nonce=secrets.token_hex(16), keys=dict(sitting.keys))
    schema = sitting.agreed.agreed.model_dump_json(indent=2).encode()
    return Step([opened.entry(), sitting.agreed.entry()], outputs={files.SCHEMA: schema})


def _preview(sitting: Sitting, reference: Model, progress: Progress) -> Step:
    members, exchange = sitting.terms.members, Exchange(sitting.federation, "solo")
    progress("solo", 0, len(members))
    for done, _ in enumerate(exchange.ask_all(members, TrainAlone(model=sitting.blueprint.initial)), start=1):
        progress("solo", done, len(members))
    previews = list(exchange.ask_all(members, Assess(split="validation", models={"fedavg": reference})))
    exported = sitting.blueprint.export(reference)
    record = Appraised(work=exchange.work, fedavg=sha256(exported))
    return Step([*(a.entry("preview") for a in previews), record.entry()], outputs={files.FEDAVG: exported})


def _seal_bids(sitting: Sitting, books: Books) -> Step:
    answers = Exchange(sitting.federation, "bid").ask_all(
        sitting.terms.members, Commit(market=str(books.market))
    )
    return Step([answered.entry("commitment") for answered in answers])


def _open_bids(sitting: Sitting, books: Books) -> Step:
    """Bids may have been seen by now, so a commitment that is not opened ends the market for good."""
    request = Reveal(market=str(books.market), commitments=books.commitments)
    try:
        answers = list(Exchange(sitting.federation, "bid").ask_all(sitting.terms.members, request))
    except Withheld as error:
        return Step([Voided(reason=str(error)).entry()])
    for answered in answers:
        name, bid = answered.member, answered.answer
        try:
            money.parse(bid.amount, sitting.terms.rules.decimals)
            if bid.commitment(request.market, name) != books.commitments[name]:
                raise ValueError("it differs from the commitment")
        except ValueError as error:
            return Step([Voided(reason=f"the bid of {name} was refused: {error}").entry()])
    return Step([answered.entry("bid") for answered in answers])


def _settle(sitting: Sitting, books: Books, fedavg: Model, delivered: Model) -> Step:
    exchange = Exchange(sitting.federation, "settle")
    request = Assess(split="test", models={"fedavg": fedavg, "delivered": delivered})
    entries = [answered.entry("assessment") for answered in exchange.ask_all(sitting.terms.members, request)]
    exported = sitting.blueprint.export(delivered)
    record = Settled(work=exchange.work, model=sha256(exported), payments=books.payments)
    return Step([*entries, record.entry()], outputs={files.MODEL: exported})
