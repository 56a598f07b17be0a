"""A member on its own machine, which takes nothing on the coordinator's word.

It keeps a copy of the ledger as that grows, answers only what the copy shows to be due, signs its answers,
and logs every reply and keeps its request before the reply leaves.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from alphatune.enrolment import keys
from alphatune.enrolment.key_ring import RosterKeyRing
from alphatune.errors import InputError, VerificationError
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member import bidding
from alphatune.member.member import Member, MemberDirectory
from alphatune.member.policy import Refused, RequestPolicy
from alphatune.methods import workloads_of
from alphatune.protocol import codec
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Reply, Task
from alphatune.protocol.model import Model
from alphatune.records import files, member_log, own_scores, phases
from alphatune.records.member_log import PinnedContract, SentReply
from alphatune.records.recorder import Recorder
from alphatune.records.shared_models import check_model, read_model
from alphatune.records.store import RunStore


class LedgerCopy:
    """A member's copy of the records, which it holds to its own log. By itself it answers no task."""

    def __init__(self, pinned: PinnedContract, signer: keys.Signer, store: RunStore) -> None:
        self.pinned, self.signer, self.state, self.folder = pinned, signer, store.state, store.folder
        self._store = store
        self._intact = set(filter(self._is_intact, self.state.model_files(pinned.member)))
        member_log.mend_log(self.folder)
        self._hold_ledger_to(member_log.read_log(self.folder))
        self._this_step = [
            sent for sent in member_log.read_log(self.folder) if sent.anchor == self.state.anchor
        ]

    def copy(self, lines: str, openings: str, models: Mapping[str, bytes]) -> None:
        """Take in more of the ledger, or raise VerificationError."""
        if lines:
            self._store.append(lines, openings, None, {})
            self._hold_ledger_to(self._this_step)
            self._this_step = [sent for sent in self._this_step if sent.anchor == self.state.anchor]
        for name in {files.MODEL, files.FEDAVG} & models.keys():
            check_model(name, models[name], self.state)
            files.write_atomically(self.folder / name, models[name])
            self._intact.add(name)

    def answer(self, tasks: Sequence[Task]) -> list[Reply]:
        if tasks:
            raise Refused("refused to go on with a market that an earlier release began")
        return []

    @property
    def finished(self) -> bool:
        """Whether the market has ended, and the member has all that it is due."""
        return not (self.state.phase or self.lacks)

    @property
    def lacks(self) -> tuple[str, ...]:
        return tuple(name for name in self.state.model_files(self.pinned.member) if name not in self._intact)

    @property
    def has_withdrawn(self) -> bool:
        return bidding.has_withdrawn(self.folder)

    def _is_intact(self, model: str) -> bool:
        try:
            read_model(self.folder, model, self.state)
        except VerificationError:
            return False
        return True

    def _hold_ledger_to(self, log: Iterable[SentReply]) -> None:
        if self.state.head.lines:
            member_log.require_contract(self.state, self.pinned)
            member_log.require_reports(self.state, self.pinned.member, log)


class VerifyingMember(LedgerCopy):
    def __init__(
        self,
        member: Member,
        builder: ModelBuilder,
        pinned: PinnedContract,
        signer: keys.Signer,
        store: RunStore,
    ) -> None:
        super().__init__(pinned, signer, store)
        self._member, self._builder = member, builder
        member.key_ring = RosterKeyRing(signer, pinned.contract.keys, builder.terms.model_dump_json())
        self._profile, self._directory = member.profile, MemberDirectory(self.folder)
        workloads = workloads_of(builder.terms, builder.plugins)
        self._policy = RequestPolicy(builder.terms, workloads, self._profile, self.state)
        self._recorder = Recorder(self.folder, self.state)
        self._like: Model | None = None
        if not self._has_the_recorded_data():
            raise InputError(f"the data of {member.name} has changed since the market in {self.folder} began")
        for sent in self._this_step:
            self._policy.recall(sent)
        self._catch_up()

    def copy(self, lines: str, openings: str, models: Mapping[str, bytes]) -> None:
        super().copy(lines, openings, models)
        if not self._has_the_recorded_data():
            raise VerificationError(f"the ledger misstates the rows or fingerprint of {self._member.name}")
        self._catch_up()

    def answer(self, tasks: Sequence[Task]) -> list[Reply]:
        """Raises `Refused`, `NoBid`, or whatever the member's own data or code raises."""
        digests = [self._admit(task) for task in tasks]
        replies, log = [], []
        for task, asked, reply in zip(
            tasks, digests, self._member.replies(tasks, self._directory), strict=True
        ):
            if kind := task.request.entry_kind:
                reply = self.signer.sign_reply(reply, kind, self.state.anchor, asked)
            replies.append(reply)
            log.append(self._log_line(task.request.kind, asked, reply))
        if log:
            member_log.write_log(self.folder, log)
            self._this_step += log
        return self._recorder.sending(tasks, replies, self.signer.sign)

    def _catch_up(self) -> None:
        """A member that was dropped after the offers makes its personal model once it has the shared ones.

        The market is over by then, so its scores stay in its own directory.
        """
        state, name = self.state, self._member.name
        is_due = state.settled and name in state.absent and name not in state.withdrawn
        if not is_due or self.lacks or name in state.assessments:
            return
        self._rejoin()
        spec = self._builder.spec(state.agreed.data_schema)
        models: m.SharedModels = {"fedavg": spec.restore(read_model(self.folder, files.FEDAVG, state))}
        if files.MODEL in state.model_files(name):
            models["delivered"] = spec.restore(read_model(self.folder, files.MODEL, state))
        key = Key(member=name, phase=phases.SETTLE.name, round=0, slot=0)
        task = Task(key=key, request=m.ScoreAllMetrics(split="test", models=models))
        (reply,) = self._member.replies([task], self._directory)
        if not state.terms.privacy:  # A private member keeps its scores in any case.
            own_scores.write(self.folder, own_scores.ON_RETURN, m.Assessment.model_validate_json(reply.body))
        own_scores.fill_in(self.folder, state)

    def _admit(self, task: Task) -> str:
        """Returns the request's digest."""
        if task.key.member != self._member.name:
            raise Refused("refused a request that is meant for another member")
        self._rejoin()
        self._policy.admit(task, asked := codec.digest(task.request), self._like)
        return asked

    def _log_line(self, kind: str, asked: str, reply: Reply) -> SentReply:
        return SentReply(
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            anchor=self.state.anchor,
            round=reply.key.round,
            request=kind,
            asked=asked,
            body=reply.body,
            arrays={name: codec.fingerprint(array) for name, array in reply.arrays.items()},
            signature=reply.signature.value if reply.signature else None,
        )

    def _rejoin(self) -> None:
        """Build the network that the ledger records, so that a restarted node can answer at once."""
        if self._like is not None or not (agreed := self.state.recorded.agreed):
            return
        request = agreed.request_to(self._member.name)
        key = Key(member=self._member.name, phase=phases.AGREE.name, round=0, slot=0)
        task = Task(key=key, request=request)
        self._policy.admit(task, "", None)
        (reply,) = self._member.replies([task], self._directory)
        for problem in m.Readiness.model_validate_json(reply.body).problems:
            raise Refused(f"cannot take part: {problem}")
        self._like = self._builder.spec(agreed.data_schema).initial

    def _has_the_recorded_data(self) -> bool:
        name, agreed = self._member.name, self.state.recorded.agreed
        if not agreed or name not in agreed.members:
            return True
        profile = self._member.profile_in(agreed)
        recorded = agreed.fingerprints.get(name), agreed.rows.get(name), agreed.new_rows.get(name)
        return recorded == (profile.fingerprint, profile.rows, profile.new_rows)
