"""The stored formats of a run, by version. A new run has the latest, and a continued one keeps its own."""

from alphatune.records.formats import v1, v2
from alphatune.records.formats.base import Format

__all__ = ["FORMATS", "LATEST", "Format"]

FORMATS = {format.version: format for format in (v1.FORMAT, v2.FORMAT)}
LATEST = FORMATS[max(FORMATS)]
