"""Whatever one row holds, the other rows of a private member are read alike and stay in their parts."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.privacy.private_markets import TASK, market, member, rows

DAYS = ["2024-01-01", "2024-02-01"]


class Cropped:
    """Pictures with a random crop, which draws numbers only where the picture is larger than the crop."""

    def __init__(self, first_side):
        self.pictures = list(np.random.default_rng(0).integers(0, 256, (60, 12, 12, 3), np.uint8))
        self.pictures[0] = self.pictures[0][:first_side, :first_side]

    def __len__(self):
        return len(self.pictures)

    def __getitem__(self, index):
        picture = self.pictures[index]
        top, left = torch.randint(len(picture) - 7, (2,)).tolist() if len(picture) > 8 else (0, 0)
        return Image.fromarray(picture[top : top + 8, left : left + 8]), ["no", "yes"][index % 2]


def later_rows(data, task):
    """The inputs and the parts of every row but the first."""
    source = member(market({"task": task}, a={"data": data})).private._opened._sources["train"]
    return source.rows.take(slice(1, None)), source.part_of[1:].tolist()


def assert_alike(one, other):
    assert torch.equal(one[0], other[0]) and one[1] == other[1]


@pytest.mark.parametrize(
    ("values", "odd", "dtype", "suffix"),
    [
        (DAYS, "2024-01-01 09:30", "datetime64[ns]", ".parquet"),
        ([*map(pd.Timestamp, DAYS)], pd.Timestamp("2024-01-01 09:30"), "category", ""),
        ([1, 0], True, object, ".xlsx"),
        (["red", "green"], "red\0", object, ".parquet"),
    ],
    ids=["a time among dates", "a time among categories of dates", "TRUE among ones", "a NUL in a word"],
)
def test_an_odd_cell_changes_no_other_row(values, odd, dtype, suffix, tmp_path):
    declared = [str(value).removesuffix(" 00:00:00") for value in values]

    def read(first):
        data = rows(0, 60).assign(colour=pd.Series([first, *(values * 30)[1:]], dtype=dtype))
        if suffix:
            write = data.to_excel if suffix == ".xlsx" else data.to_parquet
            write(data := tmp_path / f"a{suffix}", index=False)
        return later_rows(data, TASK | {"categories": {"colour": declared}, "ramps": 0})

    usual = read(values[0])
    assert_alike(usual, read(odd))
    assert usual[0][:, :2].sum(dim=1).eq(1).all()


def test_the_random_numbers_that_one_picture_draws_change_no_other():
    task = {"label": "label", "classes": TASK["classes"], "image_size": 8, "model": "linear"}
    assert_alike(later_rows(Cropped(12), task), later_rows(Cropped(8), task))
