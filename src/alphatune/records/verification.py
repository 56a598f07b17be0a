"""Checking a run directory against its own ledger."""

import json
from dataclasses import dataclass
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from alphatune.errors import VerificationError
from alphatune.mechanism import money
from alphatune.mechanism.rules import Settle
from alphatune.records import files, flags, ledger, member_log, summary
from alphatune.records.state import LedgerState
from alphatune.records.store import read_state
from alphatune.records.summary import Summary
from alphatune.schema import Schema
from alphatune.terms.difference import differences


@dataclass(frozen=True)
class Verification:
    """What a directory that passed was checked for."""

    ledger_hash: str
    payments: dict[str, Decimal]
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]
    """What could not be checked from the files at hand."""


def verify(folder: Path, rule: Settle | None = None) -> Verification:
    """Raises VerificationError at the first thing that differs."""
    state = read_state(folder, rule)
    checked, unchecked = _authorship(folder, state)
    checked.insert(0, f"the chain of {state.head.lines:,} ledger lines")
    if state.voided:
        return _verify_void(folder, state, checked, unchecked)
    due = summary.summarise(state)
    checked.append("each bid against its commitment")
    if state.influence:
        checked.append("benefit, influence and payments, recomputed from the members' reports and bids")
    else:
        checked.append("that the payments sum to zero, and that nobody pays more than its bid")
        unchecked.append(
            f'the payments and influence, which follow the custom rule "{state.terms.rules.payment}". '
            "Code is never imported on a ledger's word; if you trust it, name it yourself with --rule"
        )
    if state.unopened:
        unchecked.append(f"{state.unopened:,} sealed entries of raw scores, whose openings are not here")
    models = [files.MODEL] if state.cleared.took_part else []
    payment_files = summary.payment_files(state, due)
    for name in (files.RESULT, *payment_files, *models, files.FEDAVG, files.SCHEMA):
        if not (folder / name).is_file():
            unchecked.append(f"{name}, which is not here")
            continue
        content = (folder / name).read_bytes()
        if name == files.RESULT:
            _check_result(content, due)
        elif name in payment_files:
            _check_lines(name, content, payment_files[name])
        elif name == files.SCHEMA:
            _check_schema(content, state.agreed.data_schema)
        else:
            check_model(name, content, state)
        checked.append(name)
    return Verification(state.head.digest, due.payments, tuple(checked), tuple(unchecked))


def _authorship(folder: Path, state: LedgerState) -> tuple[list[str], list[str]]:
    """What was checked of who wrote the members' lines, and what could not be."""
    signed = f"the members' signatures on {len(state.answered):,} reports and bids"
    if state.head.lines and (pinned := member_log.read_pinned(folder)):
        member_log.require_contract(state, pinned)
        member_log.require_reports(state, pinned.member, member_log.read_log(folder))
        return [
            signed,
            f"the terms and every member's key, against those that {pinned.member} agreed to",
            f"that every report in the log of {pinned.member} is in the ledger",
        ], []
    if state.keys:
        return [signed], ["that the ledger's keys are the members' own, which each member's directory shows"]
    return [], []


def _verify_void(folder: Path, state: LedgerState, checked: list[str], unchecked: list[str]) -> Verification:
    for name in (files.RESULT, files.PAYMENTS, files.TRANSFERS):
        if (folder / name).exists():
            raise VerificationError(f"the market is void and nobody pays, yet there is a {name}")
    nothing = dict.fromkeys(state.terms.members, money.to_decimal(0, state.terms.rules.decimals))
    checked.append("that the market is void, so nobody pays")
    return Verification(state.head.digest, nothing, tuple(checked), tuple(unchecked))


def check_model(name: str, content: bytes, state: LedgerState) -> None:
    recorded = {
        files.MODEL: state.settled and state.settled.model,
        files.FEDAVG: state.appraised and state.appraised.fedavg,
    }
    if ledger.sha256(content) != recorded[name]:
        raise VerificationError(f"{name} is not the model whose hash the ledger records")


def _check_result(content: bytes, due: Summary) -> None:
    try:
        Summary.model_validate_json(content)
    except ValidationError as error:
        raise VerificationError(ledger.unreadable(files.RESULT, error)) from error
    stated: dict[str, Any] = json.loads(content)
    sealed = set(due.members) - due.scores.keys()
    for table in ("scores", "score_errors"):
        stated[table] = {name: scores for name, scores in stated[table].items() if name not in sealed}
    stated["flags"] = [
        flag
        for flag in stated["flags"]
        if flag["member"] not in sealed or flag["kind"] not in flags.SCORE_FLAGS
    ]
    for key, said, right in differences(stated, json.loads(due.stored())):
        raise VerificationError(f"{files.RESULT}: {key} is {said}, but the ledger gives {right}")


def _check_lines(name: str, content: bytes, due: bytes) -> None:
    stated, right = (text.decode("utf-8-sig", "replace").splitlines() for text in (content, due))
    for number, (said, expected) in enumerate(zip_longest(stated, right, fillvalue=""), start=1):
        if said != expected:
            raise VerificationError(f"{name}: line {number} is {said!r}, but the ledger gives {expected!r}")


def _check_schema(content: bytes, due: Schema) -> None:
    try:
        same = Schema.model_validate_json(content) == due
    except ValidationError:
        same = False
    if not same:
        raise VerificationError(f"{files.SCHEMA} is not the schema that the ledger records")
