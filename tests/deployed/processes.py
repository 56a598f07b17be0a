"""Real parties, as processes inside a network namespace that has only loopback."""

import copy
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Client
from pathlib import Path

import pytest

import alphatune
from alphatune.enrolment import keys, kits
from tests.deployed import party

ROOT = Path(__file__).parents[2]
PATIENCE = 300

# Font lists are slow to build, so every party shares the user's own.
_ENV = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | {
    "PYTHONPATH": os.pathsep.join(map(str, [Path(alphatune.__file__).parents[1], ROOT])),
    "XDG_CACHE_HOME": str(Path.home() / ".cache"),
}


def wait_until(holds, *processes, seconds=PATIENCE):
    """Fails if that takes for ever, or if one of the processes ends first."""
    limit = time.monotonic() + seconds
    while not holds():
        for process in processes:
            assert process.poll() is None or holds(), process.output
        assert time.monotonic() < limit, [process.output for process in processes]
        time.sleep(0.05)


class Party:
    """A process that writes all that it prints to a log."""

    @property
    def output(self):
        return " ".join(self._log.read_text().split())

    def says(self, text):
        wait_until(lambda: text in self.output, self)

    def ends(self, status=0):
        assert self.wait(PATIENCE) == status, self.output
        assert "Traceback" not in self.output
        return self.output

    def stop(self):
        self.kill()
        self.wait()


class Fork(Party):
    """A party that starts at once, with the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, namespaces, variables, folder, log, module, args):
        log.write_bytes(b"")
        self._log = log
        self._process = party.FORKS.Process(
            target=party.run_module, args=(namespaces, variables, folder, log, module, args)
        )
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        self._process.join(seconds)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


class Interpreter(Party, subprocess.Popen):
    """A party that starts as a user's does."""

    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as file:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)

    def peak_memory(self, seconds):
        """Wait for a good end, and return the most bytes that the process held."""
        wait_until(
            lambda: os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT), seconds=seconds
        )
        _, status, usage = os.wait4(self.pid, 0)
        self.returncode = os.waitstatus_to_exitcode(status)
        self.ends()
        return usage.ru_maxrss * 1024


class Namespace(ExitStack):
    """Everything started through it is killed when it closes."""

    def __init__(self, forks=True):
        """Without `forks` each party is a new interpreter, which takes seconds to start."""
        super().__init__()
        self._forks = forks

    def __enter__(self):
        if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
            pytest.skip("a loopback-only network namespace needs unshare, nsenter and ip")
        self._count = 0
        for options, entering in (("-n", []), ("-rn", ["-U", "--preserve-credentials"])):
            command = ["unshare", options, "sh", "-c", "ip link set lo up && echo up && exec cat"]
            self._holder = self.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            if self._holder.stdout.readline() == b"up\n":
                self.prefix = ["nsenter", "-t", str(self._holder.pid), "-n", *entering]
                kinds = ("user", "net") if entering else ("net",)
                self._namespaces = [f"/proc/{self._holder.pid}/ns/{kind}" for kind in kinds]
                return self
            self.close()
        pytest.skip("neither `unshare -n` nor `unshare -rn` is permitted here")

    def processes(self):
        """The ids of all that are alive inside, whoever started them."""
        ours, found = Path(f"/proc/{self._holder.pid}/ns/net").readlink(), []
        for link in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (link / "ns/net").readlink() == ours and int(link.name) != self._holder.pid:
                    found.append(int(link.name))
        return found

    def bytes_carried(self):
        """The size of all the packets that have crossed loopback, headers and repeats included."""
        return int(re.search(r"lo: *(\d+)", Path(f"/proc/{self._holder.pid}/net/dev").read_text())[1])

    def python(self, folder, module, *args, **variables):
        """`folder` is the party's working, home and temporary directory, so all that it writes is there."""
        folder.mkdir(parents=True, exist_ok=True)
        self._count += 1
        variables = _ENV | dict.fromkeys(("HOME", "TMPDIR", "TRIPWIRE"), str(folder)) | variables
        log, words = folder / f"{self._count}.log", list(map(str, args))
        if self._forks:
            process = Fork(self._namespaces, variables, folder, log, module, words)
        else:
            command = [*self.prefix, sys.executable, "-m", module, *words]
            variables["PYTHONHASHSEED"] = str(self._count)
            process = Interpreter(command, log, cwd=folder, env=variables)
        self.callback(process.stop)
        return process

    def alphatune(self, folder, *args, **variables):
        return self.python(folder, "alphatune", *args, **variables)

    def prop(self, folder, *args, **variables):
        return self.python(folder, "tests.deployed.props", *args, **variables)

    def rogue(self, folder, *args):
        return self.python(folder, "tests.deployed.rogues", *args)

    def command(self, folder, *args, status=0, **variables):
        """Run a command that opens no connection, and return what it printed. All share one process."""
        folder.mkdir(parents=True, exist_ok=True)
        self._shell.send([folder, list(map(str, args)), variables])
        ended, said = self._shell.recv()
        assert ended == status, said
        return said

    @functools.cached_property
    def _shell(self):
        ours, theirs = party.FORKS.Pipe()
        with theirs:
            (shell := party.FORKS.Process(target=party.shell, args=(self._namespaces, _ENV, theirs))).start()
        self.callback(shell.join)
        self.callback(shell.kill)
        return self.enter_context(ours)

    def relay(self, office, *members, options=(), **variables):
        """Start a real server with no market. Returns its process, with a `send` that calls a member.

        `options` choose its engine, as those of `consortium run` do.
        """
        address = f"{self.enter_context(tempfile.TemporaryDirectory())}/relay"
        server = self.prop(office, "relay", "consortium", address, *members, *options, **variables)
        server.says("listening")

        def send(member, message):
            with Client(address) as relay:
                relay.send_bytes(json.dumps([member, message[0]]).encode())
                relay.send_bytes(message[1])
                text, content = relay.recv_bytes().decode(), relay.recv_bytes()
            return (text, content) if text else None

        server.send = send
        return server


class Consortium:
    """A scenario's parties, enrolled, each in its own directory with its own copy of the terms."""

    options = ()
    """The options that choose the operator's engine."""

    def __init__(self, namespace, scenario):
        self.namespace, self.scenario = namespace, scenario
        self.enrol()
        self.keys = {
            name: keys.read_signing_key(scenario.home(name) / "node" / kits.SIGNING_KEY).public_key
            for name in scenario.names
        }
        for first, folder in enumerate((self.office, *map(scenario.home, scenario.names)), start=1):
            (folder / "market.toml").write_text(scenario.text(self.table, first))

    def copied_to(self, folder):
        """The same parties in another place, with no new enrolment."""
        twin = copy.copy(self)
        twin.scenario = replace(self.scenario, folder=folder)
        shutil.copytree(self.scenario.folder, folder, dirs_exist_ok=True)
        return twin

    @property
    def office(self):
        return self.scenario.folder / "operator"

    @property
    def run(self):
        return self.office / "run"

    def table(self, name):
        """What every party's market file says of a member."""
        return {}

    def enrol(self):
        """The commands of both guides, with files copied where people would post them."""
        self.as_operator("create", "consortium", "--host", "localhost")
        for name in self.scenario.names:
            self.as_member(name, "request", "node", "--name", name)
            said = self.approve(name)
        for name in self.scenario.names:
            self.join(name, said)

    def approve(self, name, **options):
        shutil.copy(self.scenario.home(name) / "node/request.zip", self.office)
        return self.as_operator("approve", "consortium", "request.zip", "--name", name, **options)

    def join(self, name, announcement, **options):
        shutil.copy(self.office / "consortium/roster.zip", self.scenario.home(name))
        return self.as_member(
            name, "join", "node", "roster.zip", "--fingerprint", fingerprint(announcement), **options
        )

    def as_operator(self, *args, **options):
        return self.namespace.command(self.office, "consortium", *args, **options)

    def as_member(self, name, *args, **options):
        return self.namespace.command(self.scenario.home(name), "member", *args, **options)

    def out(self, name):
        return self.scenario.home(name) / "out"

    def node(self, name, *options, out="out", recording=False, **variables):
        command = ["member", "run", "node", "market.toml", "--out", out, "--data", self.scenario.data(name)]
        if recording:
            return self.namespace.prop(self.scenario.home(name), "recording", *command)
        return self.namespace.alphatune(self.scenario.home(name), *command, *options, **variables)

    def nodes(self, **variables):
        return {name: self.node(name, **variables) for name in self.scenario.names}

    def operator(self, *options, out="run", dying_at=None, **variables):
        command = ["consortium", "run", "consortium", "market.toml", "--out", out, *self.options, *options]
        if dying_at:
            return self.namespace.prop(self.office, "dying", dying_at, *command)
        return self.namespace.alphatune(self.office, *command, **variables)

    def bid(self, name, out="out"):
        wait_until((self.scenario.home(name) / out / "pinned.json").exists)
        self.as_member(name, "bid", out, self.scenario.bids[name])


def fingerprint(announcement):
    return re.search(r"Its fingerprint is (\S+)", announcement)[1]
