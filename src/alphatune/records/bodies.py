"""Reading what each kind of ledger entry says, and checking that it follows from the entries before it."""

from collections.abc import Callable, Mapping

import numpy as np

from alphatune.errors import InputError
from alphatune.market_file.consistency import unknown_names
from alphatune.market_file.offers import parse_offer
from alphatune.mechanism import money, overlap
from alphatune.mechanism.rules import Settle, rule_named
from alphatune.mechanism.rules.settlement import faults
from alphatune.methods import appraisal_binding, appraisal_of, scored_rounds, settled_rounds
from alphatune.methods.boosting import TREES_A_ROUND
from alphatune.protocol.federation import Silence
from alphatune.protocol.messages import NO_COMMITMENT, Assessment, Benefit, Bid, Commitment
from alphatune.records import attendance, bills, clearing, entries, phases
from alphatune.records.ledger import Line
from alphatune.records.state import Absence, Appraisal, LedgerState, Matrix, Phase
from alphatune.tasks import KINDS
from alphatune.terms import Terms
from alphatune.terms.difference import differences
from alphatune.terms.offer import Offer


class BodyReader:
    """Each method takes a line's body into the state, or raises ValueError."""

    def __init__(self, state: LedgerState, rule: Settle | None) -> None:
        self._state, self._custom_rule = state, rule
        self._reports: dict[tuple[str, str], tuple[float, float]] = {}
        """Benefit and its error in the present round, by helper and reporter."""
        self._benefit: dict[int, Matrix] = {}
        self._error: dict[int, Matrix] = {}
        self._of_pilots: Appraisal | None = None
        self._by_kind: Mapping[str, Callable[[Line, str], None]] = {
            "opened": self._opened,
            "agreed": self._agreed,
            "benefit": self._report,
            "pilots": self._pilot_benefit,
            "curve": self._curve,
            "appraisal-round": self._appraisal_round,
            "preview": self._preview,
            "appraised": self._appraised,
            "bidding": self._bidding,
            "commitment": self._commitment,
            "bid": self._bid,
            "cleared": self._cleared,
            "score": lambda line, body: None,  # It is kept as evidence, and nothing is worked out from it.
            "tuning-round": self._tuning_round,
            "boosting-round": self._boosting_round,
            "personalised": self._personalised,
            "assessment": self._assessment,
            "settled": self._settled,
            "absent": self._absent,
            "voided": self._voided,
        }

    def read(self, line: Line, body: str) -> None:
        self._by_kind[line.kind](line, body)

    def end(self, phase: Phase) -> None:
        """Work out what follows once a phase is over."""
        if phase is phases.APPRAISE:
            self._settle_benefit()
        if phase is phases.REVEAL:
            self._apply_rule()
        if phase is phases.BOOST:
            self._state.bills = bills.after_absences(self._state)

    def _opened(self, line: Line, body: str) -> None:
        opened = entries.Opened.model_validate_json(body)
        require(sorted(opened.keys) in ([], list(opened.terms.members)), "not everyone has a key")
        self._state.recorded.terms, self._state.keys = self._sound(opened.terms), opened.keys

    def _agreed(self, line: Line, body: str) -> None:
        agreed = entries.Agreed.model_validate_json(body)
        require(tuple(agreed.rows) == self._state.terms.members, "its members are not those of the terms")
        require(bool(agreed.members), "its rows are wrong")
        sharing = {name for i, holders in agreed.overlap.items() for name in (i, *holders)}
        require(
            {*sharing, *agreed.narrowed} <= agreed.rows.keys(),
            "it counts rows that are shared with no member",
        )
        is_sound = all(n in agreed.rows and new <= agreed.rows[n].train for n, new in agreed.new_rows.items())
        require(is_sound, "its new rows are wrong")
        require(agreed.data_schema.kind in KINDS, "its kind of task is not known")
        self._state.recorded.agreed = agreed

    def _report(self, line: Line, body: str) -> None:
        report, name = Benefit.model_validate_json(body), str(line.author)
        require(report.benefit.keys() == report.error.keys(), "a benefit lacks its error")
        for helper, benefit in report.benefit.items():
            require((helper, name) not in self._reports, f"{name} reported on {helper} twice")
            self._reports[helper, name] = benefit, report.error[helper]

    def _pilot_benefit(self, line: Line, body: str) -> None:
        terms, pilots = self._state.terms, entries.Pilots.model_validate_json(body).benefit
        count, n = appraisal_of(terms).pilots(terms), len(self._state.present)
        is_due = bool(count) and line.round in settled_rounds(terms) and not self._of_pilots
        require(is_due, "no pilots end here")
        shape = [[len(row) for row in matrix] for matrix in pilots]
        require(shape == [[n] * n] * count, "it does not have a matrix of all members for each pilot")
        self._of_pilots = Appraisal.of_pilots(self._for_new_rows(self._for_everyone(pilots)), line.round)

    def _curve(self, line: Line, body: str) -> None:
        for series, value in entries.Curve.model_validate_json(body).series.items():
            self._state.curves.setdefault(series, {})[line.round] = value

    def _appraisal_round(self, line: Line, body: str) -> None:
        record, terms, t = entries.AppraisalRound.model_validate_json(body), self._state.terms, line.round
        require(record.reference_examples > 0, "the reference trained on nothing")
        for name in sorted(set(self._state.present) - set(self._state.agreed.members)):
            raise ValueError(f"{name} has no rows, and has not been dropped")
        members = self._state.present if t in scored_rounds(terms) else ()
        expected = {(helper, name) for helper in members for name in members}
        for helper, name in sorted(expected ^ self._reports.keys()):
            raise ValueError(f"the benefit of {helper} to {name} is missing, or was not asked for")
        if members:
            reported = [[[self._reports[i, k][part] for k in members] for i in members] for part in (0, 1)]
            self._benefit[t], self._error[t] = self._for_new_rows(self._for_everyone(reported))
        self._reports = {}
        self._state.appraisal_rounds.append(record)
        self._count(record.work)

    def _for_everyone(self, matrices: list[Matrix]) -> list[Matrix]:
        """Matrices of the members who are there, with a row and a column of zeros for each of the others."""
        state = self._state
        if not state.absent:
            return matrices
        n, there = len(state.terms.members), [name not in state.absent for name in state.terms.members]
        widened = np.zeros((len(matrices), n, n))
        widened[:, np.outer(there, there)] = np.reshape(matrices, (len(matrices), -1))
        found: list[Matrix] = widened.tolist()
        return found

    def _for_new_rows(self, matrices: list[Matrix]) -> list[Matrix]:
        """Matrices of benefit, less the part from rows that the buyer holds or the earlier model was sold.

        Pilots train on the new rows alone. Private pilots and any other appraisal train on all of them.
        """
        agreed, terms = self._state.agreed, self._state.terms
        if not (agreed.overlap or agreed.new_rows):
            return matrices
        shares = overlap.lacking(terms.members, agreed.overlap)
        is_on_new_rows = appraisal_of(terms).pilots(terms) and not terms.privacy
        for name, count in agreed.new_rows.items():
            share = bool(count) if is_on_new_rows else count / agreed.rows[name].train
            shares[terms.members.index(name)] *= share
        found: list[Matrix] = (shares * matrices + 0.0).tolist()
        return found

    def _settle_benefit(self) -> None:
        recorded, terms = self._state.recorded, self._state.terms
        if appraisal_of(terms).pilots(terms):
            require(bool(self._of_pilots), "the pilots' benefit is missing")
            recorded.appraisal = self._of_pilots
        else:
            recorded.appraisal = Appraisal(self._benefit, self._error, settled_rounds(terms))

    def _preview(self, line: Line, body: str) -> None:
        self._take_scores(line, body, self._state.previews)

    def _take_scores(self, line: Line, body: str, into: dict[str, Assessment]) -> None:
        """A private member says only what it has spent. `records.own_scores` has its scores."""
        name, assessment = str(line.author), Assessment.model_validate_json(body)
        if not (budget := self._state.terms.privacy):
            into[name] = assessment
            return
        spent = assessment.spent
        if not (spent and spent.epsilon <= budget.epsilon and spent.delta <= budget.delta):
            raise ValueError(f"{name} does not say that it has kept within the privacy budget")
        before = self._state.spent.get(name, spent)
        require(spent.epsilon >= before.epsilon, f"{name} says that it has spent less than it said before")
        self._state.spent[name] = spent

    def _appraised(self, line: Line, body: str) -> None:
        self._state.appraised = entries.Appraised.model_validate_json(body)
        self._state.appraised_at = self._state.head
        self._count(self._state.appraised.work)

    def _bidding(self, line: Line, body: str) -> None:
        state, bidding = self._state, entries.Bidding.model_validate_json(body)
        terms, state.is_trial = self._sound(bidding.terms), bidding.trial
        require(not (bidding.trial and state.keys), "a market whose members sign their bids is never a trial")
        require_same(appraisal_binding(terms), appraisal_binding(state.terms), "the appraisal has")
        state.recorded.terms, state.market = terms, state.head.digest
        self._settle_benefit()

    def _commitment(self, line: Line, body: str) -> None:
        state, commitment = self._state, Commitment.model_validate_json(body)
        state.commitments[str(line.author)] = commitment.digest
        if commitment.withdrawn:
            state.withdrawn += (str(line.author),)

    def _bid(self, line: Line, body: str) -> None:
        state, bid, name = self._state, Bid.model_validate_json(body), str(line.author)
        opens = bid.commitment(str(state.market), name) == state.commitments[name]
        require(opens, f"the bid of {name} differs from its commitment")
        state.offers[name] = opened_offer(state.terms, name, bid)
        state.bids[name] = money.parse(bid.amount, state.terms.rules.decimals)

    def _apply_rule(self) -> None:
        state, terms = self._state, self._state.terms
        state.bids = {name: state.bids.get(name, 0) for name in terms.members}
        rule = rule_named(terms.rules.payment, self._custom_rule)
        if rule.settle:
            settlement = clearing.settle(terms.rules.payment, rule, clearing.offers_in(state))
            state.recorded.cleared = clearing.as_entry(terms, settlement)
            changing = [
                dict(zip(terms.members, map(float, row), strict=True))
                for row in settlement.influence_by_round
            ]
            state.influence = changing or [state.cleared.influence] * terms.rounds

    def _cleared(self, line: Line, body: str) -> None:
        """Without the rule's code, the entry is still held to what must be true under any rule."""
        state, stated = self._state, entries.Cleared.model_validate_json(body)
        if not (due := state.recorded.cleared):
            settlement = clearing.from_entry(state.terms, stated)
            for fault in faults(clearing.offers_in(state), settlement):
                raise ValueError(fault)
            due = state.recorded.cleared = clearing.as_entry(state.terms, settlement)
        if stated != due:
            require_same(stated.model_dump(mode="json"), due.model_dump(mode="json"), "the rule gives")

    def _tuning_round(self, line: Line, body: str) -> None:
        state, record = self._state, entries.TuningRound.model_validate_json(body)
        members = state.terms.members
        require(
            tuple(record.influence) == tuple(record.weights) == members,
            "its members are not those of the terms",
        )
        if state.influence:
            due = dict.fromkeys(members, 0.0) | attendance.influence(state, state.influence[line.round - 1])
            require_same(record.influence, due, "the rule gives", "influence")
        state.tuning_rounds.append(record)
        self._count(record.work)

    def _boosting_round(self, line: Line, body: str) -> None:
        record = entries.BoostingRound.model_validate_json(body)
        require(record.trees <= line.round * TREES_A_ROUND, "it keeps more trees than have been grown")
        self._state.boosting_rounds.append(record)
        self._count(record.work)

    def _personalised(self, line: Line, body: str) -> None:
        self._state.personalised = entries.Personalised.model_validate_json(body)
        self._count(self._state.personalised.work)

    def _assessment(self, line: Line, body: str) -> None:
        self._take_scores(line, body, self._state.assessments)

    def _settled(self, line: Line, body: str) -> None:
        state, settled = self._state, entries.Settled.model_validate_json(body)
        require_same(settled.payments, state.payments, "the rule gives", "payments")
        require(
            bool(settled.model) == bool(state.cleared.took_part), "there is a model only if someone took part"
        )
        spenders = set(state.appraised_members if state.terms.privacy else ())
        is_as_said = settled.privacy.keys() == spenders and state.spent.items() <= settled.privacy.items()
        require(is_as_said, "the privacy spent is not what the members said")
        state.settled = settled
        self._count(settled.work)

    def _absent(self, line: Line, body: str) -> None:
        state, absent = self._state, entries.Absent.model_validate_json(body)
        assert state.phase
        for name, silence in absent.members.items():
            require(name in state.present, f"{name} is not in the market, and cannot be dropped")
            self._require_patience(name, silence)
            phase, t = (state.phase, line.round) if name in state.agreed.members else (phases.AGREE, 0)
            state.absent[name] = Absence(
                phase.name, t, silence.cause, silence.waited, absent.time, state.anchor, line.number
            )
            if state.absent[name].withdraws:
                state.withdrawn += (name,)
                state.commitments.setdefault(name, NO_COMMITMENT)
        if state.phase is phases.APPRAISE and attendance.restarts_appraisal(state.terms, line.round):
            self._benefit, self._error, state.appraisal_rounds, state.curves = {}, {}, [], {}

    def _require_patience(self, name: str, silence: Silence) -> None:
        """The time for opening an offer is the operator's to set, and any other follows from the terms."""
        rules, phase = self._state.terms.rules, self._state.phase
        only_in = {"no-offer": phases.COMMIT, "not-opened": phases.REVEAL}.get(silence.cause, phase)
        require(phase is only_in, f'"{silence.cause}" is no cause to drop {name} here')
        due = rules.offer_seconds if phase is phases.COMMIT else rules.grace_seconds
        is_timed = silence.cause != "revoked" and phase is not phases.REVEAL
        require(
            not is_timed or silence.waited >= due, f"{name} was not given the time that the terms provide"
        )

    def _voided(self, line: Line, body: str) -> None:
        self._state.voided = entries.Voided.model_validate_json(body)

    def _count(self, work: entries.Work) -> None:
        assert self._state.phase
        self._state.work.setdefault(self._state.phase.name, []).append(work)

    def _sound(self, terms: Terms) -> Terms:
        names = terms.members
        require(
            len(names) > 1 and list(names) == sorted(set(names)), "the members are not distinct and sorted"
        )
        require(terms.rules.reserve_units > 0, "the reserve is zero")
        require(money.parse(terms.rules.price or 1, terms.rules.decimals) > 0, "the price is zero")
        require(len(terms.ask_units) == len(names) and terms.asks.keys() <= set(names), "an ask is nobody's")
        for problem in unknown_names(
            terms.model_dump(include={"task": {"kind"}, "rules": True, "appraisal": True, "tuning": True})
        ):
            raise ValueError(problem)
        return terms


def opened_offer(terms: Terms, name: str, bid: Bid) -> Offer:
    """Raises ValueError unless the terms allow such an offer."""
    try:
        return parse_offer(terms, name, bid.amount, bid.limit, bid.ask)
    except InputError as error:
        raise ValueError(error.problems[0].removeprefix(f"members.{name}.bid: ")) from None


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def require_same(stated: Mapping[str, object], due: Mapping[str, object], source: str, key: str = "") -> None:
    for dotted, said, right in differences(stated, due, key):
        raise ValueError(f"{dotted} is {said}, but {source} {right}")
