"""A consortium's roster: its root and each member's public key, and the fingerprint that members compare."""

import base64
import hashlib
import json
import re
import textwrap
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.protocol.messages import Digest
from alphatune.records.files import write_atomically

ROSTER = "roster.json"

_LETTERS = 20


class Roster(Frozen):
    format: Literal[1] = 1
    root: Digest
    keys: dict[str, Digest]

    @property
    def fingerprint(self) -> str:
        """100 bits of a slow hash, so that an operator cannot find two rosters with one fingerprint."""
        text = json.dumps([self.root, sorted(self.keys.items())])
        digest = hashlib.scrypt(text.encode(), salt=b"alphatune-roster-1", n=2**14, r=8, p=1)
        return "-".join(textwrap.wrap(base64.b32encode(digest).decode().lower()[:_LETTERS], 4))

    def has_fingerprint(self, written: str) -> bool:
        """Whether that is the fingerprint, in any case and spacing."""
        return _letters(written) == _letters(self.fingerprint)


def parse(content: bytes, source: Path) -> Roster:
    try:
        return Roster.model_validate_json(content)
    except ValidationError as error:
        raise InputError(f"{source} is damaged, or is a roster of a later release") from error


def keys_in(folder: Path) -> dict[str, str]:
    """The keys on the roster in a party's directory. There are none until it has a roster."""
    path = folder / ROSTER
    return parse(path.read_bytes(), path).keys if path.exists() else {}


def write(folder: Path, roster: Roster) -> None:
    write_atomically(folder / ROSTER, roster.model_dump_json(indent=2))


def _letters(written: str) -> str:
    return re.sub(r"[\W_]", "", written).lower()
