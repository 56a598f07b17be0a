"""The guides and the threat model, held to the product."""

import configparser
import re
import shlex
import shutil

import pytest

import alphatune
from alphatune.consortium import status
from alphatune.enrolment import keys
from alphatune.records import files
from tests.deployed.processes import ROOT, Namespace, fingerprint, wait_until
from tests.deployed.scenario import Scenario


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_every_threat_that_is_prevented_names_tests_that_exist():
    table = page("threats.md").split("## What is prevented")[1].split("\n## ")[0]
    rows = [row for row in table.splitlines() if row.startswith("| ")][1:]
    paths = (
        path for folder in ("deployed", "console") for path in (ROOT / "tests" / folder).glob("test_*.py")
    )
    source = "".join(path.read_text("utf-8") for path in paths)
    assert len(rows) > 10
    for row in rows:
        assert (tests := re.findall(r"`(test_\w+)`", row)), row
        assert [test for test in tests if f"def {test}(" not in source] == []


class Guides:
    """Parties that type the guides' own commands, and count what they pass to each other."""

    def __init__(self, namespace, scenario):
        self.namespace, self.scenario, self.exchanges = namespace, scenario, 0
        self.office = scenario.folder / "operator"

    def words(self, command, **meanings):
        """The first line in the guide that starts with this command, with its placeholders filled in."""
        guide = page("member.md" if command.startswith("member") else "operator.md")
        line = re.search(rf"^alphatune ({command}\b[^#\n]*)", guide, re.M)[1]
        return [*command.split(), *(meanings.get(word, word) for word in shlex.split(line)[2:])]

    def type(self, folder, command, meanings=None, **variables):
        return self.namespace.command(folder, *self.words(command, **meanings or {}), **variables)

    def start(self, folder, command, *options, meanings=None, **variables):
        return self.namespace.alphatune(folder, *self.words(command, **meanings or {}), *options, **variables)

    def send(self, folder, *paths):
        self.exchanges += 1
        for path in paths:
            shutil.copy(path, folder)

    def tell(self, words):
        self.exchanges += 1
        return words

    def enrol(self, *names):
        """Each member makes its request, and the operator approves them all. Returns what it announces."""
        for name in names:
            home = self.scenario.home(name)
            shutil.copy(self.scenario.data(name), home / "rows.csv")
            self.type(home, "member request", {"north": name})
            self.send(self.office / f"{name}.zip", home / "node/request.zip")
        approve = self.words("consortium approve")[:3]
        return self.namespace.command(self.office, *approve, *(f"{name}.zip" for name in names))

    def publish(self, names, announcement):
        """Send everyone the roster and the terms, and return the fingerprint that each has heard."""
        self.write_terms(names)
        for name in names:
            self.send(
                self.scenario.home(name), self.office / "consortium/roster.zip", self.office / "market.toml"
            )
        return {name: {"FINGERPRINT": self.tell(fingerprint(announcement))} for name in names}

    def write_terms(self, names):
        terms = re.search(r"```toml\n(.*?)```", page("operator.md"), re.S)[1]
        terms = terms.replace('"label"', '"y"\nignore = ["patient"]').replace("rounds = 30", "rounds = 2")
        tables = "".join(f"[members.{name}]\n" for name in names)
        (self.office / "market.toml").write_text(terms.split("[members.")[0] + tables)


def test_the_service_file_starts_the_node_with_the_guides_own_command():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(re.search(r"```ini\n(.*?)```", page("member.md"), re.S)[1])
    typed = re.search(r"^alphatune member run .*", page("member.md"), re.M)[0]
    assert unit["Service"]["ExecStart"].endswith(f"/{typed}")


def test_each_member_needs_two_commands_and_the_operator_three(tmp_path):
    """A node that is killed is started again as a service would start it, with the very same command."""
    scenario = Scenario(tmp_path, names=("north", "south", "west"))
    with Namespace() as namespace:
        guides = Guides(namespace, scenario)
        guides.type(guides.office, "consortium create", {"market.example.org": "localhost"})
        heard = guides.publish(scenario.names, guides.enrol(*scenario.names))
        operator = guides.start(guides.office, "consortium run")

        def start(name):
            return guides.start(scenario.home(name), "member run", meanings=heard[name])

        nodes = {name: start(name) for name in scenario.names}
        nodes["north"].says('The roster has "north", "south", "west".')
        wait_until((scenario.home("north") / "out" / files.PREVIEW).exists, operator)
        nodes["north"].stop()
        (scenario.home("north") / "roster.zip").unlink()
        nodes["north"] = start("north")
        for name in scenario.names:
            guides.type(scenario.home(name), "member bid")
        assert all("The records verify" in node.ends() for node in nodes.values())
        operator.ends()


@pytest.mark.slow
def test_three_members_need_twelve_exchanges_and_the_next_market_no_new_enrolment(tmp_path):
    """The second market gains `east` and loses `west`. `south` withdraws, and two have a passphrase."""
    scenario = Scenario(tmp_path, names=("north", "south", "west", "east"))
    first, second, home = scenario.names[:3], ("north", "south", "east"), scenario.home
    with Namespace(forks=False) as namespace:
        guides = Guides(namespace, scenario)
        office = guides.office

        def decide(name, command, out="out"):
            wait_until((home(name) / out / files.PREVIEW).exists, operator)
            guides.type(home(name), command, {"out": out})

        guides.type(office, "consortium create", {"market.example.org": "localhost"})
        heard = guides.publish(first, guides.enrol(*first))
        for name in first:
            assert "fit the terms" in guides.type(home(name), "member check")
        operator = guides.start(office, "consortium run")
        nodes = [guides.start(home(name), "member run", meanings=heard[name]) for name in first]
        for name in first:
            decide(name, "member bid")
        for party in (operator, *nodes):
            party.ends()
        assert len({guides.tell(alphatune.verify(home(name) / "out").ledger_hash) for name in first}) == 1
        assert guides.exchanges == 12

        (home("north") / "out" / files.MODEL).unlink()
        node = guides.start(home("north"), "member run", meanings=heard["north"])
        node.says("Still dialling")
        guides.start(office, "consortium run").ends()
        assert "The records verify" in node.ends()
        assert files.MODEL in alphatune.verify(home("north") / "out").checked

        certificate = (home("north") / "node/kit/startup/client.crt").read_bytes()
        guides.type(office, "consortium revoke")
        heard = guides.publish(second, guides.enrol("east"))
        guides.type(home("north"), "member join", heard["north"])
        node = guides.start(home("north"), "member run", meanings=heard["north"])
        assert "has settled with the final hash" in node.ends(2)
        guides.type(home("north"), "member passphrase", **{keys.NEW_PASSPHRASE: "secret"})
        guides.type(office, "consortium passphrase", **{keys.NEW_PASSPHRASE: "secret"})
        again = {"meanings": {"out": "out2", "run": "run2"} | heard["north"], keys.PASSPHRASE: "secret"}
        operator = guides.start(office, "consortium run", **again)
        nodes = {name: guides.start(home(name), "member run", **again) for name in second}
        decide("south", "member withdraw", "out2")
        assert "south has withdrawn" in nodes.pop("south").ends()
        wait_until(lambda: status.read(office / "run2").withdrawn == ("south",), operator)
        operator.stop()
        operator = guides.start(office, "consortium run", **again)
        for name in nodes:
            decide(name, "member bid", "out2")
        for party in (operator, *nodes.values()):
            party.ends()
    assert (home("north") / "node/kit/startup/client.crt").read_bytes() == certificate
    payments = alphatune.verify(home("east") / "out2").payments
    assert payments.keys() == set(second) and payments["south"] == 0
