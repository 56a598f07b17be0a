"""The short ways through a clean file give what the thorough ways give."""

import io
from unittest import mock

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from alphatune.data import cells
from alphatune.data.readers import delimited
from alphatune.data.statistics import GAP, find_outliers
from alphatune.data.table import Reading
from alphatune.errors import InputError

USUAL = st.sampled_from(["1", "-0", "0.5", "1.250", "12.75", "1e3", "", "NA", "nan"])
ODD = st.sampled_from(
    [" ", "x", "Total", "1.", "+2", "1e400", "-nan", "inf", "1,5", "1,250", "1" * 16, "0" * 16, "2e15", "3;4"]
)


@st.composite
def files(draw):
    header = draw(st.sampled_from([["x", "y", "label"]] * 5 + [["x", "X ", "label"], ["", "y", "label"]]))
    pools = [draw(st.lists(USUAL, min_size=1, max_size=3)) for _ in header]
    rows = [[pool[row % len(pool)] for pool in pools] for row in range(draw(st.sampled_from([1, 3, 40])))]
    for cell in draw(st.lists(ODD, max_size=2)):
        rows[draw(st.sampled_from([0, -1]))][draw(st.integers(0, 2))] = f'"{cell}"'
    return "\n".join(map(draw(st.sampled_from(",;")).join, [header, *rows]))


def meaning(text, decimal=None):
    try:
        table = delimited.read_delimited("file", io.BytesIO(text.encode()), Reading("label"))
        read = cells.read_cells([table], list(table.titles), decimal)
    except InputError as error:
        return error.problems
    found = [(each.numbers.tobytes(), each.spread(each.words, None).tolist()) for each in read.values()]
    return table.titles, table.frame.to_dict(), found


@settings(max_examples=60, deadline=None, derandomize=True)
@given(files())
def test_the_short_ways_change_no_cell_and_no_refusal(text):
    quick = meaning(text)
    with (
        mock.patch.object(delimited, "tidy_table", return_value=None),
        mock.patch.object(cells, "plain_columns", return_value={}),
    ):
        assert meaning(text) == quick


NUMBER_LIKE = st.tuples(
    st.sampled_from(["", "+", "-"]),
    st.integers(0, 18).map("0".__mul__),
    st.text("0123456789", max_size=2),
    st.sampled_from(["", "."]),
    st.text("0123456789", max_size=4),
    st.sampled_from(["", "", "e3", "E+05", "e-00009", "E0000"]),
).map("".join)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(NUMBER_LIKE)
@example("0000000000000001")
@example("1E0005")
@example("2.5e-0001")
def test_with_a_stated_mark_no_cell_decides_how_another_is_read(cell):
    """Row privacy rests on this. A word at the top sends the column the thorough way."""
    read = set()
    for top in ("0.5", "1", "word"):
        _, _, ((numbers, words), _) = meaning(f"x,label\n{top},0\n" + "2,1\n" * 40 + f"{cell},1", ".")
        read.add((numbers[-8:], words[-1]))
    assert len(read) == 1


def test_a_clean_file_takes_the_short_ways():
    with mock.patch.object(delimited, "find_table") as find, mock.patch.object(cells, "Numerals") as numerals:
        titles, _, found = meaning("x,Y,label\n" + "0.5,,1\n2,7,0\n" * 20)
    assert not find.called and not numerals.read.called
    assert titles == {"x": "x", "y": "Y", "label": "label"} and found[1][1][:2] == ["", None]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 0, 1, 2, 3, -4, 30, -200, 9999, np.nan]), max_size=30))
def test_wild_cells_are_those_beyond_the_last_gap(listed):
    values = np.array(listed, float)
    distances = np.abs(values - np.nanmedian(values)) if np.isfinite(values).any() else values
    ranked = sorted(distances[np.isfinite(distances)], reverse=True)
    beyond = [
        ranked[i] for i in range(min(3, np.count_nonzero(ranked) // 4)) if ranked[i] > GAP * ranked[i + 1]
    ]
    assert find_outliers(values).tolist() == (distances >= min(beyond, default=np.inf)).tolist()
