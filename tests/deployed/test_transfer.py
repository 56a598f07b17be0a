"""Batches and replies that travel in pieces, over a link that loses calls and answers."""

import io
import json
import random
import threading
import tracemalloc
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from alphatune.consortium import transfer
from alphatune.consortium.endpoint import NodeEndpoint
from alphatune.consortium.transfer import MAX_PIECE_BYTES, Transfer
from alphatune.enrolment.keys import Signer
from alphatune.protocol import codec, federation
from alphatune.protocol.abridging import Receiver
from alphatune.protocol.federation import BadReply, Key, Reply, Task
from alphatune.protocol.messages import Describe, ScoreForTuning
from alphatune.protocol.model import Model
from alphatune.records.ledger import Head
from tests.deployed.processes import wait_until
from tests.deployed.scenario import NAMES

PIECE = 2**14
BATCH = random.Random(0).randbytes(40 * PIECE + 7)
KEY = Key(member="a", phase="tune", round=1, slot=0)
SIGNER = Signer(Ed25519PrivateKey.generate())


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(transfer, "MAX_PIECE_BYTES", PIECE)
    monkeypatch.setattr(transfer, "_FIRST_PIECE_BYTES", PIECE)
    monkeypatch.setattr(transfer, "_RETRY_SECONDS", 0)


class Mirror(NodeEndpoint):
    """A node that replies to a batch with the bytes of that batch."""

    def __init__(self):
        member = SimpleNamespace(signer=SIGNER, lacks=(), state=SimpleNamespace(head=Head()), folder=None)
        super().__init__(member, None, print)

    def receive(self, message):
        with self._changed:
            self._gather(transfer.Call.model_validate_json(message[0]), message[1])
        if self._inbox:
            batch, packed = self._take()
            self._post(
                batch, "done", [Reply(key=KEY, body="", arrays={"0": np.frombuffer(packed, np.uint8)})]
            )
        return super().receive((message[0], b""))


def deliver(send, longest=2**21):
    """What came back of the batch."""
    mover = Transfer("a", SIGNER.public_key, send, io.BytesIO)
    _, replies = mover.deliver(io.BytesIO(BATCH), longest, threading.Event())
    return codec.unpack(transfer.Replies, replies.read()).replies[0].arrays["0"].tobytes()


@pytest.mark.parametrize("seed", range(5))
def test_a_lost_call_or_answer_costs_at_most_one_piece(seed):
    node, chance, moved, losses = Mirror(), random.Random(seed), [], []

    def lossy(_, message):
        fate = chance.choices(["arrives", "call is lost", "answer is lost"], [4, 1, 1])[0]
        answer = None if fate == "call is lost" else node.receive(message)
        moved.append(len(message[1]) + len(answer[1] if answer else b""))
        losses.append(fate != "arrives")
        return answer if fate == "arrives" else None

    assert deliver(lossy) == BATCH
    assert sum(losses) > 10
    assert sum(moved) <= 2 * len(BATCH) + (1 + sum(losses)) * PIECE


@pytest.mark.parametrize("call", [20, 60], ids=["while it receives", "while it replies"])
def test_a_node_that_restarts_in_the_middle_is_sent_the_batch_again(call):
    nodes, calls = [Mirror(), Mirror()], []

    def restarting(_, message):
        calls.append(message)
        return nodes[len(calls) > call].receive(message)

    assert deliver(restarting) == BATCH


def test_a_link_that_drops_every_long_message_still_gets_all_through(monkeypatch):
    node, calls = Mirror(), iter(range(1000))
    monkeypatch.setattr(transfer, "MAX_PIECE_BYTES", MAX_PIECE_BYTES)

    def fragile(_, message):
        next(calls)
        answer = node.receive(message) if len(message[1]) <= PIECE else None
        return answer if answer and len(answer[1]) <= PIECE else None

    assert deliver(fragile) == BATCH


def test_a_piece_that_was_changed_on_its_way_is_refused():
    node = Mirror()

    def changing(_, message):
        text, piece = node.receive(message)
        return text, piece[::-1] if json.loads(message[0])["fetch"][0] == PIECE else piece

    with pytest.raises(BadReply, match="it differs from what the member signed"):
        deliver(changing)


def test_a_reply_that_is_larger_than_its_request_allows_is_refused_before_it_is_fetched():
    node, fetched = Mirror(), []

    def send(_, message):
        fetched.append((answer := node.receive(message))[1])
        return answer

    with pytest.raises(BadReply, match="it is too long"):
        deliver(send, longest=len(BATCH) // 2)
    assert sum(map(len, fetched)) == PIECE


def test_pieces_shrink_to_what_a_slow_link_carries_in_a_few_seconds(monkeypatch):
    node, clock, sizes = Mirror(), [0.0], []
    monkeypatch.setattr(transfer, "MAX_PIECE_BYTES", MAX_PIECE_BYTES)
    monkeypatch.setattr(transfer, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    def slow(_, message):
        answer = node.receive(message)
        sizes.append(len(message[1]) + len(answer[1]))
        clock[0] += sizes[-1] / 10_000
        return answer

    assert deliver(slow) == BATCH
    assert set(sizes[1:10]) == {40_000}


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_replies_that_wait_for_their_turn_are_not_held_in_memory(bench, monkeypatch):
    numbers, count, carried = np.zeros(2**20, np.float32), 10, []
    request = ScoreForTuning(model=Model(parameters=numbers, buffers=numbers[:0], counters=numbers[:0]))
    tasks = [
        Task(key=Key(member=name, phase="tune", round=1, slot=slot), request=request)
        for name in NAMES
        for slot in range(count)
    ]

    receivers = defaultdict(Receiver)

    def answer(self, packed, *_):
        packed.seek(0)
        asked = receivers[self].restore(codec.unpack(transfer.TaskBatch, packed.read()).tasks)
        replies = [Reply(key=task.key, body="", arrays={"0": numbers}) for task in asked]
        (spool := self._new_spool()).write(codec.pack(transfer.Replies(replies=replies)))
        spool.seek(0)
        carried.append(threading.current_thread())
        return transfer.Receipt(
            batch="0" * 32, outcome="done", head=Head(), replies="0" * 64, length=0
        ), spool

    list(bench.federation.ask([Task(key=t.key, request=Describe()) for t in tasks[::count]]))
    monkeypatch.setattr(federation, "BATCH_BYTES", 1)
    monkeypatch.setattr(Transfer, "deliver", answer)
    with traced() as held:
        next(replies := bench.federation.ask(tasks))
        wait_until(lambda: len(carried) == len(tasks) and not any(t.is_alive() for t in carried))
        receivers.clear()  # What the nodes hold does not count.
        assert held() < 3 * numbers.nbytes
    assert len(list(replies)) == len(tasks) - 1
