"""Merged cells, and small files that would fill memory."""

import bz2
import gzip
import json
import struct
import tracemalloc
import zipfile
from unittest import mock

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from alphatune.data import table
from alphatune.data.readers import archives, read_source, workbooks
from alphatune.data.table import Reading
from tests.data.consortium import refusal

HEADER = ["region", "x", "label"]


def read(path, **how):
    return read_source(path, Reading("label", **how)).frame.to_numpy().tolist()


def workbook(folder, rows, merges=(), cells=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for merge in merges:
        book.active.merge_cells(merge)
    for cell, value in (cells or {}).items():
        book.active[cell] = value
        book.active[cell].number_format = "0.00"
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def test_a_merged_cell_counts_for_each_row_and_column_that_it_covers(tmp_path):
    rows = [["Visits"], HEADER, ["coast", 1, "a"], [None, 2, "b"], ["n/a", None, "a"], [None, 4, "b"]]
    found = read(workbook(tmp_path, rows, ["A1:C1", "A3:A4", "A5:B5"]))
    assert found == [["coast", 1, "a"], ["coast", 2, "b"], ["n/a", "n/a", "a"], ["", 4, "b"]]


def test_a_header_of_two_rows_is_named_by_its_lower_one(tmp_path):
    rows = [["region", "pressure", None, "label"], [None, "high", "low", None], ["coast", 120, 80, "a"]]
    found = read_source(workbook(tmp_path, rows, ["A1:A2", "B1:C1", "D1:D2"]), Reading("label")).frame
    assert found.to_dict("records") == [{"region": "coast", "high": 120, "low": 80, "label": "a"}]


def test_columns_that_are_each_two_cells_wide_are_read_once(tmp_path):
    rows = [["x", None, "label"], [1, None, "a"]]
    assert read(workbook(tmp_path, rows, ["A1:B1", "A2:B2"])) == [[1, "a"]]


def test_a_merged_cell_of_opendocument_counts_for_each_row_too(tmp_path):
    def cell(text, extra=""):
        return (
            f'<table:table-cell office:value-type="string" {extra}><text:p>{text}</text:p></table:table-cell>'
        )

    merged, covered = cell("coast", 'table:number-rows-spanned="2"'), "<table:covered-table-cell/>"
    rows = [cell("label") + cell("region"), cell("a") + merged, cell("b") + covered]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="S">{body}</table:table>'
            "</office:document-content>",
        )
    assert read(tmp_path / "a.ods") == [["a", "coast"], ["b", "coast"]]


def binary_workbook(folder, cells, merges=()):
    """An .xlsb file of two sheets, whose second has these texts by row and column, from 0."""

    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128]) + bytes([len(body)]) + body

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def sheet(cells, merges):
        bottom, right = map(max, zip((0, 0), *cells, strict=True))
        content = record(148, struct.pack("<4I", 0, bottom, 0, right)) + record(145)
        for (row, column), text in sorted(cells.items()):
            content += record(0, struct.pack("<I21x", row)) + record(
                6, struct.pack("<I4x", column) + wide(text)
            )
        ranges = b"".join(record(176, struct.pack("<4I", *each)) for each in merges)
        return content + record(146) + record(177, struct.pack("<I", len(merges))) + ranges + record(178)

    sheets = b"".join(record(156, bytes(8) + wide(f"rId{n}") + wide(f"Sheet {n}")) for n in (1, 2))
    links = "".join(f'<Relationship Id="rId{n}" Target="worksheets/sheet{n}.bin"/>' for n in (1, 2))
    with zipfile.ZipFile(folder / "a.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", sheets + record(144) + record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{links}</Relationships>")
        archive.writestr("xl/worksheets/sheet1.bin", sheet({(0, 0): "Notes"}, [(0, 9, 0, 9)]))
        archive.writestr("xl/worksheets/sheet2.bin", sheet(cells, merges))
    return folder / "a.xlsb"


def test_a_binary_workbook_has_its_merged_cells_filled_and_its_far_cell_named(tmp_path):
    cells = {(0, 0): "region", (0, 1): "label", (1, 0): "coast", (1, 1): "a", (2, 1): "b"}
    assert read(binary_workbook(tmp_path, cells, [(1, 2, 0, 0)])) == [["coast", "a"], ["coast", "b"]]
    assert "cell XFD5000 stretches" in refusal(binary_workbook(tmp_path, cells | {(4999, 16383): "x"}))


@pytest.mark.parametrize("cell", ["XFD5000", "XFD10000", "XFD2", "ZZ90000", "C1048576"])
def test_a_far_cell_is_named_before_any_grid_is_built(cell, tmp_path):
    path = workbook(tmp_path, [HEADER, *[["coast", 1, "a"]] * 40], cells={cell: "x"})
    with mock.patch.object(workbooks, "_cells") as cells:
        assert f"cell {cell} stretches the sheet 'Sheet'" in refusal(path)
    assert not cells.called


def test_a_far_cell_that_is_only_formatted_or_on_another_sheet_does_no_harm(tmp_path):
    path = workbook(tmp_path, [HEADER, ["coast", 1, "a"]], cells={"XFD5000": None})
    assert read(path) == [["coast", 1, "a"]]
    book = openpyxl.load_workbook(path)
    book.create_sheet("Notes")["A1"] = book["Notes"]["XFD5000"] = "x"
    book.save(path)
    assert read(path, sheet="sheet") == [["coast", 1, "a"]]


def test_one_very_long_line_is_named_before_the_others_are_padded(tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n" + "1,a\n" * 3_000 + "," * 9_000 + "x\n")
    assert "row 3002: it has 9,001 cells" in refusal(tmp_path / "a.csv")


def test_json_with_too_many_keys_is_refused(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{f"key {row}": 1} for row in range(10_001)]))
    assert "10,001 columns are past the limit" in refusal(tmp_path / "a.json")


def test_parquet_that_states_too_many_cells_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_PREPARED_BYTES", 399)
    pq.write_table(pa.table({"label": range(100)}), tmp_path / "a.parquet")
    assert "100 rows of 1 columns are past the limit" in refusal(tmp_path / "a.parquet")


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_a_file_that_unpacks_past_the_limit_is_refused_without_being_held(suffix, pack, tmp_path):
    (path := tmp_path / f"a.csv.{suffix}").write_bytes(pack(b"0" * 2**22) * 1_100)
    tracemalloc.start()
    try:
        assert "it unpacks to over" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["zip", "xlsx", "npz"])
def test_a_zip_file_is_refused_by_the_size_that_it_states(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 99)
    with zipfile.ZipFile(tmp_path / f"a.{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "0" * 100)
    assert "it unpacks to over" in refusal(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("codec", ["gz", "zst"])
def test_a_large_file_within_the_limit_is_measured_and_then_read(codec, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_HELD_UNMEASURED", 5)
    with pa.output_stream(tmp_path / f"a.csv.{codec}") as file:
        file.write(b"x,label\n1,a\n")
    assert read(tmp_path / f"a.csv.{codec}") == [["1", "a"]]
