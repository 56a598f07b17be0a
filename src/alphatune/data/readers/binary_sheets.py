"""The merged cells and the extent of a sheet of an .xlsb workbook, which calamine does not give.

Such a sheet is a run of records, each with a type, a length and a body, as [MS-XLSB] describes.
"""

import re
import struct
import zipfile
from collections.abc import Iterator

from alphatune.data.readers.sheet_layouts import SMALL_AREA, Merged, check_extent, linked_files

WORKBOOK = "xl/workbook.bin"
_ROW, _FILLED_CELLS, _EXTENT = 0, range(2, 12), 148
_MERGES = re.compile(rb"(?s)\xb1\x01\x04.{4}((?:\xb0\x01\x10.{16})+)\xb2\x01\x00")
"""The records 177, 176 and 178, which open the list of merged cells, give each, and close it."""


def sheet_content(archive: zipfile.ZipFile, sheet: str) -> bytes:
    """The workbook's record of a sheet ends with the link to its file, and then its name."""
    workbook, files = archive.read(WORKBOOK), linked_files(archive, "xl/_rels/workbook.bin.rels")
    return archive.read(next(path for link, path in files.items() if _wide(link) + _wide(sheet) in workbook))


def merges(content: bytes) -> list[Merged]:
    listed = b"".join(_MERGES.findall(content))
    return [
        ((top, left), (bottom, right)) for top, bottom, left, right in struct.iter_unpack("<3x4I", listed)
    ]


def check_far_cells(origin: str, sheet: str, content: bytes) -> None:
    """The cells are gone through only if the sheet states a large extent."""
    row, filled_rows, last_in_column = 0, set(), {}
    for kind, start in _records(content):
        if kind == _EXTENT:
            _, bottom, _, right = struct.unpack_from("<4I", content, start)
            if (bottom + 1) * (right + 1) <= SMALL_AREA:
                return
        elif kind == _ROW:
            row = struct.unpack_from("<I", content, start)[0] + 1
        elif kind in _FILLED_CELLS:
            last_in_column[struct.unpack_from("<I", content, start)[0] + 1] = row
            filled_rows.add(row)
    if filled_rows:
        check_extent(
            origin, sheet, [(row, column) for column, row in last_in_column.items()], len(filled_rows)
        )


def _records(content: bytes) -> Iterator[tuple[int, int]]:
    """The type of each record, and where its body starts."""
    end = 0
    while end < len(content):
        kind, start = _number(content, end)
        length, start = _number(content, start)
        yield kind, start
        end = start + length


def _number(content: bytes, start: int) -> tuple[int, int]:
    """A number of up to four bytes, whose high bits say that more follow, and the index after it."""
    value = 0
    for count, byte in enumerate(content[start : start + 4]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("a record is cut short")


def _wide(text: str) -> bytes:
    encoded = text.encode("utf-16-le")
    return struct.pack("<I", len(encoded) // 2) + encoded
