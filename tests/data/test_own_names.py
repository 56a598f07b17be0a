"""A member's `rename` and `missing` keys take effect as its tables are read."""

import pandas as pd
import pytest
from pydantic import ValidationError

from alphatune.data.readers import read_source
from alphatune.data.table import Reading
from alphatune.errors import InputError
from alphatune.rows.member_data import open_data
from alphatune.terms import MemberConfig, TaskTerms

GERMAN = {"ALTER": "Age", "ergebnis": "label"}


def written(folder, text):
    (folder / "rows.csv").write_text(text)
    return folder / "rows.csv"


@pytest.mark.parametrize("title", ["", "Export vom Montag\n\n"])
def test_a_renamed_file_gives_the_profile_of_one_with_the_markets_names(tmp_path, title):
    rows = "".join(f"{20 + row};{row % 2}\n" for row in range(40))

    def profile(header, **keys):
        config = MemberConfig(data=written(tmp_path, header + rows), **keys)
        return open_data("north", config, TaskTerms(), seed=0).profile

    assert profile(f"{title}Alter;Ergebnis\n", rename=GERMAN) == profile("age;label\n")


def test_a_message_about_a_cell_names_the_column_as_the_file_does(tmp_path):
    table = read_source(written(tmp_path, "Alter,Ergebnis\n3,0\n"), Reading("label", rename=GERMAN))
    assert table.titles == {"age": "Age", "label": "label"}
    assert table.cell(0, "age").endswith("row 2: column 'Alter' has '3'")


def test_two_columns_can_swap_names_and_a_table_is_renamed_only_once():
    reading = Reading("label", rename={"a": "b", "b": "a"}, missing=("-999",))
    table = read_source(read_source(pd.DataFrame({"a": [1], "b": [2]}), reading), reading)
    assert (table.frame.to_dict("list"), table.missing) == ({"b": [1], "a": [2]}, ("-999",))


def test_a_name_that_the_file_lacks_is_refused_with_the_nearest():
    with pytest.raises(InputError, match=r"no column 'Altr' .*`rename`.* Did you mean 'Alter'"):
        read_source(pd.DataFrame({"Alter": [1]}), Reading("label", rename={"Altr": "age"}))


def test_a_new_name_that_another_column_has_is_refused_with_both():
    with pytest.raises(InputError, match="'Alter' and 'age' would both be named"):
        read_source(pd.DataFrame({"Alter": [1], "age": [2]}), Reading("label", rename={"alter": "AGE"}))


@pytest.mark.parametrize("title", ["Alter", "age"])
def test_rows_to_predict_may_have_either_name_and_no_label(tmp_path, title):
    reading = Reading("label", features=("age",), labelled=False, rename=GERMAN)
    table = read_source(written(tmp_path, f"{title}\n3,5\n"), reading)
    assert table.frame.to_dict("list") == {"age": ["3,5"]}


@pytest.mark.parametrize("rename", [{"a": "x", "A": "y"}, {"a": "x", "b": "X"}, {"a": " "}])
def test_a_rename_that_contradicts_itself_is_refused_before_any_file_is_read(rename):
    with pytest.raises(ValidationError, match="name"):
        MemberConfig(data="rows.csv", rename=rename)
