"""FLARE's distributed provisioning, in which each party makes its own key and only requests travel."""

import argparse
import io
import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from nvflare.tool.cert.cert_cli import def_cert_cli_parser, handle_cert_cmd
from nvflare.tool.package.package_cli import def_package_cli_parser, handle_package_cmd

from alphatune.engines.flare import kits
from alphatune.engines.flare.kits import Party, Side
from alphatune.errors import InputError
from alphatune.member import signing
from alphatune.records.files import write_atomically

REQUEST = "request.zip"

_PROJECT = "alphatune"
_PROFILE = "profile.yml"
_MAX_BYTES = 2**20


def create(folder: Path, host: str, port: int) -> str:
    """Make the certificate authority and the server's kit, and return the root's fingerprint."""
    with _new_directory(folder):
        server = {"host": host, "fed_learn_port": port, "admin_port": port}
        profile = {"name": _PROJECT, "scheme": "http", "connection_security": "mtls", "server": server}
        (folder / _PROFILE).write_text(json.dumps(profile))
        _flare(folder, "cert", "init", "--profile", folder / _PROFILE, "-o", folder / "ca")
        request = _request(folder, {"name": host, "type": "server", "fed_learn_port": port})
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _sign(folder, request, approval := Path(scratch) / "server.zip")
            root = _package(folder, approval, "server")
        kits.write_party(folder, Party(member=None, root=root))
    return root


def request(folder: Path, member: str) -> None:
    """Make a member's two keys, and the request for a certificate."""
    with _new_directory(folder):
        shutil.copyfile(_request(folder, {"name": kits.site(member), "type": "client"}), folder / REQUEST)
        signing.create_key(folder / kits.SIGNING_KEY)
        kits.write_party(folder, Party(member=member))


def approve(folder: Path, request: Path, member: str) -> Path:
    """A request names its own type and role, so only this member's request for a client's is signed."""
    kits.read_party(folder, "server")
    asked = _metadata(request, "request.json", "a member's request")
    if (asked.get("name"), asked.get("cert_type"), asked.get("kind")) != (
        kits.site(member),
        "client",
        "site",
    ):
        raise InputError(f'{request} is not a request to enrol as the member "{member}"; check the spelling')
    approval = folder / "approved" / f"{kits.site(member)}.zip"
    if not approval.exists():
        approval.parent.mkdir(exist_ok=True)
        _sign(folder, request, approval)
    elif _metadata(approval, "signed.json", "an approval").get("request_id") != asked.get("request_id"):
        raise InputError(
            f'"{member}" is already enrolled with another key. If that key is lost, remove {approval} first'
        )
    return approval


def join(folder: Path, approval: Path, root: str) -> None:
    """Build a member's kit, if the approval is under the root that the member was told to expect."""
    party = kits.read_party(folder, "client")
    if not re.fullmatch(r"[0-9a-f]{64}", root := root.strip().lower()):
        raise InputError("--root: give the 64 characters that `alphatune consortium create` printed")
    if party.root not in (None, root):
        raise InputError(f"{folder} has joined another consortium; make a new request in a new directory")
    if _metadata(approval, "signed.json", "an approval").get("name") != kits.site(str(party.member)):
        raise InputError(f'{approval} is not an approval of "{party.member}"')
    _package(folder, approval, "client", "--fingerprint", root)
    kits.write_party(folder, Party(member=party.member, root=root))
    kits.inspect(folder, "client")


@contextmanager
def _new_directory(folder: Path) -> Iterator[None]:
    if folder.exists():
        raise InputError(f"{folder} exists, and keys are never overwritten; choose a new directory")
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder)
        raise


def _request(folder: Path, participant: dict[str, object]) -> Path:
    definition = folder / "participant.yml"
    write_atomically(
        definition, json.dumps({"name": _PROJECT, "participants": [participant | {"org": _PROJECT}]})
    )
    _flare(folder, "cert", "request", "-p", definition, "--out", folder / "request")
    definition.unlink()
    return folder / "request" / f"{participant['name']}.request.zip"


def _sign(folder: Path, request: Path, approval: Path) -> None:
    authority = ("-c", folder / "ca", "--profile", folder / _PROFILE)
    _flare(folder, "cert", "approve", request, *authority, "--out", approval)


def _package(folder: Path, approval: Path, side: Side, *options: str) -> str:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        # FLARE goes by the file's name, which the post may have changed.
        approval = Path(shutil.copyfile(approval, Path(scratch) / "approval.signed.zip"))
        _flare(
            folder, "package", approval, "--request-dir", folder / "request", "-w", Path(scratch), *options
        )
        (kit,) = (startup.parent for startup in Path(scratch).glob("*/prod_*/*/startup"))
        kits.lock_down(kit, side)
        shutil.rmtree(folder / kits.KIT, ignore_errors=True)
        kit.rename(folder / kits.KIT)
    return kits.root_of(folder / kits.KIT)


def _metadata(archive: Path, name: str, what: str) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(archive) as zipped, zipped.open(name) as file:
            return dict(json.loads(file.read(_MAX_BYTES)))
    except OSError as error:
        raise InputError(f"cannot read {archive}: {error.strerror}") from error
    except Exception as error:  # zipfile fails in many ways, which all mean the same here
        raise InputError(f"{archive} is not {what}") from error


def _flare(folder: Path, *words: str | Path) -> None:
    """Run an `nvflare` command in this process, which saves seconds on each."""
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers()
    def_cert_cli_parser(commands)
    def_package_cli_parser(commands)
    handle = handle_cert_cmd if words[0] == "cert" else handle_package_cmd
    arguments, said = [str(w.absolute()) if isinstance(w, Path) else w for w in words], io.StringIO()
    with _home(folder), redirect_stdout(said), redirect_stderr(said):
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
