"""Asking members, and checking every reply before anything rests on it."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from pydantic import ValidationError

from alphatune.errors import RunError
from alphatune.protocol import codec
from alphatune.protocol.federation import BadReply, Federation, Key, Reply, Task
from alphatune.protocol.messages import A, AnyRequest, Request, Trained
from alphatune.records.entries import Work
from alphatune.records.ledger import Entry, first_reason
from alphatune.records.state import Phase

Label = TypeVar("Label")

MAX_BODY_CHARACTERS = 32 * 2**20


@dataclass(frozen=True)
class Answered(Generic[A]):
    answer: A
    reply: Reply
    kind: str | None
    """The kind of ledger entry that it becomes, if any."""

    @property
    def member(self) -> str:
        return self.reply.key.member

    def entry(self) -> Entry:
        assert self.kind
        reply, signed = self.reply, self.reply.signature
        proof = {"asked": signed.asked, "salt": signed.salt, "signature": signed.value} if signed else {}
        return Entry(kind=self.kind, author=self.member, round=reply.key.round, body=reply.body, **proof)


class Exchange:
    """The questions of one step, and the work and traffic that they took."""

    def __init__(self, federation: Federation, phase: Phase, t: int = 0) -> None:
        self._federation, self._phase, self._round = federation, phase.name, t
        self._slots: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self.training_losses: dict[object, dict[str, float]] = {}
        """By the label of the model, and then by member."""

    @property
    def work(self) -> Work:
        return Work(**self._totals)

    def ask_all(self, members: Sequence[str], request: Request[A]) -> Iterator[Answered[A]]:
        return (answered for _, answered in self.ask({name: {None: request} for name in members}))

    def ask(self, requests: Mapping[str, Mapping[Label, Request[A]]]) -> Iterator[tuple[Label, Answered[A]]]:
        """Answers come member by member, in name order. The labels stay here.

        Each member's tasks are shuffled, and not by the seed, which members know. No result depends on
        that order, since each task's answer goes to a different model.
        """
        asked: list[tuple[Label, Request[A], Task]] = []
        sizes: dict[int, int] = {}  # By identity, since many members are sent one request.
        for name in sorted(requests):
            own = list(requests[name].items())
            for _, request in own:
                if id(request) not in sizes:
                    sizes[id(request)] = _size(*codec.encode(request))
                self._totals["sent"] += sizes[id(request)]
            random.SystemRandom().shuffle(own)
            asked += [(label, request, self._task(name, request)) for label, request in own]
        replies = self._federation.ask([task for _, _, task in asked])
        for label, request, task in asked:
            answered = self._receive(task.key, request, next(replies, None))
            if isinstance(answered.answer, Trained) and answered.answer.loss is not None:
                self.training_losses.setdefault(label, {})[answered.member] = answered.answer.loss
            yield label, answered
        if (extra := next(replies, None)) is not None:
            raise RunError(f"{extra.key.member} sent a reply that nobody asked for")

    def _task(self, name: str, request: Request[A]) -> Task:
        key = Key(member=name, phase=self._phase, round=self._round, slot=self._slots[name])
        self._slots[name] += 1
        return Task(key=key, request=cast(AnyRequest, request))

    def _receive(self, key: Key, request: Request[A], reply: Reply | None) -> Answered[A]:
        try:
            if reply is None or reply.key != key:
                raise ValueError("it is missing, or is for another member or round")
            if len(reply.body) > MAX_BODY_CHARACTERS:
                raise ValueError("it is too long")
            if reply.signature and reply.signature.asked != codec.digest(request):
                raise ValueError("it is signed for another request")
            answer = cast(A, codec.decode(request.answer_type, reply.body, reply.arrays))
            request.check(answer)
        except ValueError as error:
            reason = first_reason(error) if isinstance(error, ValidationError) else error
            when = f"{key.phase}, round {key.round}" if key.round else key.phase
            raise BadReply(f"{key.member} ({when})", reason) from error
        received = _size(reply.body, reply.arrays)
        self._totals.update(trained=answer.trained, scored=answer.scored, received=received)
        return Answered(answer, reply, request.entry_kind)


def _size(body: str, arrays: codec.Arrays) -> int:
    return len(body.encode()) + sum(array.nbytes for array in arrays.values())
