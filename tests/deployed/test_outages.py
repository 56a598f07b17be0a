"""Real parties that are killed, frozen or doubled, and a market that runs for long."""

import json
import re
import signal
from pathlib import Path

import pytest

import alphatune
from alphatune.records import files
from tests.deployed.processes import Consortium, Namespace, wait_until
from tests.deployed.scenario import NAMES, Scenario
from tests.markets import outcome

pytestmark = pytest.mark.slow


@pytest.fixture
def consortium(tmp_path):
    with Namespace() as namespace:
        yield Consortium(namespace, Scenario(tmp_path))


def kinds(folder):
    ledger = folder / files.LEDGER
    return (
        [json.loads(line)["kind"] for line in ledger.read_text().split("\n")[:-1]] if ledger.exists() else []
    )


def stalled_in_round_3(consortium, *options):
    """Everyone has bid, and clinic is in the middle of its training until the file `stall` is removed."""
    home = consortium.scenario.home("clinic")
    (home / "stall").write_text("2")
    nodes, operator = consortium.nodes(), consortium.operator(*options)
    for name in NAMES:
        consortium.bid(name)
    wait_until((home / "stalled").exists, operator, *nodes.values())
    assert kinds(consortium.run).count("appraisal-round") == 2
    return operator, nodes, home / "stall"


def ends_as_the_unbroken_market(consortium, operator, nodes):
    for process in (operator, *nodes.values()):
        process.ends()
    payments = alphatune.verify(consortium.run).payments
    return (
        outcome(consortium.run) == consortium.scenario.plain_outcome()
        and kinds(consortium.run).count("settled") == 1
        and all(alphatune.verify(consortium.out(name)).payments == payments for name in nodes)
    )


def test_members_that_are_killed_mid_round_and_return_in_another_order_change_nothing(consortium):
    operator, nodes, stall = stalled_in_round_3(consortium)
    for name in (NAMES[1], "clinic"):
        nodes[name].stop()
    stall.unlink()
    operator.says("clinic (not connected)")
    nodes["clinic"] = consortium.node("clinic")
    operator.says(f"2 of 3 members connected. Waiting for {NAMES[1]} (not connected).")
    nodes[NAMES[1]] = consortium.node(NAMES[1])
    assert ends_as_the_unbroken_market(consortium, operator, nodes)


def test_a_server_that_is_killed_mid_round_in_a_save_and_in_settlement_changes_nothing(consortium):
    operator, nodes, stall = stalled_in_round_3(consortium)
    operator.stop()
    stall.unlink()
    assert "rules.reserve was" in consortium.operator("--set", "rules.reserve=6").ends(2)
    consortium.operator(dying_at="tuning-round").ends(-signal.SIGKILL)
    assert kinds(consortium.run)[-1] == "cleared"
    consortium.operator(dying_at="settled").ends(-signal.SIGKILL)
    assert kinds(consortium.run)[-1] == "personalised"
    assert ends_as_the_unbroken_market(consortium, consortium.operator(), nodes)


def test_a_member_that_is_frozen_past_the_deadline_changes_nothing(consortium):
    operator, nodes, stall = stalled_in_round_3(consortium, "--deadline", "2")
    already = len(operator.output)
    nodes["clinic"].send_signal(signal.SIGSTOP)
    stall.unlink()
    operator.says("Waiting for clinic (past the deadline).")
    wait_until(lambda: "Waiting for clinic (not connected)." in operator.output[already:], operator)
    nodes["clinic"].send_signal(signal.SIGCONT)
    assert ends_as_the_unbroken_market(consortium, operator, nodes)


def test_a_second_node_under_one_name_is_stopped_and_changes_nothing(consortium):
    operator, nodes, stall = stalled_in_round_3(consortium)
    second = consortium.node("clinic", out="second")
    second.says("This node is a duplicate")
    stall.unlink()
    assert "another node is already answering as clinic" in second.ends(1)
    assert ends_as_the_unbroken_market(consortium, operator, nodes)


def test_the_operator_voids_a_market_that_a_member_has_left_even_with_a_damaged_checkpoint(consortium):
    operator, nodes, _ = stalled_in_round_3(consortium)
    nodes.pop("clinic").stop()
    command = ["consortium", "void", "consortium", "--out", "run", "--reason", "clinic has left"]
    command += ["--deadline", "15"]
    assert "another process is running" in consortium.namespace.alphatune(consortium.office, *command).ends(1)
    operator.stop()
    (consortium.run / files.CHECKPOINT).write_bytes(b"damaged")
    said = consortium.namespace.alphatune(consortium.office, *command).ends()
    assert "The market is void, and nobody pays. Not yet told: clinic." in said
    for name, node in nodes.items():
        assert "the market is void, so nobody pays: clinic has left" in node.ends(1)
        assert set(alphatune.verify(consortium.out(name)).payments.values()) == {0}


def test_memory_and_disk_stay_flat_over_200_rounds_of_a_1_mb_model(tmp_path):
    scenario = Scenario(tmp_path, rounds=200, names=("a", "b"), model="model_options.hidden = [500, 500]")
    with Namespace(forks=False) as namespace:
        consortium = Consortium(namespace, scenario)
        parties, seen = [consortium.operator(), *consortium.nodes().values()], []
        for rounds in (40, 200):
            wait_until(
                lambda n=rounds: kinds(consortium.run).count("appraisal-round") >= n, *parties, seconds=1200
            )
            memory = [
                re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{p.pid}/status").read_text()) for p in parties
            ]
            seen.append([*(1024 * int(found[1]) for found in memory), stored(tmp_path)])
    *memory, disk = (late - early for early, late in zip(*seen, strict=True))
    # Keeping one model a round would take 160 MB.
    assert max(memory) < 60e6 and disk < 15e6


def stored(folder):
    """Drafts come and go, and the audit's archive keeps each model that is sent, so both are left out."""
    paths = [path for path in folder.rglob("[!.]*") if "audit" not in path.relative_to(folder).parts]
    return sum(path.stat().st_size for path in paths if path.is_file())
