"""An encoder's own settings, with sentence-transformers as the judge of what they mean."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from alphatune.errors import InputError
from alphatune.inputs.pretrained import model_digest
from alphatune.inputs.table.embedding import Embeddings
from alphatune.schema import TextEncoder
from tests.data.consortium import agreed, hold
from tests.text.notes import FILLERS, WIDTH, edit_json, embed, notes, with_modules

TEXTS = ["the patient seems Calm", " ".join(FILLERS * 5) + " fever"]
OWN, GENERAL = "sentence_bert_config.json", "config_sentence_transformers.json"
POOLING, DENSE = "1_Pooling/config.json", "2_Dense/config.json"
PROMPT = {"prompts": {"query": "today again "}, "default_prompt_name": "query"}
SETTINGS = {
    "a residual": {DENSE: {"use_residual": True}},
    "fewer dimensions": {GENERAL: {"truncate_dim": 8}},
    "a limit for the tokenizer": {OWN: {"max_seq_length": 9, "tokenizer_args": {"model_max_length": 4}}},
    "a limit for each call": {OWN: {"max_seq_length": 9, "processing_kwargs": {"text": {"max_length": 5}}}},
    "a limit in an older file": {"sentence_distilbert_config.json": {"max_seq_length": 6}},
    "no limit but the model's": {"tokenizer_config.json": {"model_max_length": 10**30}},
    "a cut from the left": {"tokenizer_config.json": {"truncation_side": "left"}},
    "a tokenizer that keeps case": {OWN: {"processor_kwargs": {"do_lower_case": False}}},
    "a prompt that is not pooled": {GENERAL: PROMPT, POOLING: {"include_prompt": False}},
}


@pytest.fixture
def folder(copy):
    with_modules(copy, "Pooling", "Dense")
    edit_json(copy / "tokenizer_config.json", model_max_length=20)
    edit_json(copy / DENSE, in_features=WIDTH, out_features=WIDTH, bias=False)
    weight = torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(0)) / 4
    safetensors.torch.save_file({"linear.weight": weight}, copy / "2_Dense" / "model.safetensors")
    return copy


def apply(folder, files):
    for name, changes in files.items():
        edit_json(folder / name, **changes)


def as_the_library_loads(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu", local_files_only=True)


@pytest.mark.parametrize("case", SETTINGS)
def test_each_setting_gives_the_vectors_of_sentence_transformers_and_another_digest(folder, case):
    before = Embeddings.named(str(folder), Path(), "cpu").encoder, embed(folder, TEXTS)
    apply(folder, SETTINGS[case])
    expected = as_the_library_loads(folder).encode(TEXTS, normalize_embeddings=True)
    assert embed(folder, TEXTS) == pytest.approx(expected, abs=1e-5)
    assert expected != pytest.approx(before[1], abs=1e-3)
    assert Embeddings.named(str(folder), Path(), "cpu").encoder.digest != before[0].digest


def test_a_folder_as_the_library_saves_it_has_the_digest_of_its_files(folder, tmp_path):
    apply(folder, {OWN: {"max_seq_length": 9}, GENERAL: PROMPT})
    model = as_the_library_loads(folder)
    model.save(str(saved := tmp_path / "saved"), create_model_card=False)
    assert embed(saved, TEXTS) == pytest.approx(model.encode(TEXTS, normalize_embeddings=True), abs=1e-5)
    assert Embeddings.named(str(saved), Path(), "cpu").encoder.digest == model_digest(saved)


@pytest.mark.parametrize(
    ("file", "settings", "name"),
    [
        (OWN, {"tokenizer_name_or_path": "some/other"}, "tokenizer_name_or_path"),
        (OWN, {"config_args": {"num_hidden_layers": 0}}, "config_kwargs.num_hidden_layers"),
        (OWN, {"modality_config": {"message": {"method": "forward"}}}, "modality_config.message"),
        (GENERAL, {"model_type": "CrossEncoder"}, "model_type"),
        (POOLING, {"temperature": 2}, "temperature"),
        (DENSE, {"gated": True}, "gated"),
    ],
)
def test_a_setting_that_is_not_known_is_refused_by_name(folder, file, settings, name):
    apply(folder, {file: settings})
    with pytest.raises(InputError, match=f"unknown setting {name}"):
        embed(folder, TEXTS)


def test_a_stored_model_keeps_the_vectors_that_it_was_trained_on_and_so_does_a_market_from_it(folder):
    plain, schema = embed(folder, TEXTS), agreed(notes(0), text="note", encoder=str(folder)).schema
    for case in ("a residual", "fewer dimensions", "a limit in an older file", "a cut from the left"):
        apply(folder, SETTINGS[case])
    stored = TextEncoder(name=str(folder), digest=model_digest(folder), width=WIDTH)
    assert np.array_equal(Embeddings.for_model(stored, Path()).vectors(TEXTS, WIDTH), plain)
    pinned = schema.model_copy(update={"encoder": stored})
    assert hold(notes(0), encoder=str(folder), pinned_schema=pinned).profile.encoder == stored
