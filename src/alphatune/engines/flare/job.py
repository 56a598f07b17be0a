"""The job's folder. It is three small JSON files, with no code, no argument and nothing of the market."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from alphatune.errors import InputError
from alphatune.records.files import write_atomically

NAME = "alphatune-relay"
"""The name of the job, and of its folder in the operator's directory."""

SERVER_RELAY = "alphatune.engines.flare.relay.ServerRelay"
SITE_RELAY = "alphatune.engines.flare.relay.SiteRelay"

_SERVER = "server"


def write(consortium: Path, sites: Sequence[str]) -> Path:
    """Write the job for the FLARE clients of these names, and return its folder."""
    if wrong := [site for site in sites if site == _SERVER or not re.fullmatch(r"\w[\w.-]*", site, re.ASCII)]:
        raise InputError(
            *(f'--site "{site}": give the name of a FLARE client, as its kit has it' for site in wrong)
        )
    # One client is enough to start, so that a site that is down does not keep the others out.
    meta = {"name": NAME, "min_clients": 1, "deploy_map": {"app": [_SERVER, *dict.fromkeys(sites)]}}
    workflow = {"id": "relay", "path": SERVER_RELAY}
    executor = {"tasks": ["unused"], "executor": {"path": SITE_RELAY}}
    contents = {
        "meta.json": meta,
        "app/config/config_fed_server.json": {"format_version": 2, "workflows": [workflow]},
        "app/config/config_fed_client.json": {"format_version": 2, "executors": [executor]},
    }
    for name, content in contents.items():
        write_atomically(consortium / NAME / name, json.dumps(content, indent=2) + "\n")
    return consortium / NAME


def sites_of(folder: Path) -> frozenset[str]:
    try:
        return frozenset(json.loads((folder / "meta.json").read_bytes())["deploy_map"]["app"]) - {_SERVER}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"--engine flare needs the job in {folder}; write it with `alphatune consortium job`"
        ) from error
