"""Reading what `task.start_from` names: a run directory, a model file, or a description without weights."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.inputs import model_for, options_for
from alphatune.mechanism import money
from alphatune.mechanism.rules import earned
from alphatune.records import attendance, clearing, files, lookup
from alphatune.records.files import sha256
from alphatune.records.ledger import unreadable
from alphatune.records.model_card import read_card
from alphatune.records.state import LedgerState
from alphatune.records.store import read_agreement, read_state
from alphatune.schema import Schema
from alphatune.schema.profile import Budget
from alphatune.serving.stored_models import require_settled
from alphatune.terms import Terms
from alphatune.terms.start import Start

_OWN_FILES = ("solo-*.safetensors", "tuned-*.safetensors", files.PERSONAL)
UNNAMED_OWNER = "a member"
"""The owner of a solo model whose card names none, so that only its file's name gives it away."""


class EarlierModel(Frozen):
    """All that a party needs in order to agree to a start. `export` writes it as JSON."""

    format: Literal[1] = 1
    start: Start
    data_schema: Schema


def read(source: Path) -> EarlierModel:
    if source.is_dir():
        return _delivered_in(source)
    if source.suffix.lower() != ".json":
        return _in_file(source)
    try:
        return EarlierModel.model_validate_json(source.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{unreadable(source, error)}. `alphatune export DIR --out start.json` writes such a file"
        ) from error


def describe(file: Path) -> EarlierModel:
    """A model file, together with what its run directory says of it if it is the delivered model there."""
    is_delivered = lookup.shared_hash(file.parent, files.MODEL) == sha256(file.read_bytes())
    return read(file.parent if is_delivered else file)


def is_description(path: Path) -> bool:
    with suppress(ValidationError):
        return bool(EarlierModel.model_validate_json(path.read_bytes()))
    return False


def kept_in(folder: Path) -> EarlierModel | None:
    """The start of a market that has begun in this directory, which has its own copy of the model."""
    recorded = read_agreement(folder)
    task = recorded.terms.task if recorded and recorded.terms else None
    if not (task and task.start and task.pinned_schema):
        return None
    return EarlierModel(start=task.start.at(folder.absolute() / files.START), data_schema=task.pinned_schema)


def _delivered_in(folder: Path) -> EarlierModel:
    """The ledger says it all, so a member that was left out can agree to a model that it does not hold."""
    state = read_state(folder)
    require_settled(folder, state)
    if not (state.settled and state.settled.model):
        raise InputError(
            f"the market in {folder} delivered no model, as nobody took part; its free model is "
            f"{folder / files.FEDAVG}"
        )
    terms, schema = state.terms, state.agreed.data_schema
    start = Start(
        sha256=state.settled.model,
        model=model_for(terms.task, schema.form),
        options=options_for(terms.task, schema.form),
        holders=state.cleared.took_part,
        market=terms.name,
        ledger=state.head.digest,
        earlier=terms.task.start.ledgers if terms.task.start else (),
        spent=_spent_on(terms),
        unprotected=_unprotected(terms, (*state.cleared.took_part, *state.cleared.trained)),
        price=(price := _price(state)),
        currency=terms.rules.currency if price else None,
        seed=terms.dividing_seed,
        fingerprints={name: state.agreed.fingerprints[name] for name in attendance.sellers_of_rows(state)},
        rows=_rows_sold(state),
        has_records=state.is_latest,
    )
    return EarlierModel(start=start.at(folder / files.MODEL), data_schema=schema)


def _in_file(path: Path) -> EarlierModel:
    from alphatune.learners.network import model_file

    card = read_card(path)
    model_file.read_tensors(path, card)
    if card.private_columns:
        raise InputError(
            f"{path} reads the private columns of {card.owner}, so no market can start from it, and a "
            "description would name them. Use the delivered model"
        )
    owner = card.owner or (UNNAMED_OWNER if any(map(path.match, _OWN_FILES)) else None)
    start = Start(sha256=sha256(path.read_bytes()), model=card.model, options=card.options, owner=owner)
    return EarlierModel(start=start.at(path), data_schema=card.data_schema)


def _price(state: LedgerState) -> dict[str, str]:
    """One licence's price by seller, less what it forfeited, with what the earlier models cost."""
    terms, owed = state.terms, Counter[str]()
    if start := terms.task.start:
        owed.update({name: money.parse(amount, terms.rules.decimals) for name, amount in start.price.items()})
    if state.cleared.price and (cleared := earned.clear(clearing.offers_in(state))).sale:
        parts = money.apportioned(cleared.sale.price, np.sum([*cleared.for_licences.values()], axis=0))
        for name, part in zip(terms.members, parts, strict=True):
            owed[name] += int(part * attendance.share_served(state, name))
    return {
        name: money.format_units(units, terms.rules.decimals) for name, units in sorted(owed.items()) if units
    }


def _rows_sold(state: LedgerState) -> dict[str, int]:
    agreed, start = state.agreed, state.terms.task.start
    sold = Counter(start.rows if start else {})
    sold.update(
        {
            name: agreed.new_rows.get(name, agreed.rows[name].train)
            for name in attendance.sellers_of_rows(state)
        }
    )
    return dict(sorted(sold.items()))


def _spent_on(terms: Terms) -> Budget | None:
    earlier = terms.task.start.spent if terms.task.start else Budget(epsilon=0, delta=0)
    if not (terms.privacy and earlier):
        return None
    return Budget(epsilon=terms.privacy.epsilon + earlier.epsilon, delta=terms.privacy.delta + earlier.delta)


def _unprotected(terms: Terms, took_part: tuple[str, ...]) -> tuple[str, ...]:
    start = terms.task.start
    earlier = (*start.unprotected, *filter(None, [start.owner])) if start else ()
    return earlier if terms.privacy else tuple(dict.fromkeys((*earlier, *took_part)))
