"""Real markets over a slow link, a bad link and a proxy, and with a large model. `-s` shows the figures."""

import os
import shutil
import subprocess
import time

import pytest

import alphatune
from alphatune.consortium.transfer import MAX_PIECE_BYTES
from alphatune.records import files
from tests.deployed.flare_parties import FlareConsortium
from tests.deployed.processes import Consortium, Namespace, wait_until
from tests.deployed.scenario import Scenario

pytestmark = pytest.mark.slow

ONE_PILOT = 'appraisal = { method = "in-run", folds = 1 }'
"""The appraisal that moves and holds the fewest models."""


def with_hidden_layers(folder, width, **terms):
    model = f"model_options.hidden = [{width}, {width}]"
    return Scenario(folder, rounds=1, names=("a", "b"), model=model, training="lr = 0.01", **terms)


def settle(consortium, **variables):
    """Run the market to its end, and return the size of its model."""
    began, parties = time.monotonic(), [consortium.operator(), *consortium.nodes(**variables).values()]
    for name in consortium.scenario.names:
        consortium.bid(name)
    peaks = [party.peak_memory(seconds=3600) for party in parties]
    model = (consortium.run / files.MODEL).stat().st_size
    for name in consortium.scenario.names:
        verified = alphatune.verify(consortium.out(name))
        assert files.MODEL in verified.checked
        assert verified.payments == alphatune.load(consortium.run).payments
    print(f"\n{model / 1e6:.1f} MB model, {time.monotonic() - began:.0f} s.", end=" ")
    print("Peak GB at the operator and nodes:", *(f"{peak / 1e9:.2f}" for peak in peaks))
    return model


def slow_to_2_mbit_s(namespace):
    for command in (
        "ip link set lo mtu 1500 gso_max_segs 1",
        "tc qdisc add dev lo root tbf rate 2mbit burst 16kb latency 400ms",
    ):
        subprocess.run([*namespace.prefix, *command.split()], check=True)


def test_flare_carries_100_mb_and_then_the_largest_piece_at_2_mbit_s_on_one_connection(tmp_path):
    """FLARE's own hops share the slow link, so the piece takes longer than a silent connection lasts."""
    with Namespace() as namespace:
        consortium = FlareConsortium(namespace, Scenario(tmp_path, names=("a", "b")))
        consortium.start_flare()
        server, piece = (
            namespace.relay(consortium.office, options=consortium.options),
            os.urandom(MAX_PIECE_BYTES),
        )
        sockets = consortium.flare.sockets(consortium.sites["a"])
        node = namespace.prop(consortium.scenario.home("a"), "echo", "node", "", sockets)
        wait_until(lambda: server.send("a", ("hello", b"")), server, node)
        began = time.monotonic()
        assert all(server.send("a", ("fast", piece)) == ("fast", piece) for _ in range(12))
        print(f"\n100 MB in {time.monotonic() - began:.0f} s.")
        slow_to_2_mbit_s(namespace)
        began = time.monotonic()
        assert server.send("a", ("slow", piece)) == ("slow", piece)
        print(f"One piece there and back in {time.monotonic() - began:.0f} s.")


@pytest.mark.parametrize(("delay", "loss"), [(0, 0), (0.2, 0.01)], ids=["clean", "delay and loss"])
def test_a_5_mb_model_gets_through_2_mbit_s_with_little_sent_twice(tmp_path, delay, loss):
    """All parties share the 2 Mbit/s. The delay and the loss apply to each direction."""
    if delay and not shutil.which("iptables"):
        pytest.skip("delay and loss need iptables")
    scenario = with_hidden_layers(tmp_path, 1120)
    with Namespace(forks=False) as namespace:
        consortium = Consortium(namespace, scenario)
        slow_to_2_mbit_s(namespace)
        if delay:
            namespace.python(tmp_path, "tests.deployed.bad_link", delay, loss).says("ready")
        assert settle(consortium) > 5e6
        carried, planned = namespace.bytes_carried(), alphatune.check(scenario.market()).traffic
    print(
        f"{carried / 1e6:.1f} MB of packets, {carried / planned:.2f} times the plan's {planned / 1e6:.1f} MB"
    )
    assert carried <= 1.3 * planned


def test_a_market_finishes_through_an_http_proxy_and_a_node_says_when_the_proxy_is_down(tmp_path):
    through = {"HTTPS_PROXY": "http://user:secret@127.0.0.1:3128"}
    with Namespace(forks=False) as namespace:
        consortium = Consortium(namespace, with_hidden_layers(tmp_path, 100))
        (node := consortium.node("a", **through)).says("proxy 127.0.0.1:3128: the proxy does not answer")
        proxy = namespace.prop(tmp_path, "proxy", 3128)
        node.says("the proxy answered 502 Bad Gateway")
        node.stop()
        model = settle(consortium, **through)
        carried = sum(int(said.split()[0]) for said in proxy.output.split("carried ")[1:])
    assert "secret" not in node.output and "CONNECT localhost:8002" in proxy.output
    assert carried > 20 * model


def test_a_market_finishes_though_no_connection_lasts_for_one_model(tmp_path):
    with Namespace(forks=False) as namespace:
        consortium = Consortium(namespace, with_hidden_layers(tmp_path, 150, more=ONE_PILOT))
        proxy = namespace.prop(tmp_path, "proxy", 3128, 80_000)
        assert settle(consortium, HTTPS_PROXY="127.0.0.1:3128") > 80_000
    assert proxy.output.count("carried") > 20


def test_a_600_mb_model_travels(tmp_path):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 22e9:
        pytest.skip("three parties with a 600 MB model need 22 GB of memory")
    with Namespace(forks=False) as namespace:
        assert settle(Consortium(namespace, with_hidden_layers(tmp_path, 12250, more=ONE_PILOT))) > 600e6
