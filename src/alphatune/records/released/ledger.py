"""The phases of formats 1 and 2, and what their entries say."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, PositiveInt

from alphatune.protocol.messages import Assessment, Digest, Error, Score
from alphatune.records import entries
from alphatune.records.ledger import Line
from alphatune.records.released import rules
from alphatune.records.released.settlement import Settlement, faults
from alphatune.records.released.terms import StoredTerms, fits_format_1, migrate_terms
from alphatune.records.state import Appraisal, LedgerState, Matrix, Phase
from alphatune.terms import Terms
from alphatune.terms.difference import differences

_UNBOUND = ("rules", "tuning", "asks", "name", "preset", "edition", "format")
"""The keys in which the terms of the bids may differ from those of the appraisal."""


class _Agreed(entries.Agreed):
    capped: dict[str, PositiveInt] = Field(default_factory=dict)


class _Round(BaseModel):
    """The end of a round of appraisal, with what the checks on cheating saw of each member."""

    work: entries.Work
    reference_examples: PositiveInt
    stretch: dict[str, float] = Field(default_factory=dict)
    lengths: dict[str, float] = Field(default_factory=dict)
    novelty: dict[str, float] = Field(default_factory=dict)


class _Commitment(BaseModel):
    digest: str
    withdrawn: bool = False


class _Bid(BaseModel):
    amount: str
    salt: str


class _Report(BaseModel):
    benefit: dict[str, Score]
    error: dict[str, Error]


class _Opening(BaseModel):
    """The entry that opens the market, or the one that opens the bids."""

    terms: dict[str, Any]
    nonce: str = ""
    keys: dict[str, Digest] = Field(default_factory=dict)
    trial: bool = False


@dataclass
class Stored:
    """What a released ledger says that today's state has no place for."""

    keys: dict[str, Any]
    """The terms, exactly as they are stored."""
    terms: StoredTerms
    rounds: list[_Round]
    capped: dict[str, int]
    """The training rows that counted, at each member that repeated rows more than the others did."""


def stored_in(state: LedgerState) -> Stored:
    assert isinstance(state.released, Stored)
    return state.released


def _took_part(state: LedgerState) -> Sequence[str]:
    return state.cleared.took_part


_APPRAISE = Phase(
    "appraise",
    ("benefit", "score"),
    ("pilots", "curve", "appraisal-round"),
    sealed=("score", "curve"),
    has_rounds=True,
    steps=lambda state: stored_in(state).terms.appraisal_rounds,
)
_REVEAL = Phase(
    "reveal", ("bid",), steps=lambda state: bool(state.present), members=lambda state: state.present
)
PHASES = (
    Phase("open", (), ("opened",)),
    Phase("agree", (), ("agreed",)),
    _APPRAISE,
    Phase("solo", ("preview",), ("appraised",), sealed=("preview",)),
    Phase("offer", (), ("bidding",)),
    Phase("commit", ("commitment",)),
    _REVEAL,
    Phase("clear", (), ("cleared",), steps=lambda state: state.version > 1),
    Phase(
        "tune",
        ("score",),
        ("curve", "tuning-round"),
        sealed=("score", "curve"),
        has_rounds=True,
        steps=lambda state: stored_in(state).terms.rounds if _took_part(state) else 0,
        members=_took_part,
    ),
    Phase(
        "personal",
        (),
        ("personalised",),
        steps=lambda state: stored_in(state).terms.personal.enabled and bool(_took_part(state)),
        members=_took_part,
    ),
    Phase(
        "settle", ("assessment",), ("settled",), sealed=("assessment",), members=lambda state: state.present
    ),
)


class ReleasedBodies:
    """Takes each line's body into the state, or raises ValueError."""

    def __init__(self, state: LedgerState, rule: rules.Custom | None) -> None:
        self._state, self._custom_rule = state, rule
        self._reports: dict[tuple[str, str], tuple[float, float]] = {}
        self._benefit: dict[int, Matrix] = {}
        self._error: dict[int, Matrix] = {}
        self._of_pilots: Appraisal | None = None
        self._cleared: rules.Cleared | None = None

    @property
    def _terms(self) -> StoredTerms:
        return stored_in(self._state).terms

    def read(self, line: Line, body: str) -> None:
        state, author = self._state, str(line.author)
        match line.kind:
            case "opened" | "bidding":
                self._take_terms(_Opening.model_validate_json(body))
            case "agreed":
                state.recorded.agreed = agreed = _Agreed.model_validate_json(body)
                stored_in(state).capped = agreed.capped
                require(tuple(state.agreed.rows) == self._terms.members, "its members are not the terms'")
            case "benefit":
                self._take_report(author, _Report.model_validate_json(body))
            case "pilots":
                self._take_pilots(entries.Pilots.model_validate_json(body).benefit, line.round)
            case "curve":
                for series, value in entries.Curve.model_validate_json(body).series.items():
                    state.curves.setdefault(series, {})[line.round] = value
            case "appraisal-round":
                self._end_appraisal_round(_Round.model_validate_json(body), line.round)
            case "preview" | "assessment":
                self._take_scores(author, Assessment.model_validate_json(body), line.kind == "preview")
            case "appraised":
                state.appraised, state.appraised_at = entries.Appraised.model_validate_json(body), state.head
            case "commitment":
                commitment = _Commitment.model_validate_json(body)
                require(line.version > 1 or not commitment.withdrawn, "nobody can withdraw in format 1")
                state.commitments[author] = commitment.digest
                state.withdrawn += (author,) * commitment.withdrawn
            case "bid":
                self._take_bid(author, _Bid.model_validate_json(body))
            case "cleared":
                self._take_clearing(rules.Cleared.model_validate_json(body))
            case "tuning-round":
                self._take_tuning_round(entries.TuningRound.model_validate_json(body), line.round)
            case "personalised":
                state.personalised = entries.Personalised.model_validate_json(body)
            case "settled":
                self._take_settlement(entries.Settled.model_validate_json(body))
            case "voided":
                state.voided = entries.Voided.model_validate_json(body)

    def end(self, phase: Phase) -> None:
        if phase is _APPRAISE:
            self._settle_benefit()
        if phase is _REVEAL:
            self._apply_rule()

    def _take_terms(self, opening: _Opening) -> None:
        state, keys = self._state, opening.terms
        state.recorded.terms = Terms.model_validate(migrate_terms(keys))
        terms = StoredTerms.model_validate(keys)
        names = list(terms.members)
        require(len(names) > 1 and names == sorted(set(names)), "the members are not distinct and sorted")
        require(terms.units(terms.rules.reserve) > 0, "the reserve is zero")
        require(terms.asks.keys() <= set(names), "an ask is nobody's")
        require(state.version > 1 or fits_format_1(keys), "format 1 cannot hold these terms")
        if not state.released:
            require(sorted(opening.keys) in ([], names), "not everyone has a key")
            state.keys, state.released = opening.keys, Stored(keys, terms, [], {})
            return
        was = stored_in(state)
        require(not (opening.trial and state.keys), "a market whose members sign its bids is never a trial")
        require_same(_binding(keys, terms), _binding(was.keys, was.terms), "the appraisal has")
        state.released = Stored(keys, terms, was.rounds, was.capped)
        state.is_trial, state.market = opening.trial, state.head.digest
        self._settle_benefit()

    def _take_report(self, name: str, report: _Report) -> None:
        require(report.benefit.keys() == report.error.keys(), "a benefit lacks its error")
        for helper, benefit in report.benefit.items():
            require((helper, name) not in self._reports, f"{name} reported on {helper} twice")
            self._reports[helper, name] = benefit, report.error[helper]

    def _take_pilots(self, pilots: list[Matrix], t: int) -> None:
        count, n = self._terms.pilots, len(self._terms.members)
        require(bool(count) and t in self._terms.settled_rounds and not self._of_pilots, "no pilots end here")
        shape = [[len(row) for row in matrix] for matrix in pilots]
        require(shape == [[n] * n] * count, "it does not have a matrix of all members for each pilot")
        self._of_pilots = _mean_of_pilots(pilots, t)

    def _end_appraisal_round(self, record: _Round, t: int) -> None:
        require(tuple(record.lengths) in ((), self._terms.members), "its members are not the terms'")
        members = self._terms.members if t in self._terms.scored_rounds else ()
        for helper, name in sorted(set(product(members, members)) ^ self._reports.keys()):
            raise ValueError(f"the benefit of {helper} to {name} is missing, or was not asked for")
        if members:
            self._benefit[t] = [[self._reports[i, k][0] for k in members] for i in members]
            self._error[t] = [[self._reports[i, k][1] for k in members] for i in members]
        self._reports = {}
        stored_in(self._state).rounds.append(record)

    def _settle_benefit(self) -> None:
        require(bool(self._of_pilots) or not self._terms.pilots, "the pilots' benefit is missing")
        reported = Appraisal(self._benefit, self._error, self._terms.settled_rounds)
        self._state.recorded.appraisal = self._of_pilots or reported

    def _take_scores(self, name: str, assessment: Assessment, is_preview: bool) -> None:
        state, spent = self._state, assessment.spent
        if not (budget := state.terms.privacy):
            (state.previews if is_preview else state.assessments)[name] = assessment
        elif spent and spent.epsilon <= budget.epsilon and spent.delta <= budget.delta:
            state.spent[name] = spent
        else:
            raise ValueError(f"{name} does not say that it has kept within the privacy budget")

    def _take_bid(self, name: str, bid: _Bid) -> None:
        state = self._state
        sealed = json.dumps(
            [state.market, name, bid.amount, bid.salt], ensure_ascii=False, separators=(",", ":")
        )
        opens = hashlib.sha256(sealed.encode()).hexdigest() == state.commitments[name]
        require(opens, f"the bid of {name} differs from its commitment")
        state.bids[name] = self._terms.units(bid.amount)

    def _apply_rule(self) -> None:
        state, terms = self._state, self._terms
        state.bids = {name: state.bids.get(name, 0) for name in terms.members}
        if settlement := rules.settle(terms.rules.payment, rules.offers_in(terms, state), self._custom_rule):
            self._clear(settlement)
            changing = [dict(zip(terms.members, row, strict=True)) for row in settlement.influence_by_round]
            state.influence = changing or [state.cleared.influence] * terms.rounds

    def _clear(self, settlement: Settlement) -> rules.Cleared:
        self._cleared = rules.as_entry(self._terms, settlement)
        self._state.recorded.cleared = entries.Cleared(**dict(self._cleared))
        return self._cleared

    def _take_clearing(self, stated: rules.Cleared) -> None:
        if not (due := self._cleared):
            settlement = rules.from_entry(self._terms, stated)
            for fault in faults(rules.offers_in(self._terms, self._state), settlement):
                raise ValueError(fault)
            due = self._clear(settlement)
        if stated != due:
            require_same(stated.model_dump(mode="json"), due.model_dump(mode="json"), "the rule gives")

    def _take_tuning_round(self, record: entries.TuningRound, t: int) -> None:
        state, members = self._state, self._terms.members
        require(tuple(record.influence) == tuple(record.weights) == members, "its members are not the terms'")
        if state.influence:
            require_same(record.influence, state.influence[t - 1], "the rule gives", "influence")
        state.tuning_rounds.append(record)

    def _take_settlement(self, settled: entries.Settled) -> None:
        state = self._state
        require_same(settled.payments, state.payments, "the rule gives", "payments")
        require(bool(settled.model) == bool(_took_part(state)), "there is a model only if someone took part")
        spenders = set(self._terms.members if state.terms.privacy else ())
        is_as_said = settled.privacy.keys() == spenders and state.spent.items() <= settled.privacy.items()
        require(is_as_said, "the privacy spent is not what the members said")
        state.settled = settled


def _mean_of_pilots(matrices: list[Matrix], t: int) -> Appraisal:
    """Benefit is the pilots' mean, and its error their standard error. Each sum is rounded once."""
    pilots, count = np.array(matrices, float), len(matrices)
    benefit = np.apply_along_axis(math.fsum, 0, pilots) / count
    squares = np.apply_along_axis(math.fsum, 0, np.square(pilots - benefit))
    error = np.sqrt(squares / (count * max(count - 1, 1)))
    return Appraisal({t: benefit.tolist()}, {t: error.tolist()}, range(t, t + 1), pilots)


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def require_same(stated: Mapping[str, object], due: Mapping[str, object], source: str, key: str = "") -> None:
    for dotted, said, right in differences(stated, due, key):
        raise ValueError(f"{dotted} is {said}, but {source} {right}")


def _binding(keys: dict[str, Any], terms: StoredTerms) -> dict[str, Any]:
    """What an appraisal and the market that uses it have in common."""
    bound = {key: value for key, value in keys.items() if key not in _UNBOUND}
    return bound | {"appraised rounds": [terms.appraisal_rounds, *terms.scored_rounds[:1]]}
