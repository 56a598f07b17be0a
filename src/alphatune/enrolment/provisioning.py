"""The steps of FLARE's distributed provisioning, in which each party makes its own key.

FLARE reads and writes only keys that have no passphrase. So each step works on copies in a scratch folder,
which is in memory when the keys have one.
"""

import argparse
import io
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from alphatune import interrupts
from alphatune.enrolment import documents, keys, kits
from alphatune.enrolment.kits import Side
from alphatune.errors import InputError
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
        provision(folder, "cert", "init", "--profile", folder / _PROFILE, "-o", scratch / "ca")
        _copy(scratch / "ca", folder / "ca", passphrase)


def make_request(folder: Path, participant: Mapping[str, object], passphrase: str | None) -> None:
    """Make a key and the request for its certificate, in the folder's `request`."""
    with _scratch(folder, passphrase) as scratch:
        definition = {"name": _PROJECT, "participants": [{**participant, "org": _PROJECT}]}
        (file := scratch / "participant.yml").write_text(json.dumps(definition))
        provision(folder, "cert", "request", "-p", file, "--out", scratch / REQUEST_FOLDER)
        _copy(scratch / REQUEST_FOLDER, folder / REQUEST_FOLDER, passphrase)


def read_request(folder: Path) -> dict[str, bytes]:
    (archive,) = (folder / REQUEST_FOLDER).glob("*.request.zip")
    return documents.read_archive(archive, "a request")


def server_of(consortium: Path) -> dict[str, object]:
    """The participant for which the operator requests its own certificate."""
    server = json.loads((consortium / _PROFILE).read_bytes())["server"]
    return {"name": server["host"], "type": "server", "fed_learn_port": server["fed_learn_port"]}


def sign(consortium: Path, request: Mapping[str, bytes]) -> bytes:
    """Return the approval of a request."""
    with _scratch(consortium, keys.passphrase_of(consortium / AUTHORITY_KEY)) as scratch:
        _copy(consortium / "ca", scratch / "ca", None)
        documents.write_archive(asked := scratch / "member.request.zip", request)
        authority = ("-c", scratch / "ca", "--profile", consortium / _PROFILE)
        provision(consortium, "cert", "approve", asked, *authority, "--out", scratch / "signed.zip")
        return (scratch / "signed.zip").read_bytes()


def package(folder: Path, request: Path, approval: bytes, side: Side, root: str) -> None:
    """Build the folder's kit from a request and its approval, which must be under `root`."""
    passphrase = keys.passphrase_of(next(request.glob("*.key"), request / "a key"))
    with _scratch(folder, passphrase) as scratch:
        _copy(request, scratch / REQUEST_FOLDER, None)
        (signed := scratch / "approval.signed.zip").write_bytes(approval)
        places = ("--request-dir", scratch / REQUEST_FOLDER, "-w", scratch)
        provision(folder, "package", signed, *places, "--fingerprint", root)
        (startup,) = scratch.glob("*/prod_*/*/startup")
        for path in startup.iterdir():
            if path.name not in kits.startup_files(side):
                path.unlink()
        _copy(startup, folder / kits.KIT / "startup", passphrase)


def _scratch(folder: Path, passphrase: str | None) -> AbstractContextManager[Path]:
    return interrupts.temporary_folder(parent=_MEMORY if passphrase else folder)


def _copy(source: Path, target: Path, passphrase: str | None) -> None:
    """Copy a folder's files, and write the keys among them with this passphrase or none."""
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.suffix == ".key":
            keys.write(target / path.name, keys.read(path), passphrase)
        else:
            shutil.copyfile(path, target / path.name)


def provision(home: Path, *words: str | Path) -> None:
    """Run `nvflare cert` or `nvflare package` in this process, which saves seconds on each."""
    from nvflare.tool.cert.cert_cli import def_cert_cli_parser, handle_cert_cmd
    from nvflare.tool.package.package_cli import def_package_cli_parser, handle_package_cmd

    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers()
    def_cert_cli_parser(commands)
    def_package_cli_parser(commands)
    handle = handle_cert_cmd if words[0] == "cert" else handle_package_cmd
    arguments, said = [str(w.absolute()) if isinstance(w, Path) else w for w in words], io.StringIO()
    with _home(home), redirect_stdout(said), redirect_stderr(said):
        try:
            status = handle(parser.parse_args(arguments))
        except SystemExit as stop:
            status = stop.code
    if status:
        lines = [line for line in said.getvalue().splitlines() if not line.startswith(("Hint:", "Code:"))]
        raise InputError(f"NVIDIA FLARE refused that: {' '.join(lines)}")


@contextmanager
def _home(folder: Path) -> Iterator[None]:
    """FLARE keeps its audit trail under the home directory. This keeps it with the party's other files."""
    before = os.environ.get("HOME")
    os.environ["HOME"] = str(folder.absolute())
    try:
        yield
    finally:
        del os.environ["HOME"]
        os.environ.update({} if before is None else {"HOME": before})
