"""The job's tunnel and its sockets, with plain calls in place of FLARE."""

import random
import socket
import stat
import threading
from types import SimpleNamespace

import pytest

from alphatune.engines.flare import sockets, tunnel
from alphatune.engines.flare.tunnel import Packet, Tunnel
from tests.deployed.processes import PATIENCE

CONTENT = random.Random(0).randbytes(3 * 2**20)


def pair():
    ends = socket.socketpair()
    ends[0].settimeout(PATIENCE)
    return ends


class Joined:
    """A node's socket and the operator's, with a tunnel between them. A test replaces `passes`."""

    def __init__(self):
        (self.node, at_site), (self.operator, at_server) = pair(), pair()
        self.site = Tunnel(lambda _, packet: self.passes(packet) and self.server.receive("a", packet))
        self.server = Tunnel(
            lambda _, packet: self.passes(packet) and self.site.receive("", packet), lambda: at_server
        )
        self.site.open("", at_site)

    def passes(self, packet):
        return True


def through(source, target, content):
    threading.Thread(target=source.sendall, args=(content,), daemon=True).start()
    with target.makefile("rb") as arriving:
        return arriving.read(len(content))


def test_bytes_arrive_whole_both_ways_and_a_close_reaches_the_far_end():
    joined = Joined()
    assert through(joined.node, joined.operator, CONTENT) == CONTENT
    assert through(joined.operator, joined.node, CONTENT[::-1]) == CONTENT[::-1]
    joined.operator.close()
    assert joined.node.recv(1) == b""


def test_a_packet_that_fails_closes_both_ends_and_is_not_sent_again():
    joined, failed = Joined(), []
    assert through(joined.node, joined.operator, b"hello") == b"hello"
    joined.passes = lambda packet: not packet.content or bool(failed.append(packet.content))
    joined.node.sendall(b"lost")
    assert (joined.node.recv(1), joined.operator.recv(1), failed) == (b"", b"", [b"lost"])


def test_packets_shrink_to_what_a_slow_link_carries_in_two_seconds(monkeypatch):
    clock, sizes = [0.0], []
    monkeypatch.setattr(tunnel, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(tunnel, "_GATHER_MILLISECONDS", 100)

    def slow(packet):
        sizes.append(len(packet.content))
        clock[0] += sizes[-1] / 10_000
        return True

    (joined := Joined()).passes = slow
    assert through(joined.node, joined.operator, CONTENT) == CONTENT
    assert max(sizes[len(sizes) // 2 :]) == 20_000


def test_a_site_can_neither_write_on_anothers_connection_nor_have_one_opened_to_a_node():
    joined, packets = Joined(), []
    joined.passes = lambda packet: packets.append(packet) or True
    assert through(joined.node, joined.operator, b"hello") == b"hello"
    assert not joined.server.receive("b", Packet(packets[0].connection, b"intruder"))
    assert not joined.site.receive("", Packet("new", b"intruder", opens=True))
    assert through(joined.node, joined.operator, b"still") == b"still"


def test_a_later_socket_replaces_an_earlier_one_even_at_a_long_path_and_is_closed_to_other_users(tmp_path):
    (folder := tmp_path / ("long" * 40)).mkdir()
    with sockets.listen(path := folder / sockets.NODE):
        with sockets.listen(path):
            assert sockets.is_answered(path) and stat.S_IMODE(path.stat().st_mode) == 0o660
        assert not sockets.is_answered(path)
    assert list(folder.iterdir()) == [path]


def test_a_socket_never_replaces_a_file(tmp_path):
    (path := tmp_path / sockets.NODE).write_text("kept")
    with pytest.raises(OSError, match="a file that is no socket is in the way"):
        sockets.listen(path)
    assert path.read_text() == "kept"
