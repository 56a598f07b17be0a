"""The files, keys and base models that a language model accepts, and what it says of the others."""

import json
import shutil
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import alphatune
from alphatune.coordinator.agreement import agree
from alphatune.data.table import Table
from alphatune.errors import InputError
from alphatune.inputs.pretrained import model_digest
from alphatune.inputs.tokens.reading import written_texts
from alphatune.member import copies
from alphatune.rows.member_data import open_data
from alphatune.terms import MemberConfig
from tests.language.tiny import WORDS, learner, market, save_base, texts


def test_each_format_of_a_file_gives_the_same_rows(base, tmp_path):
    table = texts(0).text.str.replace("w3", 'w3 , "w4" ;').to_frame()
    table.to_csv(tmp_path / "a.csv", index=False, lineterminator="\r\n")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.txt").write_text("\n\n".join(table.text), "utf-8-sig")
    assert len({learner(base, data).data.profile.fingerprint for data in [table, *tmp_path.iterdir()]}) == 1


def test_an_audit_finds_repeated_texts_and_those_that_lost_a_word(tmp_path):
    words, rng = [f"w{number}" for number in range(300)], np.random.default_rng(0)
    base, honest = save_base(tmp_path, words=words), [rng.choice(words, 22) for _ in range(100)]

    def survey(rows):
        return copies.survey_copies(learner(base, pd.DataFrame({"text": [*map(" ".join, rows)]})))

    assert survey(honest * 2) == (200, 100, 0)
    assert survey(honest + [row[1:] for row in honest]).near_share > 0.5


def test_a_lone_column_is_not_cut_at_its_commas_whatever_the_case_of_its_name(base, tmp_path):
    table = texts(0).text.str.replace(" ", " , ", n=1).to_frame("Note")
    (tmp_path / "a.csv").write_text("\n".join(["Note", *table.Note]))
    read = (learner(base, data, {"text": "Note"}).data.profile for data in (table, tmp_path / "a.csv"))
    assert len({profile.fingerprint for profile in read}) == 1


def test_a_base_in_a_folder_beside_the_market_file_is_not_looked_for_on_the_hub(base):
    task, config = market(base.name).terms.task, MemberConfig(data=texts(0))
    with mock.patch("alphatune.inputs.pretrained._from_hub", side_effect=AssertionError):
        data = open_data("a", config, task, 0, folder=base.parent)
    assert data.profile.tokens.digest == model_digest(base)


def test_a_text_keeps_its_case_and_inner_spacing_however_it_was_saved():
    table = Table.of("notes", pd.DataFrame({"text": [" Cafe\u0301\xa0BILL:\r\n  none ", "none", None]}))
    assert written_texts(table, "text") == ["Caf\u00e9 BILL:\n  none", "none", ""]


def test_blank_texts_are_left_out_with_a_warning_and_other_columns_are_not_read(base):
    table = pd.concat([pd.DataFrame({"text": [" ", None]}), texts(0)]).assign(ward="north")
    data = learner(base, table).data
    assert sum(dict(data.profile.rows).values()) == 40
    assert "row 1: there is no text, as in 2 of 42 rows" in data.warnings[0]
    assert data.profile.columns["ward"].kind == "unusable" and "north" not in data.profile.model_dump_json()


@pytest.mark.parametrize("change", [{"seed": 1}, {"words": WORDS[::-1]}])
def test_members_whose_weights_or_tokenizers_differ_cannot_agree(base, tmp_path, change):
    shutil.copytree(base, tmp_path / "a" / "base")
    save_base(tmp_path / "b" / "base", **change)
    task, config = market("base").terms.task, MemberConfig(data=texts(0))
    profiles = {name: open_data(name, config, task, 0, folder=tmp_path / name).profile for name in "ab"}
    with pytest.raises(InputError, match=r"different weights or tokenizers .* at a; .* at b"):
        agree(profiles, task)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"base_model": None}, "name the folder or the hub model"),
        ({"base_model": "./no/such/folder"}, "there is no folder"),
        ({"kind": "classification"}, 'set task.kind = "language"'),
        ({"label": "text"}, "name its column in task.text"),
        ({"text": "note"}, "no column 'note'"),
        ({"text": ["text", "note"]}, "reads one column"),
        ({"max_tokens": 25}, "at most 24 tokens"),
        ({"model": "mlp"}, 'there is no model "mlp"'),
        ({"model": lambda base: base}, "returns `peft.get_peft_model"),
        ({"model_options": {"megatron_core": "os"}}, "unexpected keyword argument 'megatron_core'"),
        ({"model_options": {"r": 10**10}}, "task.model_options.r: a model of at least 5,120,000,000,000"),
        ({"model_options": {"r": 10**10, "target_modules": ["c_attn"]}}, "at least 1,280,000,000,000"),
        ({"loss": "torch.nn:MSELoss"}, "has its own"),
    ],
)
def test_keys_that_do_not_fit_are_refused_with_the_remedy(base, task, message):
    with pytest.raises(InputError, match=message):
        alphatune.check(market(base, task=task))


def test_a_private_market_is_refused_in_one_sentence(base):
    with pytest.raises(InputError, match='"language" has no private form') as refusal:
        alphatune.check(market(base, privacy={"epsilon": 3}))
    assert len(refusal.value.problems) == 1


def test_without_peft_the_message_gives_the_command_that_installs_it(base, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match=r"needs the package peft.*pip install .*pretrained"):
        alphatune.check(market(base))


def as_a_pickle(folder):
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def with_its_own_code(folder):
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")


def as_a_masked_model(folder):
    from transformers import BertConfig, BertForMaskedLM

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        BertForMaskedLM(BertConfig(vocab_size=14, initializer_range=0.2, **sizes)).save_pretrained(folder)


def without_a_layer(folder):
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    kept = {name: tensor.clone() for name, tensor in tensors.items() if "mlp" not in name}
    safetensors.torch.save_file(kept, folder / "model.safetensors", {"format": "pt"})


def without_a_tokenizer(folder):
    for path in folder.glob("*token*"):
        path.unlink()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (as_a_pickle, "never opened"),
        (with_its_own_code, "never run"),
        (as_a_masked_model, "sees the tokens that it is to predict"),
        (without_a_layer, "its weights lack"),
        (without_a_tokenizer, "tokenizer"),
    ],
)
def test_a_base_that_is_unsafe_or_would_give_a_false_loss_is_refused(base, tmp_path, spoil, message):
    spoil(copy := shutil.copytree(base, tmp_path / "base"))
    with pytest.raises(InputError, match=message):
        alphatune.check(market(copy))
    assert not (copy / "ran").exists()
