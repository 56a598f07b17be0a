"""The steps of FLARE's distributed provisioning, in which each party makes its own key.

FLARE reads and writes only keys that have no passphrase. So each step works on copies in a scratch folder,
which is in memory when the keys have one.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from alphatune.engines.flare import archives, internals, kits
from alphatune.engines.flare.kits import Side
from alphatune.member import private_keys
from alphatune.records.files import write_atomically

REQUEST_FOLDER = "request"
AUTHORITY_KEY = Path("ca", "rootCA.key")

_PROJECT = "alphatune"
_PROFILE = "profile.yml"
_MEMORY = Path("/dev/shm")


def make_authority(folder: Path, host: str, port: int, passphrase: str | None) -> None:
    server = {"host": host, "fed_learn_port": port, "admin_port": port}
    profile = {"name": _PROJECT, "scheme": "http", "connection_security": "mtls", "server": server}
    write_atomically(folder / _PROFILE, json.dumps(profile))
    with _scratch(folder, passphrase) as scratch:
        internals.provision(folder, "cert", "init", "--profile", folder / _PROFILE, "-o", scratch / "ca")
        _copy(scratch / "ca", folder / "ca", passphrase)


def make_request(folder: Path, participant: Mapping[str, object], passphrase: str | None) -> None:
    """Make a key and the request for its certificate, in the folder's `request`."""
    with _scratch(folder, passphrase) as scratch:
        definition = {"name": _PROJECT, "participants": [{**participant, "org": _PROJECT}]}
        (file := scratch / "participant.yml").write_text(json.dumps(definition))
        internals.provision(folder, "cert", "request", "-p", file, "--out", scratch / REQUEST_FOLDER)
        _copy(scratch / REQUEST_FOLDER, folder / REQUEST_FOLDER, passphrase)


def read_request(folder: Path) -> dict[str, bytes]:
    (archive,) = (folder / REQUEST_FOLDER).glob("*.request.zip")
    return archives.read(archive, "a request")


def server_of(consortium: Path) -> dict[str, object]:
    """The participant for which the operator requests its own certificate."""
    server = json.loads((consortium / _PROFILE).read_bytes())["server"]
    return {"name": server["host"], "type": "server", "fed_learn_port": server["fed_learn_port"]}


def sign(consortium: Path, request: Mapping[str, bytes]) -> bytes:
    """Return the approval of a request."""
    with _scratch(consortium, private_keys.passphrase_of(consortium / AUTHORITY_KEY)) as scratch:
        _copy(consortium / "ca", scratch / "ca", None)
        archives.write(asked := scratch / "member.request.zip", request)
        authority = ("-c", scratch / "ca", "--profile", consortium / _PROFILE)
        internals.provision(consortium, "cert", "approve", asked, *authority, "--out", scratch / "signed.zip")
        return (scratch / "signed.zip").read_bytes()


def package(folder: Path, request: Path, approval: bytes, side: Side, root: str) -> None:
    """Build the folder's kit from a request and its approval, which must be under `root`."""
    passphrase = private_keys.passphrase_of(next(request.glob("*.key"), request / "a key"))
    with _scratch(folder, passphrase) as scratch:
        _copy(request, scratch / REQUEST_FOLDER, None)
        (signed := scratch / "approval.signed.zip").write_bytes(approval)
        places = ("--request-dir", scratch / REQUEST_FOLDER, "-w", scratch)
        internals.provision(folder, "package", signed, *places, "--fingerprint", root)
        (startup,) = scratch.glob("*/prod_*/*/startup")
        for path in startup.iterdir():
            if path.name not in kits.startup_files(side):
                path.unlink()
        _copy(startup, folder / kits.KIT / "startup", passphrase)


@contextmanager
def _scratch(folder: Path, passphrase: str | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=_MEMORY if passphrase else folder) as scratch:
        yield Path(scratch)


def _copy(source: Path, target: Path, passphrase: str | None) -> None:
    """Copy a folder's files, and write the keys among them with this passphrase or none."""
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.suffix == ".key":
            private_keys.write(target / path.name, private_keys.read(path), passphrase)
        else:
            shutil.copyfile(path, target / path.name)
