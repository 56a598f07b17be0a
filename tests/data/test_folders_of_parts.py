"""One table in many files, as Spark, Hive and Delta Lake keep it."""

import gzip
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from alphatune.data.readers import read_source
from alphatune.data.table import Reading
from tests.data.consortium import refusal


def read(path, **how):
    frame = read_source(path, Reading("label", **how)).frame
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    return folder


@pytest.mark.parametrize("name", ["", "part-0.parquet"])
def test_an_int96_timestamp_is_read_as_written_in_any_year(name, tmp_path):
    ends = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 2, 29, 12)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"ends": ends}), tmp_path / "part-0.parquet", **options)
    assert read(tmp_path / name)["ends"] == ends


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ([Decimal("0.5")], [2.555], [0.5, 2.555]),
        ([Decimal("0.5")], [Decimal("12.555")], [0.5, 12.555]),
        ([1], [1.5], [1, 1.5]),
        ([True], [7.5], [1, 7.5]),
        (pa.array([1], pa.int8()), [2**60 + 1], [1, 2**60 + 1]),
        (pa.array([0.1], pa.float32()), [0.1], [0.1, 0.1]),
        (
            [date(2024, 1, 30)],
            [datetime(2024, 1, 31, 18)],
            [datetime(2024, 1, 30), datetime(2024, 1, 31, 18)],
        ),
        ([None], ["word"], [None, "word"]),
        (pa.array([None], pa.float64()), ["word"], [None, "word"]),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string()), ["a", "b"]),
    ],
)
def test_each_parquet_part_keeps_its_values_in_either_order(first, second, values, tmp_path):
    for step in (1, -1):
        write(tmp_path, {f"{number}.parquet": {"x": x} for number, x in enumerate([first, second][::step])})
        assert read(tmp_path, labelled=False)["x"] == values[::step]


def test_types_with_nothing_in_common_are_refused_by_column_and_file(tmp_path):
    write(tmp_path, {"1.parquet": {"x": [1.5]}, "2.parquet": {"x": [date(2024, 1, 1)]}})
    assert "column 'x' is date32[day] in 2.parquet" in refusal(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"part-1.parquet": {"label": [1]}, "part-2.parquet": {"label": [1], "x": [1]}},
        {"part-1.csv": "label,y,z\n1,1,1", "part-2.csv": "label,y,z,x\n1,1,1,1"},
    ],
)
def test_parts_with_different_columns_are_refused_by_column_and_file(files, tmp_path):
    assert f"Only one of {' and '.join(files)} has 'x'" in refusal(write(tmp_path, files))


@pytest.mark.parametrize(
    "files",
    [
        {"part-0.csv.gz": "x,label\n1,a\n", "part-1.csv.gz": "x,label\n2,b\n", "_SUCCESS": ""},
        {"part-0.csv": "", "part-1.csv": "x,label\n", "part-2.csv": "x,label\n1,a\n2,b\n"},
        {"part-2.csv": "x,label\n1,a\n", "part-10.csv": "label,x\nb,2\n"},
        {"part-0.csv": "\ufeffx;label\n1;a\n", "part-1.csv": "2;b\n"},
        {"label=a/part-0.csv": "x\n1\n", "label=b/data_0.csv": "x\n2\n"},
        {"part-0.json": '{"x": "1", "label": "a"}', "part-1.json": '{"label": "b", "x": "2"}'},
    ],
)
def test_parts_of_text_are_one_table(files, tmp_path):
    assert read(write(tmp_path, files)) == {"x": ["1", "2"], "label": ["a", "b"]}


def test_parts_without_a_header_take_the_tasks_columns(tmp_path):
    write(tmp_path, {"part-0.csv": "1,a\n", "part-1.csv": "2,b\n"})
    assert read(tmp_path, columns=("x", "label")) == {"x": ["1", "2"], "label": ["a", "b"]}


@pytest.mark.parametrize(("suffix", "content"), [("csv", "x,label\n1,a\n"), ("parquet", {"label": ["a"]})])
def test_a_partitions_value_is_unescaped_or_missing(suffix, content, tmp_path):
    folders = ("At=10%3A30", "At=__HIVE_DEFAULT_PARTITION__")
    assert read(write(tmp_path, {f"{f}/part-0.{suffix}": content for f in folders}))["at"] == ["10:30", None]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"24\" screen"', '24" screen'),
        (r'"24\""', '24"'),
        (r'"a\",b \\ c"', 'a",b \\ c'),
        (r'"C:\files\"', "C:\\files\\"),
        ('"24"" screen"', '24" screen'),
    ],
)
def test_a_quote_is_escaped_as_spark_does_or_doubled(written, meant, tmp_path):
    write(tmp_path, {"part-0.csv": "item,label\n" + f"{written},a\nplug,b\n" * 3})
    assert read(tmp_path)["item"] == read(tmp_path / "part-0.csv")["item"] == [meant, "plug"] * 3


def added(name, **facts):
    return {"add": {"path": name, "partitionValues": {}, **facts}}


def delta_table(folder, *commits, columns=("label",), features=(), settings=None):
    fields = [{"name": name} for name in columns]
    about = {"schemaString": json.dumps({"fields": fields}), "configuration": settings or {}}
    start = [{"protocol": {"minReaderVersion": 3, "readerFeatures": features}}, {"metaData": about}]
    write(folder, {f"{name}.parquet": {"label": [name]} for name in ("old", "new", "a b", "uncommitted")})
    for version, actions in enumerate([start, *commits]):
        write(folder, {f"_delta_log/{version:020}.json": "\n".join(map(json.dumps, actions))})
    return folder


OVERWRITE = [added("old.parquet")], [{"remove": {"path": "old.parquet"}}, added("new.parquet")]


def test_a_delta_table_has_only_the_files_that_its_log_still_lists(tmp_path):
    delta_table(tmp_path, *OVERWRITE, [added("a%20b.parquet")], features=["deletionVectors"])
    assert read(tmp_path) == {"label": ["a b", "new"]}


def test_a_delta_table_takes_its_partitions_and_later_columns_from_the_log(tmp_path):
    delta_table(
        tmp_path, [added("new.parquet", partitionValues={"year": "2024"})], columns=("year", "label", "x")
    )
    assert read(tmp_path) == {"year": ["2024"], "label": ["new"], "x": [None]}


def test_a_delta_log_is_followed_from_its_last_checkpoint(tmp_path):
    log = delta_table(tmp_path, *OVERWRITE, [added("a%20b.parquet")]) / "_delta_log"
    for version in (0, 1):
        (log / f"{version:020}.json").unlink()
    assert "neither version 0 nor a later checkpoint" in refusal(tmp_path)
    checkpoint = {
        "protocol": [{"minReaderVersion": 1}, None, None],
        "metaData": [None, {"schemaString": '{"fields": [{"name": "label"}]}'}, None],
        "add": [None, None, {"path": "new.parquet", "partitionValues": None}],
    }
    write(log, {f"{2:020}.checkpoint.parquet": checkpoint})
    assert read(tmp_path) == {"label": ["a b", "new"]}


@pytest.mark.parametrize(
    ("action", "options", "feature"),
    [
        (added("new.parquet", deletionVector={"cardinality": 1}), {}, "deletion vectors"),
        (added("new.parquet"), {"settings": {"delta.columnMapping.mode": "name"}}, "column mapping"),
        (added("new.parquet"), {"features": ["v2Checkpoint"]}, "v2Checkpoint"),
        (added("../new.parquet"), {}, "files outside its folder"),
    ],
)
def test_a_feature_of_the_log_that_is_not_followed_is_refused_by_name(action, options, feature, tmp_path):
    assert f"uses '{feature}'" in refusal(delta_table(tmp_path, [action], **options))


def test_the_files_of_a_table_with_a_log_are_never_read_without_it(tmp_path):
    write(delta_table(tmp_path / "lake" / "visits", *OVERWRITE), {"year=1/a.parquet": {"label": [1]}})
    for folder in ("lake", "lake/visits/year=1"):
        assert "Give the folder with _delta_log" in refusal(tmp_path / folder)
    write(tmp_path / "ice", {"data/a.parquet": {"label": [1]}, "metadata/v1.metadata.json": "{}"})
    for folder in ("ice", "ice/data"):
        assert "an Iceberg table" in refusal(tmp_path / folder)
