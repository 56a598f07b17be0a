"""What `init` proposes for files of text."""

import pandas as pd
import pytest

import alphatune
from alphatune.errors import InputError

SENTENCES = [f"the {thing} is {state} again today" for thing in "abcdef" for state in ("up", "down", "late")]


def files(folder, suffix, **columns):
    for name in "ab":
        if suffix == ".txt":
            (folder / f"{name}.txt").write_text("\n".join(SENTENCES))
        else:
            pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    return sorted(folder.glob(f"*{suffix}"))


@pytest.mark.parametrize(("suffix", "column"), [(".txt", "text"), (".csv", "Note")])
def test_files_of_text_alone_get_a_language_model_without_a_download(tmp_path, monkeypatch, suffix, column):
    monkeypatch.setattr("alphatune.inputs.tokens.base_model.BaseModel.find", pytest.fail)
    notes = [*SENTENCES, "well, it is late", "it is down"]
    path = alphatune.init(files(tmp_path, suffix, Note=notes), out=tmp_path / "market.toml")
    terms = alphatune.Market.from_toml(path).terms
    assert (terms.task.kind, terms.task.text) == ("language", (column,))
    assert (terms.rounds, terms.training.optimizer, terms.appraisal.rounds) == (8, "adamw", 4)


def test_beside_another_column_a_forgotten_label_is_asked_for(tmp_path):
    with pytest.raises(InputError, match="no column 'label'"):
        alphatune.init(files(tmp_path, ".csv", text=SENTENCES, topic="x"), out=tmp_path / "market.toml")


def test_with_a_base_model_the_column_of_sentences_is_found_and_the_file_passes_check(base, tmp_path):
    paths = files(tmp_path, ".csv", ward="north", note=SENTENCES)
    path = alphatune.init(paths, out=tmp_path / "terms" / "market.toml", base_model=base)
    market = alphatune.Market.from_toml(path)
    task = market.terms.task
    assert (task.text, task.ignore, task.max_tokens) == (("note",), ("ward",), 24)
    assert task.base_model.startswith("../") and alphatune.check(market).parameters == 4096


def test_of_two_columns_of_sentences_the_user_must_choose(tmp_path):
    paths = files(tmp_path, ".csv", question=SENTENCES, answer=SENTENCES)
    with pytest.raises(InputError, match="Name it with --text"):
        alphatune.init(paths, out=tmp_path / "market.toml", kind="language")
    path = alphatune.init(paths, out=tmp_path / "market.toml", kind="language", text="answer")
    assert alphatune.Market.from_toml(path).terms.task.ignore == ("question",)
