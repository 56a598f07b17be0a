"""What the terms let a coordinator ask of a deployed member, at the point that the ledger has reached.

A member cannot tell whether a model is the one that the protocol calls for. It can tell that the question
is in its place, has the right size, and is not asked more often than the market needs.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from alphatune.errors import RunError
from alphatune.inputs import FORMS
from alphatune.methods import appraisal_of, settled_rounds
from alphatune.methods.workload import Workloads
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Task
from alphatune.protocol.model import Model
from alphatune.records import boosting, phases
from alphatune.records.member_log import SentReply
from alphatune.records.state import LedgerState
from alphatune.schema import Profile
from alphatune.tasks import KINDS
from alphatune.terms import Terms

_MOST_SCHEMAS = 10
"""A schema changes when a member mends its data. Whether each one fits would also tell of a member's rows."""


class Refused(RunError):
    """The terms do not provide for a request."""


class RequestPolicy:
    def __init__(self, terms: Terms, workloads: Workloads, profile: Profile, state: LedgerState) -> None:
        self._terms, self._workloads, self._profile, self._state = terms, workloads, profile, state
        self._anchor = state.anchor
        self._asked: dict[str, set[str]] = defaultdict(set)
        self._reported: dict[str, str] = {}

    def admit(self, task: Task, asked: str, like: Model | None) -> None:
        """Raises `Refused`. `asked` is the request's digest, and `like` a model of the agreed network."""
        request = task.request
        if isinstance(request, m.Describe | m.Agree):
            faults = (
                self._schema_faults(request, task.key.member, asked)
                if isinstance(request, m.Agree)
                else iter(())
            )
        else:
            faults = self._faults(task, asked, like)
        for fault in faults:
            raise Refused(f'refused to answer "{request.kind}": {fault}')
        self._count(request.kind, asked, request.helpers)

    def recall(self, sent: SentReply) -> None:
        """Count what was answered in the present step before the node restarted."""
        helpers = json.loads(sent.body).get("benefit", {})
        self._count(sent.request, sent.asked, helpers)

    def _count(self, kind: str, asked: str, helpers: Iterable[str]) -> None:
        """Repeating a request costs nothing, as it tells nothing new."""
        self._follow_step()
        self._asked[kind].add(asked)
        self._reported |= dict.fromkeys(helpers, asked)

    def _follow_step(self) -> None:
        if self._anchor != self._state.anchor:
            self._anchor, self._asked, self._reported = self._state.anchor, defaultdict(set), {}

    @property
    def _present_workloads(self) -> Workloads:
        state = self._state
        return self._workloads.among(state.present) if state.phase is phases.APPRAISE else self._workloads

    def _quota(self, task: Task) -> int:
        """How many different requests of this kind the present step can need."""
        state, phase = self._state, self._state.phase
        if not (phase and state.recorded.agreed and task.key.member in phase.members(state)):
            return 0
        return phase.requests(self._present_workloads, state.round).get(task.request.kind, 0)

    def _faults(self, task: Task, asked: str, like: Model | None) -> Iterator[str]:
        self._follow_step()
        request, quota = task.request, self._quota(task)
        if like is None or not quota or task.key.round != self._state.round:
            yield "the ledger has not reached that step, or has passed it"
            return
        if len(self._asked[request.kind] | {asked}) > quota:
            yield f"the terms provide for {quota} of these in a step, and this is one more"
        shapes = [(array.shape, array.dtype) for _, array in like]
        if any([(a.shape, a.dtype) for _, a in model] != shapes for model in request.models_sent):
            yield "a model does not have the agreed network's shapes and types"
        if not request.fits(self._allowed(task.key.member, like)):
            yield "it does not fit the terms or the ledger"
        for helper in request.helpers:
            if self._reported.get(helper, asked) != asked:
                yield f"the benefit of {helper} was already reported this round, for other models"

    def _allowed(self, name: str, like: Model) -> m.Allowed:
        terms, state = self._terms, self._state
        assert state.phase
        is_tuning = state.phase is phases.TUNE
        is_piloting = state.phase is phases.APPRAISE and state.round <= settled_rounds(terms)[-1]
        is_summing = state.phase is phases.BOOST and name in state.cleared.trained
        return m.Allowed(
            terms=terms,
            workload=self._workloads.tuning if is_tuning else self._present_workloads.appraisal,
            entry_kinds=state.phase.by_members,
            shape=like.parameters.shape,
            may_train=not is_tuning or name in state.cleared.trained,
            pilots=range(appraisal_of(terms).pilots(terms) * is_piloting) or [None],
            searched=terms.training.searched if is_tuning else {},
            market=state.market,
            commitments=state.commitments,
            schema=state.agreed.data_schema,
            summands=boosting.summands(state) if is_summing else None,
        )

    def _schema_faults(self, request: m.Agree, name: str, asked: str) -> Iterator[str]:
        recorded = self._state.recorded.agreed
        if recorded and (request.data_schema, request.network) != (recorded.data_schema, recorded.network):
            yield "the ledger records another schema or network"
        if recorded and request.narrowed != recorded.narrowed.get(name, ()):
            yield "the ledger records other rows for this member to use"
        if not recorded and len(self._asked[request.kind] | {asked}) > _MOST_SCHEMAS:
            yield f"the operator has proposed over {_MOST_SCHEMAS} schemas; to allow more, use a new --out"
        schema, profile = request.data_schema, self._profile
        is_known = schema.kind in KINDS and schema.is_plausible_for(profile)
        if not (is_known and FORMS[schema.form].allows_shape(schema.input_shape, profile)):
            yield "the schema is not of this member's kind of data, or is too large"
