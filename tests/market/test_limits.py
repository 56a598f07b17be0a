"""Terms that are past a limit are refused in one line, before the work that they would cause."""

import itertools
import os

import pytest

import alphatune
from alphatune.market_file import parsing, validation
from tests.markets import command, market, market_file, member_data

DEEP = {
    "lists": "name = " + "[" * 2000 + "]" * 2000,
    "lists that are never closed": "name = " + "[" * 500_000,
    "inline tables": "name = " + "{a = " * 2000 + "1" + "}" * 2000,
    "lists that the parser can hold": "task.model_options.x = " + "[" * 210 + "]" * 210,
    "a dotted key": ".".join(["a"] * 400_000) + " = 1",
    "a dotted key in quotes": " . ".join(['"a=b"', "'#'"] * 50_000) + " = 1",
    "a table's name": "[" + ".".join(["a"] * 400_000) + "]",
    "a key after a string of several lines": 'name = """a"b\n""""\n' + ".".join(["a"] * 400_000) + " = 1",
    "a member's key": "members.z.rename = " + "[" * 100 + "]" * 100,
}
LONG = {
    "digits": "seed = " + "9" * 5000,
    "hexadecimal": "seed = 0x" + "f" * 5000,
    "an exponent": "rounds = 1e999999999",
    "an exponent past any decimal": "rounds = 1e" + "9" * 30,
}


def refusal(capsys, *arguments):
    status, out, err = command(capsys, "check", *arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    return err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        *zip(DEEP.values(), itertools.repeat("nested too deeply")),
        *zip(LONG.values(), itertools.repeat("1,000 digits")),
    ],
    ids=[*DEEP, *LONG],
)
def test_a_market_file_that_is_too_deep_or_has_an_endless_number_is_named(text, said, tmp_path, capsys):
    (path := tmp_path / "market.toml").write_text(text)
    line = refusal(capsys, path)
    assert str(path) in line and said in line


@pytest.mark.parametrize(
    "setting",
    [DEEP["lists"], ".".join(["a"] * 2000) + "=1", ". x".join("a" * 2000) + "=1"],
    ids=["value", "key", "words"],
)
def test_a_setting_that_is_nested_too_deeply_is_refused(setting, tmp_path, capsys):
    assert "nested too deeply" in refusal(capsys, market_file(tmp_path), "--set", setting)


def test_keys_from_python_that_hold_themselves_are_refused():
    options = {}
    options |= {"left": options, "right": options}
    with pytest.raises(alphatune.InputError, match="nested too deeply"):
        market({"task.model_options": options})


def test_dots_and_brackets_in_strings_comments_and_lists_of_numbers_are_not_nesting(tmp_path):
    noise = "a.[{" * 40
    text = f"""name = "\\"{noise}"  # {noise}
task.ignore = ['{noise}', '''\n{noise}''', \"\"\"\n{noise}\"\"\"]
training.lr = [{", ".join(f"0.{n}" for n in range(1, 60))}]"""
    (path := tmp_path / "market.toml").write_text(text)
    keys = parsing.read(path)
    assert keys["name"] == f'"{noise}' and keys["task"]["ignore"] == [noise] * 3


def test_a_wide_table_of_decimals_is_called_invalid_toml_and_not_a_deep_key(tmp_path, capsys):
    (tmp_path / "rows.tsv").write_text("\t".join(["0.5"] * 100))
    assert "not valid TOML" in refusal(capsys, tmp_path / "rows.tsv")


@pytest.mark.parametrize(
    "content", ["[" * 100_000, '{"features":' * 2000 + "1" + "}" * 2000], ids=["lists", "objects"]
)
def test_a_schema_that_is_nested_too_deeply_is_named(content, tmp_path, capsys):
    (tmp_path / "deep.json").write_text(content)
    line = refusal(capsys, market_file(tmp_path), "--set", "task.schema=deep.json")
    assert "task.schema: deep.json is nested too deeply" in line


def test_a_huge_file_is_read_as_neither_a_market_nor_a_schema(tmp_path, capsys):
    (huge := tmp_path / "huge").touch()
    os.truncate(huge, 16 * validation.MAX_SCHEMA_BYTES)
    assert "at most 1 MB" in refusal(capsys, huge)
    assert "task.schema: huge is over 64 MB" in refusal(
        capsys, market_file(tmp_path), "--set", "task.schema=huge"
    )


def test_too_many_members_are_refused_before_any_of_their_files_is_looked_for(tmp_path, capsys):
    (path := tmp_path / "market.toml").write_text(
        "".join(f'members.m{i} = "{i}.csv"\n' for i in range(30_000))
    )
    assert "from 2 to 1000 members, and this one has 30000" in refusal(capsys, path)


def test_only_the_first_of_countless_unknown_keys_are_explained():
    with pytest.raises(alphatune.InputError) as refused:
        market({"training": {f"key{i}": 1 for i in range(5000)}})
    assert len(refused.value.problems) == 100


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"rounds": 100_001}, "rounds: .*100000"),
        ({"task.image_size": 10**9}, r"task\.image_size: .*1,024"),
        ({"task.ramps": 65}, r"task\.ramps: .*64"),
        ({"task.buckets": 10**9}, r"task\.buckets: .*50000"),
        ({"task.categories": {"p": [*range(2001)]}}, r"task\.categories: .*2,000"),
        ({"appraisal.folds": 11}, r"appraisal\.folds: .*10"),
        ({"tuning.method": "halving", "tuning.candidates": 1001}, r"tuning\.candidates: .*1000"),
        ({"tuning.method": "halving", "tuning.weights": [{"a": 1}] * 1001}, r"tuning\.weights: .*1,000"),
        (
            {"appraisal.method": "shapley", "members": dict.fromkeys(map(str, range(1000)), member_data(0))},
            r"appraisal\.permutations: .*5,000",
        ),
    ],
)
def test_a_key_past_its_limit_is_refused_before_any_data_is_read(keys, said):
    with pytest.raises(alphatune.InputError, match=said):
        market(keys)
