"""A member on its own machine, which takes nothing on the coordinator's word.

It keeps a copy of the ledger as that grows, answers only what the copy shows to be due, signs what is meant
for the ledger, and logs every reply before it leaves.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from alphatune.errors import InputError, VerificationError
from alphatune.member import bidding, signing
from alphatune.member.allowance import Allowance, Refused
from alphatune.member.node import Member
from alphatune.member.workshop import Workshop
from alphatune.protocol import codec
from alphatune.protocol import messages as m
from alphatune.protocol.federation import Key, Reply, Task
from alphatune.protocol.model import Model
from alphatune.records import files, witness
from alphatune.records.journal import Journal
from alphatune.records.verification import check_model
from alphatune.records.witness import Pin, Sent


class Delegate:
    def __init__(
        self, member: Member, workshop: Workshop, pin: Pin, signer: signing.Signer, journal: Journal
    ) -> None:
        self.pin, self.signer, self.books, self.folder = pin, signer, journal.books, journal.folder
        self._member, self._workshop, self._journal = member, workshop, journal
        description = member.answer(m.Describe(), 0, self.folder)
        assert isinstance(description, m.Description)
        self._profile = description.profile
        self._allowance = Allowance(pin.charter.terms, self._profile, self.books)
        self._like: Model | None = None
        if not self._has_the_recorded_data():
            raise InputError(f"the data of {member.name} has changed since the market in {self.folder} began")
        witness.mend_log(self.folder)
        self._hold_ledger_to(witness.read_log(self.folder))
        self._this_step = [sent for sent in witness.read_log(self.folder) if sent.anchor == self.books.anchor]
        for sent in self._this_step:
            self._allowance.recall(sent)

    @property
    def finished(self) -> bool:
        models = all((self.folder / name).is_file() for name in (files.MODEL, files.FEDAVG))
        return bool(self.books.voided or (self.books.settled and models))

    def copy(self, lines: str, openings: str, models: Mapping[str, bytes]) -> None:
        """Take in more of the ledger, or raise VerificationError."""
        if lines:
            self._journal.append(lines, openings, None, {})
            self._hold_ledger_to(self._this_step)
            self._this_step = [sent for sent in self._this_step if sent.anchor == self.books.anchor]
        if not self._has_the_recorded_data():
            raise VerificationError(f"the ledger misstates the rows or fingerprint of {self._member.name}")
        for name in {files.MODEL, files.FEDAVG} & models.keys():
            check_model(name, models[name], self.books)
            files.write_atomically(self.folder / name, models[name])

    def answer(self, tasks: Sequence[Task]) -> list[Reply]:
        """Raises `Refused`, `NoBid`, or whatever the member's own data or code raises."""
        # All are admitted first, since models may be trained together.
        digests = [self._admit(task) for task in tasks]
        replies, log = [], []
        for task, asked, reply in zip(tasks, digests, self._member.replies(tasks, self.folder), strict=True):
            if kind := signing.ledger_kind(task.request):
                reply = self.signer.sign_reply(reply, kind, self.books.anchor, asked)
            replies.append(reply)
            log.append(self._log_line(task.request.kind, asked, reply))
        if log:
            witness.write_log(self.folder, log)
            self._this_step += log
        return replies

    def _admit(self, task: Task) -> str:
        """Returns the request's digest."""
        if task.key.member != self._member.name:
            raise Refused("refused a request that is meant for another member")
        self._rejoin()
        self._allowance.admit(task, asked := codec.digest(task.request), self._like)
        if isinstance(task.request, m.Commit):
            self._member.bid = bidding.placed(self.folder)
        return asked

    def _log_line(self, kind: str, asked: str, reply: Reply) -> Sent:
        return Sent(
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            anchor=self.books.anchor,
            round=reply.key.round,
            request=kind,
            asked=asked,
            body=reply.body,
            arrays={name: codec.fingerprint(array) for name, array in reply.arrays.items()},
            signature=reply.signature.value if reply.signature else None,
        )

    def _rejoin(self) -> None:
        """Build the network that the ledger records, so that a restarted node needs no new sitting."""
        if self._like is not None or not (agreed := getattr(self.books, "agreed", None)):
            return
        request = m.Agree(agreed=agreed.agreed, network=agreed.network)
        task = Task(key=Key(member=self._member.name, phase="agree", round=0, slot=0), request=request)
        self._allowance.admit(task, "", None)
        for problem in m.Readiness.model_validate_json(self._member.reply(task, self.folder).body).problems:
            raise Refused(f"cannot take part: {problem}")
        self._like = self._workshop.blueprint(agreed.agreed).initial

    def _hold_ledger_to(self, log: Iterable[Sent]) -> None:
        if self.books.head.lines:
            witness.require_charter(self.books, self.pin)
            witness.require_reports(self.books, self.pin.member, log)

    def _has_the_recorded_data(self) -> bool:
        if not (agreed := getattr(self.books, "agreed", None)):
            return True
        name, profile = self._member.name, self._profile
        return (agreed.fingerprints.get(name), agreed.rows.get(name)) == (profile.fingerprint, profile.rows)
