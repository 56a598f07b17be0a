"""A party's directory, and the FLARE kit in it, locked down.

FLARE's defaults let an operator run shell commands and code at a member, and stream the member's log away.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from pydantic import ValidationError

from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.records.files import write_atomically
from alphatune.terms.keys import MAX_MEMBERS

Side = Literal["server", "client"]

KIT = "kit"
SIGNING_KEY = "signing.key"
_PARTY = "party.json"

_RIGHTS = (
    "submit_job",
    "clone_job",
    "manage_job",
    "download_job",
    "view",
    "operate",
    "shell_commands",
    "byoc",
)
_ROLES = ("project_admin", "org_admin", "lead", "member")
_HOOK = {"id": "alphatune", "path": "alphatune.engines.flare.transport.Hook", "args": {}}
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {
        "file": {
            "class": "logging.handlers.RotatingFileHandler",
            "formatter": "plain",
            "filename": "log.txt",
            "maxBytes": 2**22,
            "backupCount": 1,
        }
    },
    "loggers": {"root": {"level": "INFO", "handlers": ["file"]}},
}


class Party(Frozen):
    format: Literal[1] = 1
    member: str | None
    """None for the operator."""
    root: str | None = None
    """The SHA-256 of the root certificate, once the party has accepted one."""

    @property
    def side(self) -> Side:
        return "server" if self.member is None else "client"


@dataclass(frozen=True)
class Kit:
    """One that has passed inspection."""

    folder: Path
    party: Party
    address: str


def site(member: str) -> str:
    """A member's name in its certificate, which allows few characters and reserves some names."""
    plain = re.sub(r"[^A-Za-z0-9]+", "-", member).strip("-")[:24]
    return "-".join(filter(None, ["member", plain, hashlib.sha256(member.encode()).hexdigest()[:16]]))


def read_party(folder: Path, side: Side) -> Party:
    command = "consortium create" if side == "server" else "member request"
    try:
        party = Party.model_validate_json((folder / _PARTY).read_bytes())
    except (OSError, ValidationError):
        party = None
    if party is None or party.side != side:
        raise InputError(f"{folder} is not a directory that `alphatune {command}` made")
    return party


def write_party(folder: Path, party: Party) -> None:
    write_atomically(folder / _PARTY, party.model_dump_json())


def root_of(kit: Path) -> str:
    return _certificate(kit, "rootCA.pem").fingerprint(hashes.SHA256()).hex()


def lock_down(kit: Path, side: Side) -> None:
    """Replace FLARE's site settings with ours, and remove the scripts that would start it without us."""
    for path in [*(kit / "local").iterdir(), *(kit / "startup").iterdir()]:
        if path.parent.name == "local" or path.name not in _startup_files(side):
            path.unlink()
    (kit / "readme.txt").unlink(missing_ok=True)
    for name, settings in _settings(side).items():
        write_atomically(kit / "local" / name, json.dumps(settings, indent=2))
    (kit / "startup" / f"{side}.key").chmod(0o600)


def inspect(folder: Path, side: Side) -> Kit:
    """The kit in a party's directory, or `InputError` with every way in which it is not as it was made."""
    party, kit = read_party(folder, side), folder.absolute() / KIT
    if party.root is None:
        raise InputError(f"{folder} has no kit yet; run `alphatune member join` with the operator's approval")
    startup = _read(kit / "startup" / f"fed_{side}.json")
    try:
        problems = _faults(kit, party, startup)
        address = str(startup["servers"][0]["service"]["target"])
    except (OSError, ValueError, LookupError, TypeError):
        problems, address = ["files are missing or damaged"], ""
    if problems:
        raise InputError(*(f"the kit in {folder} is not locked down: {problem}" for problem in problems))
    _require_valid_certificate(kit, side)
    return Kit(kit, party, address)


def _require_valid_certificate(kit: Path, side: Side) -> None:
    """With any other, FLARE would wait for ever and say nothing."""
    try:
        own = _certificate(kit, f"{side}.crt")
        own.verify_directly_issued_by(_certificate(kit, "rootCA.pem"))
    except (OSError, ValueError, TypeError, InvalidSignature) as error:
        raise InputError(f"the certificate in {kit} is damaged or is not from this consortium") from error
    if not own.not_valid_before_utc <= datetime.now(UTC) <= own.not_valid_after_utc:
        raise InputError(
            f"the certificate in {kit} holds from {own.not_valid_before_utc} to {own.not_valid_after_utc}; "
            "set this machine's clock, or enrol again"
        )


def _certificate(kit: Path, name: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate((kit / "startup" / name).read_bytes())


def _faults(kit: Path, party: Party, startup: Any) -> list[str]:
    side, settings = party.side, _settings(party.side)
    faults = [
        f"local/{name} was changed" for name in settings if _read(kit / "local" / name) != settings[name]
    ]
    # FLARE loads further settings, and code, from whatever it finds in these two.
    for part, known in (("local", settings.keys()), ("startup", _startup_files(side))):
        faults += [
            f"{part}/{p.name} was added" for p in sorted((kit / part).iterdir()) if p.name not in known
        ]
    connection = startup["servers"][0] if side == "server" else startup["client"]
    if connection["connection_security"] != "mtls":
        faults.append("the connection is not mutual TLS")
    if startup.keys() - {"format_version", "require_signed_jobs", "servers", "client"}:
        faults.append(f"startup/fed_{side}.json was changed")
    if root_of(kit) != party.root:
        faults.append("its root certificate is not the one that was accepted")
    secret = [kit / "startup" / f"{side}.key", *([kit.parent / SIGNING_KEY] if party.member else [])]
    return faults + [
        f"others can read {key.name}; chmod it to 600" for key in secret if key.stat().st_mode & 0o77
    ]


def _startup_files(side: Side) -> set[str]:
    return {"rootCA.pem", f"{side}.crt", f"{side}.key", f"fed_{side}.json"}


def _settings(side: Side) -> dict[str, object]:
    """With no job store, scheduler or launcher among the components, neither side can run a job."""
    resources: dict[str, object] = {
        "format_version": 2,
        "class_list_enforcement_mode": "enforce",
        "class_allow_list": [],
        "allow_log_streaming": False,
        "components": [_HOOK],
    }
    if side == "server":
        resources["servers"] = [
            {"admin_storage": "transfer", "max_num_clients": MAX_MEMBERS, "heart_beat_timeout": 600}
        ]
    else:
        resources["client"] = {"retry_timeout": 30, "engine_create_timeout": 600}
    permissions = {role: dict.fromkeys(_RIGHTS, "none") for role in _ROLES}
    return {
        "resources.json": resources,
        "authorization.json": {"format_version": "1.0", "permissions": permissions},
        "log_config.json": _LOGGING,
    }


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
