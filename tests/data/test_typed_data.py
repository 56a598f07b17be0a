"""Data whose format has types of its own: typed columns, deep images and the items of data sets."""

import struct
import zlib
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from alphatune.serving.prediction import prepare_inputs
from tests.data.consortium import agreed, hold, patients, refusal, whole

LABELS = np.arange(20) % 2
INPUTS = torch.arange(80.0).reshape(20, 4)


def parquet(folder, **columns):
    pq.write_table(pa.table({"label": LABELS, **columns}), folder / "a.parquet")
    return folder / "a.parquet"


def mean(source, column):
    return hold(whole(source)).profile.columns[column].moments.mean


def test_a_decimal_is_not_read_with_another_columns_comma(tmp_path):
    path = parquet(tmp_path, dose=[Decimal("12.345")] * 20, written=["1,5"] * 20)
    assert (mean(path, "dose"), mean(path, "written")) == (12.345, 1.5)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pd.Categorical([12.345] * 20), 12.345),
        (pd.Series([np.float32(12.345)] * 20, dtype=object), 12.345),
        (pd.array([Decimal("12.345")] * 20, pd.ArrowDtype(pa.decimal128(9, 3))), 12.345),
        (pd.to_timedelta([90] * 20, "s"), 90),
    ],
)
def test_no_typed_number_is_parsed_as_text(column, value):
    assert mean(patients(20, dose=column, written="1,5"), "dose") == value


def test_long_integers_with_a_gap_keep_every_digit(tmp_path):
    path = parquet(tmp_path, code=[None, *(10**17 + row // 10 for row in range(19))])
    for source in (path, pl.read_parquet(path)):
        column = hold(whole(source), categorical="code").profile.columns["code"]
        assert column.categories == ("100000000000000000", "100000000000000001")


def test_a_category_of_32_bit_floats_meets_a_text_files(tmp_path):
    frame = pd.DataFrame({"dose": [0.1] * 10 + [0.7] * 10, "size": np.arange(20) / 3, "label": LABELS})
    frame.to_csv(tmp_path / "b.csv", index=False)
    path = parquet(tmp_path, dose=frame.dose.astype("float32"), size=frame["size"])
    market = agreed(whole(path), whole(tmp_path / "b.csv"), categorical="dose")
    assert market.schema.features[0].categories == ("0.1", "0.7")
    assert torch.equal(market.inputs("a"), market.inputs("b"))


def test_a_column_of_lists_is_not_disclosed_though_its_first_cell_is_empty(tmp_path):
    column = hold(parquet(tmp_path, drugs=[None, *[["a", "b"]] * 19])).profile.columns["drugs"]
    assert (column.kind, column.categories) == ("unusable", ())


def save_deep_colour(pixels, path):
    """Pillow cannot write a PNG with 16 bits for each colour."""
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def scans(folder, pixels, suffix="png"):
    for row, image in enumerate(pixels):
        path = folder / f"class {row // 10}" / f"{row:02}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        save_deep_colour(image, path) if image.ndim == 3 else Image.fromarray(image).save(path)
    return folder


@pytest.mark.parametrize(
    ("low", "high", "dtype", "colours", "suffix"),
    [
        (0, 200, "uint16", (), "png"),
        (30_000, 30_100, "uint16", (), "tif"),
        (-1000, 400, "int32", (), "tif"),
        (0, 3, "float32", (), "tif"),
        (0, 600, "uint16", (3,), "png"),
    ],
)
def test_the_range_of_a_deep_image_survives(low, high, dtype, colours, suffix, tmp_path):
    pixels = np.random.default_rng(0).uniform(low, high, (20, 6, 6, *colours)).astype(dtype)
    market = agreed(whole(scans(tmp_path, pixels, suffix)))
    values = torch.tensor(pixels.astype(float).reshape(20, 6, 6, -1)).permute(0, 3, 1, 2)
    expected = (values - values.mean((0, 2, 3), True)) / values.std((0, 2, 3), correction=0, keepdim=True)
    assert torch.allclose(market.inputs().double(), expected, atol=0.01)
    assert torch.equal(
        prepare_inputs(tmp_path / "class 1", market.schema).take(slice(None)), market.inputs()[10:]
    )
    assert agreed(whole(tmp_path), image_size=4).inputs().std() > 0.3


def items(shape):
    return [shape(INPUTS[row], int(LABELS[row]), row) for row in range(20)]


@pytest.mark.parametrize(
    ("shape", "task"),
    [
        (lambda x, y, row: {"image": x, "label": y}, {}),
        (lambda x, y, row: {"pixel_values": x.numpy(), "labels": torch.tensor(y)}, {}),
        (lambda x, y, row: {"Grade": y, "x": x.tolist(), "path": f"{row}.png"}, {"label": "grade"}),
        (lambda x, y, row: {"ids": x, "mask": x > 0, "label": y}, {"ignore": "mask"}),
        (lambda x, y, row: ({"x": x}, y), {}),
    ],
)
def test_an_item_may_be_a_dictionary(shape, task):
    market = agreed(whole(items(shape)), **task)
    assert torch.equal(market.inputs(), INPUTS)
    assert market.rows().targets.tolist() == LABELS.tolist()


def test_items_that_hold_pictures_are_images():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 5, 5), np.uint8)
    for shape in (lambda x, y: (x, y), lambda x, y: {"image": x, "label": y}):
        dataset = [shape(Image.fromarray(x), y) for x, y in zip(pixels, LABELS, strict=True)]
        assert hold(dataset).profile == hold((pixels, LABELS)).profile


@pytest.mark.parametrize(
    ("shape", "advice"),
    [
        (lambda x, y, row: ((x, 3), y), "item 0: its input has 2 parts of different shapes"),
        (lambda x, y, row: (x, y, 1.5), "Set `task.weight` if the third is a weight"),
        (
            lambda x, y, row: (x[: 2 + row % 3], y),
            "item 1: its input has the shape (3,), and item 0's has (2,). Pad",
        ),
        (lambda x, y, row: {"ids": x, "mask": x, "label": y}, "list all but one in `task.ignore`"),
        (lambda x, y, row: (x, torch.eye(2)[y]), "label has the shape (2,). Give one class"),
        (lambda x, y, row: ("a sentence", y), "its input, a str, is not numbers"),
    ],
)
def test_an_item_that_cannot_be_used_is_refused_with_the_remedy(shape, advice):
    assert advice in refusal(items(shape))


def test_a_loader_is_pointed_to_its_data_set():
    assert "`.dataset`" in refusal(torch.utils.data.DataLoader(items(lambda x, y, row: (x, y))))
