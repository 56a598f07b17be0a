"""A consortium on a real, unmodified FLARE deployment, whose parties a test can kill and start again."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from alphatune.consortium import status
from alphatune.engines.flare import trial
from tests.deployed.processes import PATIENCE, Consortium


class FlareConsortium(Consortium):
    def __init__(self, namespace, scenario, submits=True):
        """Without `submits` the operator has no admin's kit."""
        pytest.importorskip("nvflare", minversion="2.8")  # Earlier kits run only as daemons.
        super().__init__(namespace, scenario)
        self.sites = {name: f"site-{number}" for number, name in enumerate(scenario.names)}
        self.flare = deployment(scenario.folder / "flare")
        self._program("provision", *self.sites.values()).ends()
        said = self.as_operator("job", "consortium", *(f"--site={site}" for site in self.sites.values()))
        self.job = self.office / said.split()[-1]
        self.options = ["--engine=flare", f"--sockets={self.flare.sockets(trial.SERVER)}"]
        self.options += [f"--admin={self.flare.kit(trial.ADMIN)}"] if submits else []
        self.running = {}

    def start_flare(self, *parties):
        for party in parties or (trial.SERVER, *self.sites.values()):
            self.running[party] = self._program("start", party)
            self.namespace.callback(_kill_children, self.running[party], with_jobs=True)

    def kill_flare(self, party):
        """The party's job has a process of its own, which is left to find that out."""
        _kill_children(self.running[party], with_jobs=False)
        self.running[party].wait(PATIENCE)

    def is_registered(self, name):
        log = self.flare.log(self.sites[name])
        return log.exists() and "Successfully registered client" in log.read_text()

    def is_connected(self, name):
        return name in status.read(self.run).connected

    def node(self, name, *options, **more):
        sockets = self.flare.sockets(self.sites[name])
        return super().node(name, "--engine=flare", f"--sockets={sockets}", *options, **more)

    def _program(self, *args):
        return self.namespace.python(self.flare.folder, __name__, *args)


def _kill_children(program, with_jobs):
    if program.poll() is None:
        for process in psutil.Process(program.pid).children(recursive=with_jobs):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def deployment(folder):
    return trial.Deployment(folder, folder / "logs")


if __name__ == "__main__":
    if sys.argv[1] == "provision":
        deployment(Path.cwd()).provision(sys.argv[2:])
    else:
        with deployment(Path.cwd()).start(sys.argv[2]) as process:
            sys.exit(process.wait())
