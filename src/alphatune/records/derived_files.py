"""Checking the files that are drawn from a ledger, and naming every file that nothing checked."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal, InvalidOperation
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from alphatune.errors import VerificationError
from alphatune.records import files, flags, ledger
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary
from alphatune.schema import Schema
from alphatune.terms.difference import differences

Drafts = Mapping[str, Callable[[], bytes | str]]
"""How to draw each file, by its path within the run directory."""

_SOURCES = (files.AUDIT, files.LEDGER, files.OPENINGS, files.PINNED, files.SENT)


def check_result(content: bytes, due: Summary) -> None:
    """Only a file that is not the very one due is parsed, to pass over its layout and any sealed scores."""
    if content == (stored := due.stored().encode()):
        return
    with ledger.reading(files.RESULT):
        Summary.model_validate_json(content)
    stated: dict[str, Any] = json.loads(content)
    sealed = set(due.members) - due.scores.keys()
    for table in ("scores", "score_errors"):
        stated[table] = {name: scores for name, scores in stated[table].items() if name not in sealed}
    stated["flags"] = [
        flag
        for flag in stated["flags"]
        if flag["member"] not in sealed or flag["kind"] not in flags.SCORE_FLAGS
    ]
    for key, said, right in differences(stated, json.loads(stored)):
        raise VerificationError(f"{files.RESULT}: {key} is {said}, but the ledger gives {right}")


def check_lines(name: str, content: bytes, due: bytes) -> None:
    if content == due:
        return
    for number, (said, right) in enumerate(zip_longest(_lines(content), _lines(due), fillvalue=""), start=1):
        if said != right:
            raise VerificationError(f"{name}: line {number} is {said!r}, but the ledger gives {right!r}")


def check_schema(content: bytes, due: Schema) -> None:
    try:
        same = Schema.model_validate_json(content) == due
    except ValidationError:
        same = False
    if not same:
        raise VerificationError(f"{files.SCHEMA} is not the schema that the ledger records")


def compare_pages(folder: Path, drafts: Drafts) -> dict[str, bool]:
    """For each page that is here, whether it is the very page that this release draws."""
    present = {name: draft for name, draft in drafts.items() if (folder / name).is_file()}
    return {name: _lines((folder / name).read_bytes()) == _lines(draft()) for name, draft in present.items()}


def compare_bids(folder: Path, state: LedgerState, owner: str | None) -> dict[str, bool]:
    """For each file in which a member keeps its bid, whether it states the amount that the ledger does."""
    return {
        path.relative_to(folder).as_posix(): _amount_in(path) == Decimal(bid)
        for name, bid in state.written_bids.items()
        for path in sorted((folder if name == owner else files.home_of(folder, name)).glob("bid*.json"))
    }


def other_files(folder: Path, known: Collection[str]) -> Iterator[str]:
    """What else is here and might state an amount. Hidden files and tensors do not.

    Another run's directory, such as a member's copy, is named whole.
    """
    pending = sorted(folder.iterdir(), reverse=True)
    while pending:
        name = (path := pending.pop()).relative_to(folder).as_posix()
        if name in known or name in _SOURCES or path.name.startswith(".") or path.suffix == ".safetensors":
            continue
        is_whole = path.name == files.PRIVACY or (path / files.LEDGER).is_file()
        if path.is_dir() and not path.is_symlink() and not is_whole:
            pending += sorted(path.iterdir(), reverse=True)
        else:
            yield name


def _lines(content: bytes | str) -> list[str]:
    return (content if isinstance(content, str) else content.decode("utf-8-sig", "replace")).splitlines()


def _amount_in(path: Path) -> Decimal | None:
    try:
        return Decimal(json.loads(path.read_bytes())["amount"])
    except (ValueError, LookupError, TypeError, InvalidOperation):
        return None
