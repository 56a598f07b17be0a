"""A graph prepares raw cells and pixels as `predict` does, or else fails. It never differs silently."""

import unicodedata
from datetime import datetime
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from alphatune import InputError
from alphatune.schema import Feature, Notation, Schema, fold
from alphatune.serving.prediction import prepared
from tests.serving.graphs import preparation, run, table_schema

WORDS = [
    "New York",
    "Straße",
    "Zürich",
    "İzmir",
    "Việt",
    "ΟΔΟΣ",
    "ガス",
    "서울",
    "a.b (c)*",
    "m²",
    "True",
    "\u0628\u064e\u0651",
    "2-10",
]
NUMBERS = ["0", "1", "-2", "0.5", "10", "1234.5"]
CATEGORY = Feature(name="x", kind="category", categories=(*map(fold, WORDS), *NUMBERS), flag_missing=True)
DATE = Feature(name="x", kind="date", mean=19_000, scale=4_000, flag_missing=True)
NUMBER = Feature(name="x", kind="number", mean=3, scale=2, knots=(-1, 0, 0.3, 2), flag_missing=True)
CODED = NUMBER.model_copy(update={"missing": ("-1", "99.9"), "codes_beyond": (-9, 43), "flag_infinite": True})
HASHED = Feature(name="x", kind="category", categories=("a1",), buckets=256, notation=Notation(decimal="."))
GENOTYPE = Feature(
    name="x",
    kind="category",
    categories=("aa",),
    spellings=("AA", "Aa", "NA"),
    missing=("-9",),
    flag_missing=True,
)
QUARTER = DATE.model_copy(
    update={
        "period": (19_723.5, 19_813.2),
        "cycles": (365.2425, 7.0),
        "missing": ("2024-02-02", "open"),
        "codes_beyond": (16_000, 23_000),
        "notation": Notation(day_first=True),
    }
)
UNORDERED = DATE.model_copy(update={"notation": Notation()})
repeatably = settings(derandomize=True, deadline=None, max_examples=60)


@cache
def session(feature):
    return preparation(table_schema(feature))


def in_graph(feature, cells):
    return run(session(feature), pd.DataFrame({"x": pd.Series(cells, dtype=object)}))["prepared"]


def in_predict(feature, cells):
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=object), "beside": 1})
    return prepared(table_schema(feature), frame).take(slice(None)).numpy()


def assert_prepared_alike(feature, cells):
    assert in_graph(feature, cells) == pytest.approx(in_predict(feature, cells), abs=1e-6)


def test_numbers_are_scaled_clipped_ramped_and_flagged():
    assert_prepared_alike(NUMBER, [np.nan, 3.0, 1.0, 3.3, 7.0, -1e9, 1e20])


def test_codes_for_missing_and_infinities_are_read_alike():
    cells = [-1.0, 99.9, float(np.float32(99.9)), -999.0, 9999.0, 99.0, -2.0, np.inf, -np.inf, np.nan]
    assert_prepared_alike(CODED, cells)
    assert_prepared_alike(NUMBER, cells)
    assert in_graph(CODED, cells)[:, -1].tolist() == [1, 1, 1, 1, 1, 0, 0, 0, 0, 1]


def test_spellings_that_stay_apart_are_read_alike():
    assert_prepared_alike(GENOTYPE, ["AA", " Aa ", "aA", "aa", "NA", "na", "", None, -9, "-9.0", "ＡＡ"])


def test_codes_are_hashed_alike():
    codes = [
        "a1",
        "A 1",
        "E11.9",
        "e11.90",
        "01025",
        1025.0,
        10250,
        "0",
        ".5",
        -3,
        "Zürich",
        "x" * 31 + "yz",
        "",
    ]
    assert_prepared_alike(HASHED, codes)
    assert len(np.unique(in_graph(HASHED, codes), axis=0)) == 11


@settings(repeatably, max_examples=20)
@given(st.lists(st.text("0015..,-+e aZéÉßİ\t²東", max_size=7), min_size=8, max_size=8))
def test_a_code_is_hashed_as_predict_does_or_refused(cells):
    accepted = ["a1"]
    for cell in cells:
        try:
            in_graph(HASHED, [cell])
            accepted.append(cell)
        except InvalidArgument as error:
            assert "rare spelling" in str(error)
    expected = prepared(table_schema(HASHED), pd.DataFrame({"x": accepted, "beside": 1}), decimal=".")
    assert in_graph(HASHED, accepted).tolist() == expected.take(slice(None)).tolist()


def test_dates_for_none_and_dates_beyond_the_period_are_read_alike():
    none = ["9999-12-31", "0001-01-01", "0000-00-00", "01/01/1900", "2024-02-02 08:00", "Open", "unknown"]
    assert_prepared_alike(QUARTER, [*none, "02/03/2024 10:30", "2026-08-09", "1999-01-05"])
    assert in_graph(QUARTER, none)[:, -1].all()


def test_each_date_shows_its_own_order_where_the_members_settle_none():
    assert_prepared_alike(UNORDERED, ["25/03/2024", "03/25/2024", "02.11.2024", "03.25.2024", "4/4/2024"])


def test_an_offset_after_utc_is_read_alike():
    zones = ["UTC+01", "UTC+1", "GMT+0100", "utc-05:00", "GMT+5:30", "UTC-11", "UTC"]
    assert_prepared_alike(DATE, [f"2024-01-31 12:00:00 {zone}" for zone in zones])


def test_categories_meet_in_any_case_spacing_or_composition():
    ways = (str, str.upper, str.swapcase, lambda word: f"\ufeff {word}\t".replace(" ", " \xa0"))
    cells = [unicodedata.normalize(form, way(w)) for w in WORDS for way in ways for form in ("NFC", "NFD")]
    assert_prepared_alike(CATEGORY, [*cells, "ＮＥＷ\u3000ＹＯＲＫ", "ｶﾞｽ", "Viê\u0323t", True])
    assert in_graph(CATEGORY, cells).sum(axis=1).tolist() == [1] * len(cells)


def test_codes_meet_as_pandas_reads_them():
    assert_prepared_alike(CATEGORY, [1, 1.0, "01", "+1.", -2.0, ".50", "-0.0", 10, 100, 1234.5, "0.05"])


def test_missing_and_unseen_cells_have_no_category():
    cells = [
        None,
        np.nan,
        pd.NA,
        "",
        " ? ",
        "N/A",
        "Paris",
        "new",
        "newyork",
        "Größe",
        "नमस्ते",
        "11-100",
        "a\nb",
    ]
    assert_prepared_alike(CATEGORY, cells)
    assert not in_graph(CATEGORY, cells)[:, :-1].any()


@repeatably
@given(st.lists(st.text("0125.,-+e $%()sSßſtraeTRUE２²ᵉm\u200b\u0301", max_size=6), min_size=8, max_size=8))
def test_a_cell_is_prepared_as_predict_does_or_refused(cells):
    accepted = []
    for cell in cells:
        try:
            in_graph(CATEGORY, [cell])
            accepted.append(cell)
        except InvalidArgument as error:
            assert "rare spelling" in str(error)
    frame = pd.DataFrame({"x": [*accepted, "0.5"], "beside": 1})
    expected = prepared(table_schema(CATEGORY), frame, decimal=".").take(slice(None))
    assert in_graph(CATEGORY, [*accepted, "0.5"]).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%d %H:%M:%S-05:30",
        "%Y-%m-%dT%H:%M:%S+0100",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y",
        "%d-%b-%Y %H:%M",
        "%A, %B %d, %Y",
    ],
)
def test_dates_are_read_in_their_usual_spellings(spelling):
    seconds = np.random.default_rng(0).uniform(-2e9, 3e9, 200)
    stamps = [*pd.to_datetime(seconds, unit="s"), datetime(2024, 2, 29), datetime(2000, 12, 31, 12)]
    assert_prepared_alike(DATE, [*(stamp.strftime(spelling) for stamp in stamps), "", None])


def test_short_years_months_and_quarters_are_read_alike():
    assert_prepared_alike(DATE, ["9/30/90", "2/29/24 8:30", "30-Sep-90", "Jan 5, 24"])
    assert_prepared_alike(DATE, ["2024-01", "11/2023", "Dec-2015", "March 2020", "2024Q3", "2021-q4"])


def test_dates_are_read_without_leading_zeros_and_as_pandas_holds_them():
    assert_prepared_alike(DATE, ["7/22/1994 0:00:00", "5/4/1991 9:05", "1st Sept 2020", "2024-1-5"])
    assert_prepared_alike(DATE, [pd.Timestamp("2024-01-31 08:30", tz="Asia/Kolkata"), pd.NaT])


@pytest.mark.parametrize(
    ("feature", "cell", "reason"),
    [
        (NUMBER, 1e200, "huge"),
        (QUARTER, "03/25/2024", "not a usable date"),
        (UNORDERED, "5/4/1991", "whether the day or the month"),
        (DATE, "2023-02-29", "not a usable date"),
        (DATE, "soon", "not a usable date"),
        (DATE, "1/2/24", "whether the day or the month"),
        (DATE, "2024-01-31 13:30 pm", "not a usable date"),
        pytest.param(
            DATE,
            "2024-01-31 8:30pmZ",
            "not a usable date",
            marks=pytest.mark.skipif(pd.__version__.startswith("2."), reason="pandas 2.2 reads this date"),
        ),
        (DATE, "2024-01-31T08:30+25:00", "not a usable date"),
        (DATE, "5/4/1991", "whether the day or the month"),
    ],
)
def test_what_predict_refuses_stops_the_graph_too(feature, cell, reason):
    with pytest.raises(InputError):
        in_predict(feature, [cell])
    with pytest.raises(InvalidArgument, match=f"column 'x'.*{reason}"):
        in_graph(feature, [cell])


@pytest.mark.parametrize("cell", ["1,234.5", "50%", "1e1", "\u0628\u0651\u064e", "ᵀrue", "new yo\u200brk"])
def test_a_rare_spelling_of_a_known_category_stops_the_graph(cell):
    assert in_predict(CATEGORY, [cell]).any()
    with pytest.raises(InvalidArgument, match="rare spelling"):
        in_graph(CATEGORY, [cell])


def test_a_year_that_predict_would_move_stops_the_graph():
    with pytest.raises(InvalidArgument, match="not a usable date"):
        in_graph(DATE, ["28 May 0031"])


def test_a_code_held_in_32_bits_is_not_taken_for_an_unseen_one():
    schema = table_schema(Feature(name="x", kind="category", categories=("0.1",)))
    rows = pd.DataFrame({"x": np.float32([0.1]), "beside": 1})
    assert prepared(schema, rows).take(slice(None)).all()
    with pytest.raises(InvalidArgument, match="rare spelling"):
        run(preparation(schema), rows)


def image_schema(depth):
    scaling = {"channel_means": (0.4, 0.5, 0.6)[:depth], "channel_scales": (0.2, 0.3, 0.1)[:depth]}
    return Schema(kind="regression", is_image=True, input_shape=(depth, 12, 16), **scaling)


@repeatably
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([1, 3]), st.sampled_from([1, 3]))
def test_images_of_any_size_and_colours_become_the_same_pixels(height, width, colours, depth):
    pixels = np.random.default_rng(0).integers(256, size=(2, height, width, colours), dtype=np.uint8)
    expected = prepared(image_schema(depth), pd.DataFrame({"image": list(pixels)})).take(slice(None))
    found = run(preparation(image_schema(depth)), pixels)["prepared"]
    assert np.abs(found - expected.numpy()).max() < 1e-5


def test_transparency_stops_the_graph():
    with pytest.raises(InvalidArgument, match="1 or 3 colours"):
        run(preparation(image_schema(3)), np.zeros((1, 4, 4, 4), np.uint8))
