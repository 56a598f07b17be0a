"""What `engines/flare/internals.py` relies on in FLARE. A test here fails if FLARE changes it.

The tests of real parties rely on the rest: `test_enrolment` on the provisioning commands, and `test_doors`
on the check of a party's name.
"""

import json
import re
from pathlib import Path

import pytest

import alphatune
from tests.deployed.processes import Namespace


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    with Namespace() as namespace:
        pipes = namespace.python(tmp_path_factory.mktemp("pipes"), "tests.deployed.pipes", "observe")
        return json.loads(pipes.ends())


def test_only_two_files_import_flare():
    sources = Path(alphatune.__file__).parent.rglob("*.py")
    importing = [
        p.name for p in sources if re.search(r"^ *(from|import) nvflare", p.read_text("utf-8"), re.M)
    ]
    assert sorted(importing) == ["internals.py", "provisioning.py"]


def test_messages_arrive_whole_and_in_order_on_the_one_thread_that_replaces_flares(seen):
    assert seen["received"] == [[f"é{number}", number] for number in range(200)]
    assert seen["threads"] == 1 and seen["flare's threads"] == 0


def test_the_handshake_carries_the_release_and_finds_our_connection(seen):
    assert seen["peers"] == {"server": ["member-a", "7.7"], "member-a": ["host", "7.7"]}


def test_a_party_is_held_to_the_name_in_its_certificate(seen):
    assert seen["impostors"] == {"member-b": None, "server": None}


def test_a_second_connection_under_one_name_closes_the_first(seen):
    assert seen["the first is closed"]


def test_a_node_has_no_receiver_but_ours(seen):
    assert seen["applications"] == [77]


def test_flare_starts_no_router_and_opens_no_socket_of_its_own(seen):
    assert seen["cells"] == [] and seen["sockets"] == []


def test_what_flare_logs_goes_to_the_kits_file(seen):
    assert "nvflare.fuel.f3.sfm.conn_manager: Connection" in seen["log"]
