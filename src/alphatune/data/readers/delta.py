"""Delta Lake tables, whose log says which of the folder's Parquet files still hold rows."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq

from alphatune.data.readers.parquet import Part, read_parquet_parts
from alphatune.data.table import Reading, Table, readable_as
from alphatune.errors import InputError
from alphatune.schema import natural
from alphatune.wording import quoted

LOG = "_delta_log"
_HARMLESS_FEATURES = {"timestampNtz", "typeWidening", "typeWidening-preview", "vacuumProtocolCheck"}
_FEATURES_SEEN_IN_USE = {"columnMapping", "deletionVectors"}
"""Many tables allow these features and never use them."""
EXPORT_ADVICE = "Export its current rows as plain Parquet."


def read_delta(origin: str, folder: Path, reading: Reading) -> Table:
    files: dict[str, Any] = {}
    latest: dict[str, Any] = {}
    with readable_as(origin, "a Delta Lake table"):
        for actions in _versions(origin, folder / LOG):
            for removed in filter(None, (action.get("remove") for action in actions)):
                files.pop(unquote(removed["path"]), None)
            for action in actions:
                if added := action.get("add"):
                    files[unquote(added["path"])] = added
                latest |= {kind: action[kind] for kind in ("protocol", "metaData") if action.get(kind)}
        if feature := next(_unfollowed(latest["protocol"], latest["metaData"], files), None):
            raise InputError(
                f"{origin}: this Delta Lake table uses {quoted(feature)}, which is not read. {EXPORT_ADVICE}"
            )
        columns = [field["name"] for field in json.loads(latest["metaData"]["schemaString"])["fields"]]
        parts = [
            Part(name, dict(files[name]["partitionValues"] or {})) for name in sorted(files, key=natural)
        ]
    return read_parquet_parts(origin, folder, parts, reading, columns)


def _versions(origin: str, log: Path) -> Iterator[list[dict[str, Any]]]:
    """The actions of the last whole checkpoint, and then those of each later commit."""
    commits: dict[int, Path] = {}
    checkpoints: dict[tuple[int, int], list[Path]] = {}
    for path in sorted(log.iterdir()):
        if re.fullmatch(r"\d{20}\.json", path.name):
            commits[int(path.stem)] = path
        elif named := re.fullmatch(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet", path.name):
            checkpoints.setdefault((int(named[1]), int(named[2] or 1)), []).append(path)
    start, count = max((key for key, paths in checkpoints.items() if len(paths) == key[1]), default=(-1, 0))
    if count:
        yield [action for path in checkpoints[start, count] for action in pq.read_table(path).to_pylist()]
    for version in range(start + 1, max(commits, default=0) + 1):
        if version not in commits:
            raise InputError(
                f"{origin}: its Delta Lake log has neither version {version} nor a later checkpoint of the "
                f"classic kind. {EXPORT_ADVICE}"
            )
        yield [json.loads(line) for line in commits[version].read_bytes().splitlines() if line.strip()]


def _unfollowed(protocol: dict[str, Any], about: dict[str, Any], files: dict[str, Any]) -> Iterator[str]:
    """The table's features that would change what its files mean."""
    if protocol["minReaderVersion"] > 3:
        yield f"reader version {protocol['minReaderVersion']}"
    yield from sorted(set(protocol.get("readerFeatures") or ()) - _HARMLESS_FEATURES - _FEATURES_SEEN_IN_USE)
    if dict(about.get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none":
        yield "column mapping"
    if any(file.get("deletionVector") for file in files.values()):
        yield "deletion vectors"
    if any(re.match(r"/|\w+:", name) or ".." in PurePosixPath(name).parts for name in files):
        yield "files outside its folder"
