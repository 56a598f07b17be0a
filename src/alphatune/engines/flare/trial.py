"""A whole FLARE deployment on this machine, for a rehearsal.

FLARE's own tool provisions it and its own scripts start it. Each kit gets the settings that docs/flare.md
asks an admin to approve.
"""

import importlib.metadata
import json
import os
import site
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alphatune.engines.child_process import child_process, free_port, last_line
from alphatune.engines.flare import job, sockets
from alphatune.errors import InputError, RunError
from alphatune.extras import require_extra

SERVER, ADMIN = "localhost", "operator@example.org"
"""FLARE's server listens on loopback alone when that is its name."""

SERVER_RESOURCES = {"class_allow_list": [job.SERVER_RELAY]}
SITE_RESOURCES = {"class_allow_list": [job.SITE_RELAY], "allow_log_streaming": False}
LEAD_RIGHTS = {"byoc": "none", "shell_commands": "none", "operate": "none"}

_PROJECT = "rehearsal"
_BUILDERS = (
    "workspace.WorkspaceBuilder",
    "static_file.StaticFileBuilder",
    "cert.CertBuilder",
    "signature.SignatureBuilder",
)


def require_flare() -> None:
    require_extra("nvflare", "flare", "--engine flare")
    version = importlib.metadata.version("nvflare")
    if tuple(map(int, version.split(".")[:2])) < (2, 9):
        raise InputError(
            f"a rehearsal needs NVIDIA FLARE 2.9 or later, since {version} would open an unencrypted port "
            "on every interface of this machine; pip install 'nvflare>=2.9,<3'"
        )


@dataclass(frozen=True)
class Deployment:
    folder: Path
    logs: Path

    def kit(self, party: str) -> Path:
        return self.folder / _PROJECT / "prod_00" / party

    def sockets(self, party: str) -> Path:
        return self.folder / "sockets" / party

    def log(self, party: str) -> Path:
        return self.logs / f"{party}.log"

    def provision(self, sites: Sequence[str]) -> None:
        for folder in (self.folder, self.logs):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "project.yml").write_text(json.dumps(_project(sites)))
        command = [sys.executable, "-m", "nvflare.cli", "provision", "-p", "project.yml", "-w", "."]
        with self._process(command, "provision") as provisioning:
            if provisioning.wait() or not self.kit(SERVER).is_dir():
                raise RunError(
                    f"NVIDIA FLARE could not provision its kits: {last_line(self.log('provision'))}"
                )
        self._approve(SERVER, SERVER_RESOURCES)
        for name in sites:
            self._approve(name, SITE_RESOURCES)

    def start(self, party: str) -> AbstractContextManager["subprocess.Popen[bytes]"]:
        """Run the server or a client until the block ends."""
        return self._process(["bash", str(self.kit(party) / "startup/sub_start.sh"), "--once"], party)

    def _approve(self, party: str, resources: dict[str, Any]) -> None:
        local = self.kit(party) / "local"
        # The server's stores would otherwise be shared with every other deployment on this machine.
        defaults = (local / "resources.json.default").read_text()
        defaults = defaults.replace("/tmp/nvflare", json.dumps(str(self.folder / "stores"))[1:-1])
        (local / "resources.json").write_text(json.dumps(json.loads(defaults) | resources))
        authorization = json.loads((local / "authorization.json.default").read_bytes())
        authorization["permissions"]["lead"] |= LEAD_RIGHTS
        (local / "authorization.json").write_text(json.dumps(authorization))
        self.sockets(party).mkdir(parents=True)
        (local / sockets.SETTINGS).write_text(json.dumps({"sockets": str(self.sockets(party))}))

    def _process(
        self, command: Sequence[str], name: str
    ) -> AbstractContextManager["subprocess.Popen[bytes]"]:
        """FLARE's scripts run the first python3 on the path, and its tools write to the home directory."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("NVFL_")}
        variables = inherited | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "PYTHONUSERBASE": site.getuserbase(),
            "no_proxy": SERVER,
        }
        return child_process(command, self.log(name), variables, self.folder)


def _project(sites: Sequence[str]) -> dict[str, Any]:
    port = free_port()
    participants: list[dict[str, Any]] = [
        {"name": SERVER, "type": "server", "fed_learn_port": port, "admin_port": port},
        {"name": ADMIN, "type": "admin", "role": "lead"},
        *({"name": name, "type": "client"} for name in sites),
    ]
    return {
        "api_version": 3,
        "name": _PROJECT,
        "description": "A rehearsal of an alphatune market",
        "participants": [participant | {"org": _PROJECT} for participant in participants],
        "builders": [{"path": f"nvflare.lighter.impl.{builder}"} for builder in _BUILDERS],
    }
