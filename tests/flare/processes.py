"""Real parties, as processes inside a network namespace that has only loopback."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from alphatune.engines.flare import kits
from alphatune.member import signing

ROOT = Path(__file__).parents[2]
PATIENCE = 300


def wait_until(holds, *processes, seconds=PATIENCE):
    """Fails if that takes for ever, or if one of the processes ends first."""
    limit = time.monotonic() + seconds
    while not holds():
        for process in processes:
            assert process.poll() is None or holds(), process.output
        assert time.monotonic() < limit, [process.output for process in processes]
        time.sleep(0.05)


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as file:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)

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


class Namespace(ExitStack):
    """Everything started through it is killed when it closes."""

    def __enter__(self):
        if not importlib.util.find_spec("nvflare"):
            pytest.skip("the extra `flare` is not installed")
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

    def python(self, folder, *args):
        """`folder` is the party's working, home and temporary directory, so all that it writes is there."""
        folder.mkdir(parents=True, exist_ok=True)
        self._count += 1
        own = dict.fromkeys(("HOME", "TMPDIR", "TRIPWIRE"), str(folder)) | {
            "PYTHONHASHSEED": str(self._count)
        }
        # Font lists are slow to build, so every party shares the user's own.
        shared = {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(Path.home() / ".cache")}
        command = [*self.prefix, sys.executable, *map(str, args)]
        process = Process(command, folder / f"{self._count}.log", cwd=folder, env=os.environ | own | shared)
        self.callback(process.stop)
        return process

    def alphatune(self, folder, *args):
        return self.python(folder, "-m", "alphatune", *args)

    def prop(self, folder, *args):
        return self.python(folder, "-m", "tests.flare.props", *args)


class Consortium:
    """A scenario's parties, enrolled, each in its own directory with its own copy of the terms."""

    def __init__(self, namespace, scenario):
        self.namespace, self.scenario = namespace, scenario
        self.office = scenario.folder / "operator"
        self.run = self.office / "run"
        homes = {name: str(scenario.home(name)) for name in scenario.names}
        namespace.prop(scenario.folder / "post", "enrol", self.office, json.dumps(homes)).ends()
        self.keys = {
            n: signing.read_key(Path(h, "node", kits.SIGNING_KEY)).public_key for n, h in homes.items()
        }
        for place, folder in enumerate((self.office, *map(Path, homes.values())), start=1):
            (folder / "market.toml").write_text(scenario.text(lambda name: {"key": self.keys[name]}, place))

    def out(self, name):
        return self.scenario.home(name) / "out"

    def node(self, name, *options, out="out"):
        command = ["member", "run", "node", "market.toml", "--out", out, "--data", self.scenario.data(name)]
        return self.namespace.alphatune(self.scenario.home(name), *command, *options)

    def nodes(self):
        return {name: self.node(name) for name in self.scenario.names}

    def operator(self, *options, dying_at=None):
        command = ["consortium", "run", "consortium", "market.toml", "--out", "run", *options]
        if dying_at:
            return self.namespace.prop(self.office, "dying", dying_at, *command)
        return self.namespace.alphatune(self.office, *command)

    def bid(self, name):
        wait_until((self.out(name) / "pinned.json").exists)
        self.namespace.alphatune(
            self.scenario.home(name), "member", "bid", "out", self.scenario.bids[name]
        ).ends()
