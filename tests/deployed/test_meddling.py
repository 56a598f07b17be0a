"""One market through a relay that records all that it carries, and alters, replays and misdirects some of it.

`a` and `b` go through the relay, and `c` dials the operator's port.
"""

import json
from types import SimpleNamespace

import pytest
from safetensors.numpy import load_file

import alphatune
from alphatune.enrolment import kits
from alphatune.records import files
from tests.deployed.meddling import SERVER, TRICKS
from tests.deployed.processes import Consortium, Namespace
from tests.deployed.scenario import LEAN, Scenario
from tests.markets import outcome

_HELLO, _CHANGE_CIPHER, _ENCRYPTED = 22, 20, 23


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meddling")
    scenario = Scenario(folder, rounds=3, names=("a", "b", "c"), model='model = "linear"', more=LEAN)
    for name in (SERVER, "a", "b"):
        (folder / "relay" / name).mkdir(parents=True)

    def through_relay(name):
        return "--engine=flare", f"--sockets={folder / 'relay' / name}"

    with Namespace() as namespace:
        consortium = Consortium(namespace, scenario)
        consortium.as_operator("job", "consortium", "--site=a", "--site=b")
        command = ["member", "run", "node", "market.toml", "--out=out", "--data", scenario.data("a")]
        parties = {"a": namespace.prop(scenario.home("a"), "overheard", *command, *through_relay("a"))}
        parties["a"].says("the job is not running at this site")
        relay = namespace.python(folder / "relay", "tests.deployed.meddling", folder / "relay", "a", "b")
        parties["a"].says("while the operator or FLARE's server is not running")
        parties |= {"b": consortium.node("b", *through_relay("b")), "c": consortium.node("c")}
        parties["operator"] = consortium.operator("--engine=direct", *through_relay(SERVER))
        for name in scenario.names:
            consortium.bid(name)
        said = {name: party.ends() for name, party in parties.items()} | {"relay": relay.output}
    streams = [path.read_bytes() for path in (folder / "relay").glob("*.recorded")]
    return SimpleNamespace(scenario=scenario, consortium=consortium, said=said, streams=streams)


def test_a_relay_that_alters_replays_or_misdirects_bytes_changes_no_result(market):
    assert all(f"played {trick} {way}" in market.said["relay"] for trick in TRICKS for way in ("up", "down"))
    assert outcome(market.consortium.run) == market.scenario.plain_outcome()
    for name in market.scenario.names:
        assert (
            alphatune.verify(market.consortium.out(name)).payments
            == alphatune.load(market.consortium.run).payments
        )


def test_a_relay_that_records_finds_no_tensor_score_or_offer(market):
    """Each secret is found in what the node sent and received inside TLS, so the search does work."""
    out, secrets = market.consortium.out("a"), {}
    secrets["a tensor"] = max(load_file(out / files.MODEL).values(), key=lambda array: array.size).tobytes()[
        :16
    ]
    secrets["a score"] = repr(alphatune.load(out).scores["a"]["solo"]["loss"]).encode()[:10]
    secrets["the offer"] = market.scenario.bids["a"].encode()
    secrets["the member's key"] = market.consortium.keys["a"].encode()
    inside, carried = (market.scenario.home("a") / "overheard").read_bytes(), b"".join(market.streams)
    assert [what for what, secret in secrets.items() if secret not in inside] == []
    assert [what for what, secret in secrets.items() if secret in carried] == []
    assert kits.site("a").encode() not in carried and len(carried) > len(inside)


def test_all_that_a_relay_carries_after_each_greeting_is_encrypted(market):
    for stream in filter(None, market.streams):
        kinds, start = [], 0
        while start < len(stream):
            kinds.append(stream[start])
            start += 5 + int.from_bytes(stream[start + 3 : start + 5])
        assert kinds[0] == _HELLO and set(kinds[1:2]) <= {_CHANGE_CIPHER, _ENCRYPTED}
        assert set(kinds[2:]) <= {_ENCRYPTED}


def test_without_an_admins_kit_the_operator_says_what_to_submit(market):
    job = market.consortium.office / "consortium/alphatune-relay"
    assert f"have a FLARE admin submit the job in {job}." in market.said["operator"]
    assert json.loads((job / "meta.json").read_text())["deploy_map"] == {"app": ["server", "a", "b"]}
