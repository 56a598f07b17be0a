"""Parties' directories in the shapes that 0.1.0 (format 1) and 0.2.0 (format 2) gave them.

Kits hold private keys, so none is stored. FLARE makes the certificates here, and every name and every file of
alphatune's own is spelt out, so that a change to today's enrolment cannot change these shapes.
"""

import argparse
import hashlib
import json
import os
import shutil
import zipfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nvflare.tool.cert.cert_cli import def_cert_cli_parser, handle_cert_cmd
from nvflare.tool.package.package_cli import def_package_cli_parser, handle_package_cmd

from tests.deployed.props import quick_keys, run

SERVER = {"host": "localhost", "fed_learn_port": 8002, "admin_port": 8002}
HOOK = {"id": "alphatune", "path": "alphatune.engines.flare.transport.Hook", "args": {}}
"""Format 1 names a class in its settings that no longer exists."""


def provision(*words):
    """Run `nvflare cert` or `nvflare package` in this process, which saves seconds on each."""
    commands = (parser := argparse.ArgumentParser()).add_subparsers()
    def_cert_cli_parser(commands)
    def_package_cli_parser(commands)
    handle = handle_cert_cmd if words[0] == "cert" else handle_package_cmd
    assert not handle(parser.parse_args(list(map(str, words))))


def site(name):
    return f"member-{name}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def write(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def request(folder, participant):
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    definition = folder / "participant.yml"
    write(definition, {"name": "alphatune", "participants": [participant | {"org": "alphatune"}]})
    provision("cert", "request", "-p", definition, "--out", folder / "request")
    definition.unlink()
    return folder / "request" / f"{participant['name']}.request.zip"


def approve_and_package(consortium, folder, asked, side):
    """Give a party its kit, and return its approval."""
    (scratch := folder / "scratch").mkdir()
    signed, authority = scratch / "approval.signed.zip", ("--profile", consortium / "profile.yml")
    provision("cert", "approve", asked, "-c", consortium / "ca", *authority, "--out", signed)
    provision("package", signed, "--request-dir", folder / "request", "-w", scratch)
    (startup,) = scratch.glob("*/prod_*/*/startup")
    (kept := folder / "kit/startup").mkdir(parents=True)
    for name in ("rootCA.pem", f"{side}.crt", f"{side}.key", f"fed_{side}.json"):
        shutil.copy(startup / name, kept)
    (kept / f"{side}.key").chmod(0o600)
    write(folder / "kit/local/resources.json", {"format_version": 2, "components": [HOOK]})
    write(folder / "kit/local/authorization.json", {"format_version": "1.0", "permissions": {}})
    write(folder / "kit/local/log_config.json", {"version": 1, "disable_existing_loggers": False})
    approval = signed.read_bytes()
    shutil.rmtree(scratch)
    return approval


def format_1(folder, *names):
    """Make `consortium`, and a directory for each name. The last has made its request, and no more."""
    (consortium := Path(folder) / "consortium").mkdir(mode=0o700, parents=True)
    profile = {"name": "alphatune", "scheme": "http", "connection_security": "mtls", "server": SERVER}
    write(consortium / "profile.yml", profile)
    provision("cert", "init", "--profile", consortium / "profile.yml", "-o", consortium / "ca")
    certificate = x509.load_pem_x509_certificate((consortium / "ca/rootCA.pem").read_bytes())
    root = certificate.fingerprint(hashes.SHA256()).hex()
    asked = request(consortium, {"name": "localhost", "type": "server", "fed_learn_port": 8002})
    approve_and_package(consortium, consortium, asked, "server")
    write(consortium / "party.json", {"format": 1, "member": None, "root": root})
    (consortium / "approved").mkdir()
    for name in names:
        node, has_joined = Path(folder) / name, name != names[-1]
        shutil.copy(asked := request(node, {"name": site(name), "type": "client"}), node / "request.zip")
        pem = Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        with os.fdopen(os.open(node / "signing.key", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(pem)
        if has_joined:
            approval = approve_and_package(consortium, node, asked, "client")
            (consortium / f"approved/{site(name)}.zip").write_bytes(approval)
        write(node / "party.json", {"format": 1, "member": name, "root": root if has_joined else None})


def format_2(original, folder, *names):
    """Copy directories of format 1 without FLARE's settings, and add the claims of keys and the roster."""
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("local"))
    consortium, keys = folder / "consortium", {}
    for name in names:
        signer = serialization.load_pem_private_key((folder / name / "signing.key").read_bytes(), None)
        keys[name] = signer.public_key().public_bytes_raw().hex()
        with zipfile.ZipFile(folder / name / "request.zip", "a") as archive:
            csr = hashlib.sha256(archive.read(f"{site(name)}.csr")).hexdigest()
            signature = signer.sign(json.dumps(["alphatune-request-1", name, csr, keys[name]]).encode())
            claim = {"format": 1, "key": keys[name], "signatures": [signature.hex()]}
            archive.writestr("alphatune.json", json.dumps(claim))
    root = json.loads((consortium / "party.json").read_text())["root"]
    roster = {"format": 1, "root": root, "keys": {name: keys[name] for name in names[:-1]}}
    for party in ("consortium", *names[:-1]):
        write(folder / party / "roster.json", roster)
    with zipfile.ZipFile(consortium / "roster.zip", "w") as archive:
        for path in (consortium / "roster.json", *sorted(consortium.glob("approved/*.zip"))):
            archive.write(path, path.name)


def both(folder, *names):
    with quick_keys():
        format_1(Path(folder) / "1", *names)
    format_2(Path(folder) / "1", Path(folder) / "2", *names)


if __name__ == "__main__":
    run(globals())
