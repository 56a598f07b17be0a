"""Everything that a ledger says, gathered by reading it from the top.

Reading is also checking: an entry out of its place, or one that does not follow from those before it,
raises VerificationError. The coordinator, the reports and `verify` all go through this one reader.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

from pydantic import ValidationError

from alphatune.errors import VerificationError
from alphatune.mechanism import money
from alphatune.protocol.messages import Assessment, Benefit, Bid, Commitment
from alphatune.records import ledger, signatures
from alphatune.records.entries import (
    Agreed,
    AppraisalRound,
    Appraised,
    Bidding,
    Curve,
    Opened,
    Settled,
    TuningRound,
    Voided,
)
from alphatune.records.ledger import Head, Kind, Line, Opening
from alphatune.records.rules import Appraisal, Matrix
from alphatune.terms import Terms
from alphatune.terms.difference import differences

_BY_MEMBERS: frozenset[Kind] = frozenset({"benefit", "preview", "commitment", "bid", "score", "assessment"})


class LedgerState:
    terms: Terms
    """The appraisal's terms, and from the opening of bids the market's."""
    agreed: Agreed

    def __init__(self) -> None:
        self.head = Head()
        self.anchor = self.head.digest
        """The ledger's hash when the present step began, which the step's signatures cover."""
        self.keys: dict[str, str] = {}
        self.answered: set[tuple[str, str, str]] = set()
        """The author, anchor and request of each signed line."""
        self.appraisal_rounds: list[AppraisalRound] = []
        self.benefit: dict[int, Matrix] = {}
        self.error: dict[int, Matrix] = {}
        self.previews: dict[str, Assessment] = {}
        self.appraised: Appraised | None = None
        self.appraised_at = Head()
        self.market: str | None = None
        """The ledger's hash when bidding opened."""
        self.commitments: dict[str, str] = {}
        self.bids: dict[str, int] = {}
        self.tuning_rounds: list[TuningRound] = []
        self.curves: dict[str, dict[int, float]] = {}
        self.assessments: dict[str, Assessment] = {}
        self.settled: Settled | None = None
        self.voided: Voided | None = None
        self.unopened = 0
        """How many sealed lines came without their opening."""
        self._appraisal: Appraisal | None = None
        self._reports: dict[tuple[str, str], tuple[float, float]] = {}
        self._signed_off: set[tuple[Kind, str]] = set()

    def read(self, raw_lines: Iterable[bytes], raw_openings: Iterable[bytes] = ()) -> None:
        """Go on from the head through more lines, with whatever openings are at hand."""
        openings = ledger.read_openings(raw_openings)
        opening = next(openings, None)
        for line, head in ledger.read_lines(raw_lines, self.head):
            own = opening if opening and opening.number == line.number else None
            self.head, step = head, (self.stage, self.round)
            try:
                self._enter(line, own)
            except ValueError as error:
                reason = ledger.first_reason(error) if isinstance(error, ValidationError) else error
                raise VerificationError(f"ledger line {line.number} ({line.kind}): {reason}") from error
            if step != (self.stage, self.round) and not self.voided:
                self.anchor = head.digest
            opening = next(openings, None) if own else opening
        if opening:
            raise VerificationError(f"there is an opening for line {opening.number}, which the ledger lacks")

    @property
    def stage(self) -> tuple[Kind, ...]:
        """The kinds of entry that may come next, besides `voided`."""
        if self.voided:
            return ()
        if self.head.lines == 0 or not hasattr(self, "terms"):
            return ("opened",)
        if not hasattr(self, "agreed"):
            return ("agreed",)
        rounds, n = self.terms.rounds, len(self.terms.members)
        stages: list[tuple[bool, tuple[Kind, ...]]] = [
            (len(self.appraisal_rounds) < rounds, ("benefit", "curve", "appraisal-round")),
            (not self.appraised, ("preview", "appraised")),
            (not self.market, ("bidding",)),
            (len(self.commitments) < n, ("commitment",)),
            (len(self.bids) < n, ("bid",)),
            (len(self.tuning_rounds) < rounds, ("score", "curve", "tuning-round")),
            (not self.settled, ("assessment", "settled")),
        ]
        return next((kinds for is_open, kinds in stages if is_open), ())

    @property
    def round(self) -> int:
        """The round under way, or 0 outside appraisal and tuning."""
        if "appraisal-round" in self.stage:
            return len(self.appraisal_rounds) + 1
        return len(self.tuning_rounds) + 1 if "tuning-round" in self.stage else 0

    @property
    def appraisal(self) -> Appraisal:
        if not self._appraisal or self._appraisal.terms is not self.terms:
            self._appraisal = Appraisal(self.terms, self.benefit, self.error)
        return self._appraisal

    @property
    def bid_units(self) -> list[int]:
        return [self.bids[name] for name in self.terms.members]

    @property
    def written_bids(self) -> dict[str, str]:
        return {
            name: money.format_units(units, self.terms.rules.decimals) for name, units in self.bids.items()
        }

    @cached_property
    def influence(self) -> list[dict[str, float]]:
        """For each round of tuning, once the bids are in."""
        by_round = self.appraisal.influence_by_round(self.bid_units)
        return [dict(zip(self.terms.members, influence, strict=True)) for influence in by_round]

    @cached_property
    def payments(self) -> dict[str, str]:
        """What the rule gives, once the bids are in."""
        units = zip(self.terms.members, self.appraisal.payments(self.bid_units), strict=True)
        return {name: money.format_units(amount, self.terms.rules.decimals) for name, amount in units}

    def _enter(self, line: Line, opening: Opening | None) -> None:
        stage = self.stage
        voids = line.kind == "voided" and bool(stage) and hasattr(self, "agreed")
        _require(line.kind in stage or voids, f"expected {' or '.join(stage) or 'no further entry'} here")
        authors = self.terms.members if line.kind in _BY_MEMBERS else (None,)
        _require(line.author in authors, f"{line.author or 'the coordinator'} cannot be its author")
        _require(line.round == self.round, f"it is for round {line.round} during round {self.round}")
        self._check_signature(line)
        if line.kind in ("preview", "assessment"):
            self._signed_off.add((line.kind, str(line.author)))
        if opening:
            _require(line.kind in ledger.SEALED and opening.seal == line.body, "its opening does not match")
        elif line.kind in ledger.SEALED:
            self.unopened += 1
            return
        body = opening.body if opening else line.body
        if line.author is None:
            self._from_coordinator(line, body)
        else:
            self._from_member(line.kind, line.author, body)

    def _check_signature(self, line: Line) -> None:
        if line.author not in self.keys:
            _require(line.signature is None and line.asked is None, "it is signed, but its author has no key")
            return
        author, asked = str(line.author), line.asked or ""
        said = signatures.statement(self.anchor, line.kind, line.round, author, asked, line.body)
        _require(
            signatures.is_signed(said, line.signature or "", self.keys[author]),
            f"{author} did not sign this: the line, or one before it, is not what {author} saw and sent",
        )
        self.answered.add((author, self.anchor, asked))

    def _from_member(self, kind: Kind, name: str, body: str) -> None:
        match kind:
            case "benefit":
                report = Benefit.model_validate_json(body)
                _require(report.benefit.keys() == report.error.keys(), "a benefit lacks its error")
                for helper, benefit in report.benefit.items():
                    _require((helper, name) not in self._reports, f"{name} reported on {helper} twice")
                    self._reports[helper, name] = benefit, report.error[helper]
            case "preview":
                self.previews[name] = Assessment.model_validate_json(body)
            case "assessment":
                self.assessments[name] = Assessment.model_validate_json(body)
            case "commitment":
                _require(name not in self.commitments, f"{name} committed twice")
                self.commitments[name] = Commitment.model_validate_json(body).digest
            case "bid":
                bid = Bid.model_validate_json(body)
                opens = bid.commitment(str(self.market), name) == self.commitments[name]
                _require(opens and name not in self.bids, f"the bid of {name} differs from its commitment")
                self.bids[name] = money.parse(bid.amount, self.terms.rules.decimals)

    def _from_coordinator(self, line: Line, body: str) -> None:
        match line.kind:
            case "opened":
                opened = Opened.model_validate_json(body)
                _require(sorted(opened.keys) in ([], list(opened.terms.members)), "not everyone has a key")
                self.terms, self.keys = _sound(opened.terms), opened.keys
            case "agreed":
                agreed = Agreed.model_validate_json(body)
                _require(tuple(agreed.rows) == self.terms.members, "its members are not those of the terms")
                self.agreed = agreed
            case "appraisal-round":
                record = AppraisalRound.model_validate_json(body)
                _require(record.reference_examples > 0, "the reference trained on nothing")
                self._close_reports(line.round)
                self.appraisal_rounds.append(record)
            case "curve":
                for series, value in Curve.model_validate_json(body).series.items():
                    self.curves.setdefault(series, {})[line.round] = value
            case "appraised":
                self._require_from_all("preview")
                self.appraised, self.appraised_at = Appraised.model_validate_json(body), self.head
            case "bidding":
                terms = _sound(Bidding.model_validate_json(body).terms)
                _require_same(terms.appraisal_binding(), self.terms.appraisal_binding(), "the appraisal has")
                self.terms, self.market = terms, self.head.digest
            case "tuning-round":
                tuned = TuningRound.model_validate_json(body)
                _require_same(tuned.influence, self.influence[line.round - 1], "the rule gives", "influence")
                self.tuning_rounds.append(tuned)
            case "settled":
                self._require_from_all("assessment")
                settled = Settled.model_validate_json(body)
                _require_same(settled.payments, self.payments, "the rule gives", "payments")
                self.settled = settled
            case "voided":
                self.voided = Voided.model_validate_json(body)

    def _close_reports(self, t: int) -> None:
        members = self.terms.members if t in self.terms.scored_rounds else ()
        expected = {(helper, name) for helper in members for name in members}
        for helper, name in sorted(expected ^ self._reports.keys()):
            raise ValueError(f"the benefit of {helper} to {name} is missing, or was not asked for")
        if members:
            self.benefit[t] = [[self._reports[i, k][0] for k in members] for i in members]
            self.error[t] = [[self._reports[i, k][1] for k in members] for i in members]
        self._reports = {}

    def _require_from_all(self, kind: Kind) -> None:
        for name in self.terms.members:
            _require((kind, name) in self._signed_off, f"the {kind} of {name} is missing")


def _sound(terms: Terms) -> Terms:
    names = terms.members
    _require(len(names) > 1 and list(names) == sorted(set(names)), "the members are not distinct and sorted")
    _require(terms.rules.reserve_units > 0, "the reserve is zero")
    return terms


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _require_same(
    stated: Mapping[str, object], due: Mapping[str, object], source: str, key: str = ""
) -> None:
    for place, said, right in differences(stated, due, key):
        raise ValueError(f"{place} is {said}, but {source} {right}")
