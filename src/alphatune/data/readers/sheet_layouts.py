"""What calamine tells of a sheet too late or never: its far cells, and merged cells in OpenDocument."""

import re
import zipfile
from collections.abc import Collection, Iterator
from xml.etree import ElementTree

from alphatune.errors import InputError
from alphatune.schema import MAX_COLUMNS
from alphatune.wording import quoted

Merged = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a merged cell's first corner and of its last, counted from 0."""

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]+)"[^>]*(?<!/)>(?=\s*<[^/])')
SMALL_AREA = 2_000_000
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def check_far_cells(origin: str, archive: zipfile.ZipFile, sheets: Collection[str]) -> None:
    """Calamine sets memory aside for every cell up to the farthest, so an .xlsx is looked at first."""
    for sheet, path in _sheet_files(archive):
        if sheet not in sheets:
            continue
        last_in_column: dict[bytes, bytes] = {}
        rows: set[bytes] = set()
        with archive.open(path) as file:
            block = b""
            while more := file.read(2**22):
                block = block[-(2**10) :] + more  # A cell may lie across two blocks.
                cells = _FILLED_CELL.findall(block)
                last_in_column.update(cells)
                rows.update(row for _, row in cells)
        if corners := [(int(row), _column_number(letters)) for letters, row in last_in_column.items()]:
            check_extent(origin, sheet, corners, len(rows))


def check_extent(origin: str, sheet: str, corners: Collection[tuple[int, int]], filled_rows: int) -> None:
    """`corners` has the last filled cell of each column that has one, by its row and column from 1."""
    lowest, rightmost = max(corners), max(corners, key=lambda corner: corner[1])
    height, width = lowest[0], rightmost[1]
    if width > MAX_COLUMNS or height * width > max(SMALL_AREA, 4 * filled_rows * len(corners)):
        is_too_wide = width > MAX_COLUMNS or width / len(corners) > height / filled_rows
        row, column = rightmost if is_too_wide else lowest
        limit = f", past the limit of {MAX_COLUMNS:,} columns" if width > MAX_COLUMNS else ""
        raise InputError(
            f"{origin}: cell {_column_letters(column)}{row} stretches the sheet {quoted(sheet)} to "
            f"{height:,} rows of {width:,} columns{limit}. Clear the cells that lie far from the table, or "
            "set the member's `sheet` to another."
        )


def open_document_merges(archive: zipfile.ZipFile, sheet: str) -> Iterator[Merged]:
    content = archive.read("content.xml")
    if b"-spanned=" not in content:
        return
    for table in ElementTree.fromstring(content).iter(f"{_TABLE}table"):
        row = 0
        for line in table.iter(f"{_TABLE}table-row") if table.get(f"{_TABLE}name") == sheet else ():
            column = 0
            for cell in line:
                height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
                if height * width > 1:
                    yield (row, column), (row + height - 1, column + width - 1)
                column += _count(cell, "columns-repeated")
            row += _count(line, "rows-repeated")


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def linked_files(archive: zipfile.ZipFile, links: str) -> dict[str, str]:
    """The file in the archive that each of a workbook's links leads to."""
    files = {name.lower(): name for name in archive.namelist()}
    targets = {
        link.get("Id", ""): re.sub("^/?(xl/)?", "xl/", link.get("Target", "")).lower()
        for link in ElementTree.fromstring(archive.read(links))
    }
    return {link: files[target] for link, target in targets.items() if target in files}


def _sheet_files(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """The name of each sheet of an .xlsx, and its file in the archive."""
    files = linked_files(archive, "xl/_rels/workbook.xml.rels")
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
        if path := files.get(link):
            yield sheet.get("name", ""), path


def _column_number(letters: bytes) -> int:
    return _column_number(letters[:-1]) * 26 + letters[-1] - ord("@") if letters else 0


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""
