"""A row's prediction is the same in any file, because the model keeps the way in which its members write."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alphatune
from alphatune import InputError
from tests.markets import market
from tests.serving.graphs import untrained

CELLS = {
    "amount": [
        "1.750",
        "980,50",
        "1,750",
        "12",
        "1.234.567",
        "-999",
        "<0,5",
        "",
        "1.75",
        "€12",
        "$12",
        "inf",
    ],
    "score": ["3", "7", "99", "-1", "2,5", "2.500", "n/a"],
    "seen": ["02/11/2024", "25/03/2024", "03/25/2024", "2024-11-02", "2031-01-01", "9999-12-31", "45600", ""],
    "ward": ["North", "north", "south", "east", "1", "NA", ""],
}


def in_german(amount):
    return f"{amount:,.2f}".removesuffix(".00").translate(str.maketrans(",.", ".,"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for seed, name in enumerate("ab"):
        rng = np.random.default_rng(seed)
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(366, size=150), "D")
        columns = {
            "amount": map(in_german, rng.integers(2, 4000, 150) / 2),
            "score": rng.integers(9, size=150),
            "seen": days.strftime("%d/%m/%Y"),
            "ward": rng.choice(["north", "south"], 150),
            "label": rng.normal(size=150).round(),
        }
        pd.DataFrame(columns).astype({"label": int}).to_csv(folder / f"{name}.csv", index=False)
    members = {name: folder / f"{name}.csv" for name in "ab"}
    return untrained(folder, alphatune.check(market({"task.kind": "regression"}, members)).agreed.data_schema)


def predicted(model, rows):
    pd.DataFrame(rows, columns=list(CELLS)).to_csv(file := model.path.with_name("new.csv"), index=False)
    return model.predict(file)["prediction"].tolist()


def test_the_members_decimal_mark_and_order_of_day_and_month_are_kept(model):
    written, plain = ("1.750", "3", "02/11/2024", "north"), ("1750", "3", "2024-11-02", "north")
    assert predicted(model, [written]) == predicted(model, [plain])
    with pytest.raises(InputError, match=r"row 3: column 'seen' has '03/25/2024'"):
        predicted(model, [written, ("12", "3", "03/25/2024", "north")])


@settings(max_examples=8)
@given(st.lists(st.tuples(*map(st.sampled_from, CELLS.values())), min_size=2, max_size=4))
def test_no_other_row_changes_a_prediction(model, rows):
    """A file may be refused for a row that is in doubt, but its other rows never get other values."""

    def or_none(some):
        try:
            return predicted(model, some)
        except InputError:
            return None

    alone = {row: found[0] for row in rows if (found := or_none([row]))}
    for some in filter(None, (rows, [*alone])):
        if together := or_none(some):
            assert together == pytest.approx([alone.get(row) for row in some], abs=1e-5)
