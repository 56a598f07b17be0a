"""Finding what a ledger says of one model without reading the rest, which grows with the members squared.

Nothing here is checked against the chain, so a search may only confirm. Whoever gets no answer, or an
unwelcome one, reads the whole ledger, which names the cause.
"""

import json
import mmap
from pathlib import Path
from typing import TypeVar

from alphatune.frozen import Frozen
from alphatune.protocol.messages import Assessment
from alphatune.records import files, own_scores
from alphatune.records.entries import Appraised, Settled
from alphatune.records.ledger import Line, Opening

Body = TypeVar("Body", bound=Frozen)
_ASSESSMENTS = {"assessment": "test", "preview": "validation"}
"""The kinds of entry that record a personal model, the latest first, with the rows that each scores."""


def shared_hash(folder: Path, name: str) -> str | None:
    """The recorded SHA-256 of the shared model in the file of this name."""
    if name == files.MODEL:
        return settled.model if (settled := _body(folder, Settled.kind, Settled)) else None
    return appraised.fedavg if (appraised := _body(folder, Appraised.kind, Appraised)) else None


def personal_hash(folder: Path, home: Path, member: str) -> str | None:
    """The recorded SHA-256 of a member's latest personal model."""
    for kind, split in _ASSESSMENTS.items():
        if line := _last_entry(folder, kind, member):
            assessment = own_scores.read(home, split) or _opened(folder, line)
            return assessment.personal.file if assessment and assessment.personal else None
    return None


def is_appraised(folder: Path, member: str) -> bool:
    """Whether the member's preview is recorded, and with it the models that it made before the bids."""
    return _last_entry(folder, "preview", member) is not None


def took_part(folder: Path, member: str) -> bool:
    """Whether the member steered the delivered model. Only those who did have their scores recorded.

    Sellers score in place of absent buyers, so a ledger with an absence confirms nothing.
    """
    return not _last_entry(folder, "absent", None) and bool(_last_entry(folder, "score", member, after="bid"))


def _body(folder: Path, kind: str, shape: type[Body]) -> Body | None:
    line = _last_entry(folder, kind, None)
    return _parsed(shape, line.body) if line else None


def _opened(folder: Path, line: Line) -> Assessment | None:
    _, raw = _last_line(folder / files.OPENINGS, f'{{"version":{line.version},"number":{line.number},')
    opening = _parsed(Opening, raw)
    return _parsed(Assessment, opening.body) if opening and opening.seal == line.body else None


def _last_entry(folder: Path, kind: str, author: str | None, after: str | None = None) -> Line | None:
    """The author's last entry of a kind, provided that it follows every entry of the kind `after`."""
    path = folder / files.LEDGER
    offset, raw = _last_line(path, f'{{"kind":"{kind}","author":{json.dumps(author, ensure_ascii=False)},')
    if after and offset < _last_line(path, f'{{"kind":"{after}",')[0]:
        return None
    return _parsed(Line, raw)


def _last_line(path: Path, start: str) -> tuple[int, bytes]:
    """The offset and content of the last whole line that starts so. Users' text cannot hold a line break."""
    if not (path.is_file() and path.stat().st_size):
        return -1, b""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        wanted = start.encode(errors="replace")
        offset = content.rfind(b"\n" + wanted) + 1
        if content[offset : offset + len(wanted)] != wanted:
            return -1, b""
        return offset, content[offset : content.find(b"\n", offset) + 1]


def _parsed(shape: type[Body], text: str | bytes) -> Body | None:
    try:
        return shape.model_validate_json(text)
    except ValueError:
        return None
