"""A member as an audit meets it, and how far its replayed answer is from the recorded one."""

import json
import math
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from alphatune.auditing.finding import Copies, Difference, Differs, MemberFinding
from alphatune.learners.network.builder import ModelBuilder
from alphatune.member import copies
from alphatune.member.member import Member, MemberDirectory
from alphatune.privacy.account import AnotherAnswer, read_secret
from alphatune.protocol import codec
from alphatune.protocol.federation import Key, Reply, Task
from alphatune.protocol.messages import AnyRequest, Readiness
from alphatune.records import files, phases
from alphatune.records.entries import Agreed
from alphatune.records.state import Phase
from alphatune.records.transcripts import SentAnswer, TaskRecord
from alphatune.terms import MemberConfig

NOT_THE_SAME = "the recorded answer is not the one that its data gives"

_LEFT_BEHIND = shutil.ignore_patterns("*.safetensors", files.AUDIT, files.LEDGER, files.OPENINGS, files.SENT)
"""The member's own models are trained again and not taken on trust, and its records are not needed."""

_INCIDENTAL = ("trained", "scored", "file")
"""Counts of work and a model file's hash, which any rounding may change."""


class ReplayMember:
    """Whatever a replay writes or spends goes to `scratch`, so the member's real folder is only read."""

    def __init__(
        self,
        name: str,
        config: MemberConfig,
        builder: ModelBuilder,
        agreed: Agreed,
        home: Path,
        scratch: Path,
    ) -> None:
        """Raises `Differs` unless the data and the network are those that the ledger records."""
        if home.is_dir():
            shutil.copytree(home, scratch, ignore=_LEFT_BEHIND, symlinks=False, ignore_dangling_symlinks=True)
        self.name, self._home = name, MemberDirectory(scratch)
        self._member = Member(name, config, builder, True, read_secret(home), home)
        profile = self._member.profile_in(agreed)
        if (profile.fingerprint, profile.rows) != (agreed.fingerprints[name], agreed.rows[name]):
            raise self._unfit("the data here is not the data whose fingerprint the ledger records")
        if profile.new_rows != agreed.new_rows.get(name):
            said, found = (
                "all" if n is None else f"{n:,}" for n in (agreed.new_rows.get(name), profile.new_rows)
            )
            raise self._unfit(
                f"the ledger counts {said} of its training rows as new, and its record of rows sold gives "
                f"{found}"
            )
        self._member.open_account(scratch)
        request = agreed.request_to(name).model_copy(update={"sealed_key": ""})
        (reply,) = self.replies(phases.AGREE, 0, [request])
        readiness = codec.decode(Readiness, reply.body, reply.arrays)
        if readiness.problems:
            raise self._unfit("the network that its code builds here is not the agreed one, or does not run")
        self.row_digests = readiness.rows

    def replies(self, phase: Phase, t: int, requests: Sequence[AnyRequest]) -> Iterator[Reply]:
        keys = (Key(member=self.name, phase=phase.name, round=t, slot=slot) for slot in range(len(requests)))
        tasks = [Task(key=key, request=request) for key, request in zip(keys, requests, strict=True)]
        try:
            yield from self._member.replies(tasks, self._home)
        except AnotherAnswer as error:
            reason = "the answer in its privacy log is not the one that its data gives"
            raise Differs(Difference(member=self.name, phase=phase.name, round=t, reason=reason)) from error

    def surveyed(self) -> MemberFinding:
        """A finding that holds only the member's copies so far."""
        found = Copies(**copies.survey_copies(self._member.learner)._asdict())
        return MemberFinding(private_copies=found) if self._member.private else MemberFinding(copies=found)

    def _unfit(self, reason: str) -> Differs:
        return Differs(Difference(member=self.name, phase=phases.AGREE.name, reason=reason))


def is_same(phase: Phase, task: TaskRecord, request: AnyRequest, reply: Reply) -> bool:
    """Whether the reply is the recorded answer, byte for byte.

    Outside rounds the work that is reported may differ, since a member makes a lost model again.
    """
    if not phase.has_rounds:
        answer = codec.decode(request.answer_type, reply.body, reply.arrays)
        body, _ = codec.encode(answer.model_copy(update={"trained": task.trained, "scored": task.scored}))
        reply = reply.model_copy(update={"body": body})
    return codec.digest(SentAnswer.of(reply)) == task.answered


def gap(recorded: SentAnswer, replayed: SentAnswer) -> float:
    """The largest ‖recorded − replayed‖ / ‖replayed‖ over the arrays, with all other numbers as one more.

    It is infinite if the answers differ in anything but their numbers.
    """
    theirs, ours = (
        {path: value for path, value in leaves(json.loads(answer.body)) if path[-1] not in _INCIDENTAL}
        for answer in (recorded, replayed)
    )
    numbers = [path for path in ours if isinstance(ours[path], float) and isinstance(theirs.get(path), float)]
    forms = [
        (leaf | dict.fromkeys(numbers), {name: (a.dtype, a.shape) for name, a in answer.arrays.items()})
        for leaf, answer in ((theirs, recorded), (ours, replayed))
    ]
    if forms[0] != forms[1]:
        return math.inf
    of_numbers = _distance([theirs[path] for path in numbers], [ours[path] for path in numbers])
    return max([of_numbers, *(_distance(recorded.arrays[name], a) for name, a in replayed.arrays.items())])


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each plain value within JSON, with the keys and indices that lead to it."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, str(key)))
    else:
        yield path, value


def _distance(recorded: ArrayLike, replayed: ArrayLike) -> float:
    """Masked sums must be equal, since any change to them is slight beside the mask."""
    if np.asarray(replayed).dtype == np.uint32:
        return 0.0 if np.array_equal(recorded, replayed) else math.inf
    theirs, ours = np.asarray(recorded, np.float64), np.asarray(replayed, np.float64)
    apart, length = float(np.linalg.norm(theirs - ours)), float(np.linalg.norm(ours))
    return apart / length if length and math.isfinite(apart) else math.inf if apart else 0.0
