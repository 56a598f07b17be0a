"""Reading columns of free text, and hashing their words."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.errors import InputError
from alphatune.inputs.table.text import HashedWords, words_of
from alphatune.schema import Feature
from alphatune.serving.prediction import prepare_inputs
from tests.data.consortium import agreed, hold, refusal, whole
from tests.text.notes import FILLERS, SIGNS, notes

AWKWARD = ['she said "ouch",\nand left', "", "N/A", "1,234", "12", "Ærø café", "头痛发烧", "pain " * 50_000]


def awkward():
    return notes(0, 40).assign(note=np.resize(np.array(AWKWARD, object), 40))


def first_inputs(found, count):
    """The inputs of the source's first rows, whichever splits they fell into."""
    return found.members["a"].prepare(found.schema, np.arange(count)).take(slice(None))


def test_words_fall_into_the_same_buckets_on_every_machine_and_in_every_release():
    (vector,) = HashedWords().vectors(["Lost card"], 4096).toarray()
    assert {int(place): round(float(vector[place]), 4) for place in np.flatnonzero(vector)} == {
        439: -0.6667,
        1423: -0.3333,
        3887: -0.6667,
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Can't pay £5 — WHY?", ["can", "t", "pay", "£", "5", "why"]),
        ("Болит голова, Straße", ["болит", "голова", "strasse"]),
        ("मुझे बुखार है।", ["मुझे", "बुखार", "है"]),
        ("عندي صداع، لماذا؟", ["عندي", "صداع", "لماذا"]),
        ("头痛，ＣＴ正常。", ["头", "痛", "ct", "正", "常"]),
        ("ok👍", ["ok", "👍"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert words_of(text) == words


@given(st.lists(st.text(), min_size=1, max_size=4))
def test_a_texts_vector_has_length_one_or_is_zero_and_depends_on_no_other_text(texts):
    together = HashedWords().vectors(texts, 64).toarray()
    assert np.array_equal(together[0], HashedWords().vectors(texts[:1], 64).toarray()[0])
    assert all(length == 0 or length == pytest.approx(1) for length in np.linalg.norm(together, axis=1))


def test_nothing_that_is_sent_or_shown_holds_a_word_even_of_a_text_that_repeats():
    repeating = notes(0).assign(note="the patient seems calm")
    found = agreed(repeating, notes(1), notes(2).assign(note=""), text=["Note"])
    said = [each.model_dump_json() for each in (*found.profiles.values(), found.schema)]
    said += [found.warnings, *(warning for member in found.members.values() for warning in member.warnings)]
    assert not any(word in text for word in (*FILLERS[1:3], *SIGNS["ill"], *SIGNS["well"]) for text in said)
    assert "'note' is empty at c" in found.warnings


def test_text_stands_among_the_other_inputs_and_changes_none_of_them():
    source = whole(notes(0).assign(weight=np.linspace(50, 90, 120)))
    beside, without = agreed(source, text=["note"], buckets=32).inputs(), agreed(source).inputs()
    assert beside.shape == (120, 34) and torch.equal(beside[:, [0, -1]], without)
    alone = agreed(source, text=["note"], buckets=32, ignore=["age", "weight"]).inputs()
    assert torch.allclose(alone, 2.5 * beside[:, 1:-1])


def test_a_file_gives_the_same_inputs_whatever_its_format_line_endings_and_accents(tmp_path):
    table = awkward().replace(AWKWARD[-1], AWKWARD[-1][:30_000])
    table.to_csv(tmp_path / "plain.csv", index=False)
    windows = unicodedata.normalize("NFD", (tmp_path / "plain.csv").read_text("utf-8")).replace("\n", "\r\n")
    (tmp_path / "windows.csv").write_bytes(windows.encode("utf-16"))
    table.replace({"note": {"12": 12, "": None}}).to_excel(tmp_path / "book.xlsx", index=False)
    table.to_parquet(tmp_path / "typed.parquet")
    sources = [*sorted(tmp_path.glob("*.*")), pd.read_csv(tmp_path / "plain.csv")]
    assert len({hold(source, text=["note"]).profile.fingerprint for source in sources}) == 1


def test_only_an_empty_cell_gives_zeros_and_a_long_text_counts_no_more_than_a_short_one():
    found = agreed(whole(awkward()), text=["note"], ignore=["age"])
    lengths = first_inputs(found, len(AWKWARD)).norm(dim=1) * found.schema.features[0].scale
    assert lengths.tolist() == pytest.approx([1, 0, 0, 1, 1, 1, 1, 1])


def test_a_misspelt_column_and_a_list_of_words_are_refused_without_quoting_a_cell():
    assert "no column 'notes' (`task.text`)" in (message := refusal(notes(0), text=["notes"]))
    assert "Did you mean 'note'" in message
    message = refusal(notes(0).assign(note=[["secret"]] * 120), text=["note"])
    assert "row 1: column 'note' holds a list" in message and "secret" not in message
    assert "is a label" in refusal(notes(0), text=["label"])


@pytest.mark.parametrize(
    ("task", "problem"),
    [
        ({"encoder": "some/model"}, "task.encoder: there is no text"),
        ({"text": "note", "ignore": "Note"}, '"note" is also in task.ignore'),
        ({"text": "note", "encoder": "some/model", "buckets": 9}, "task.buckets: only hashed words"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(task, problem):
    with pytest.raises(InputError, match=problem):
        alphatune.Market(members={"a": notes(0), "b": notes(1)}, task=task, rules={"reserve": "5"})


def test_a_pinned_schema_reads_its_text_without_being_told_again():
    first = agreed(whole(notes(0)), text=["note"], buckets=32)
    assert torch.equal(agreed(whole(notes(0)), pinned_schema=first.schema).inputs(), first.inputs())


def test_a_model_of_one_text_column_takes_a_list_of_texts_or_a_file_of_that_column_alone(tmp_path):
    found, texts = agreed(whole(awkward()), text=["note"], ignore=["age"]), AWKWARD[:4]
    assert torch.equal(prepare_inputs(texts, found.schema).take(slice(None)), first_inputs(found, 4))
    (tmp_path / "new.csv").write_text('note\nshe said "ouch", and left\n')
    assert torch.equal(
        prepare_inputs(tmp_path / "new.csv", found.schema).take(slice(None)), first_inputs(found, 1)
    )


def test_a_model_of_one_text_column_takes_a_list_of_records():
    found = agreed(whole(notes(0)), text=["note"], ignore=["age"])
    records = notes(0)[["note"]].to_dict("records")
    assert torch.equal(prepare_inputs(records, found.schema).take(slice(None)), found.inputs())


@pytest.mark.parametrize("empty", ["", '""', " "])
def test_an_empty_cell_in_a_file_of_one_column_keeps_its_place_among_the_predictions(tmp_path, empty):
    schema = agreed(whole(notes(0)), text=["note"], ignore=["age"]).schema
    (tmp_path / "new.csv").write_text(f"\nnote\n{empty}\nfever\n{empty}\ncalm\n\n")
    read, listed = (prepare_inputs(s, schema) for s in (tmp_path / "new.csv", ["", "fever", "", "calm"]))
    assert torch.equal(read.take(slice(None)), listed.take(slice(None)))


def test_a_node_refuses_a_schema_that_would_look_for_whole_texts_among_its_rows():
    found = agreed(notes(0), text=["note"], ignore=["age"])
    guess = Feature(name="note", kind="category", categories=("the patient seems calm",))
    probing = found.schema.model_copy(update={"features": (guess,), "input_shape": (1,)})
    assert found.schema.is_plausible_for(found.profiles["a"])
    assert not probing.is_plausible_for(found.profiles["a"])
