"""Embedding text with a frozen Hugging Face model."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from alphatune.coordinator.agreement import agree
from alphatune.errors import InputError
from alphatune.inputs.pretrained import find_model, model_digest
from alphatune.inputs.table import embedding
from alphatune.terms import TaskTerms
from alphatune.torch_runtime import seeded
from tests.data.consortium import agreed, hold, refusal
from tests.text.notes import POSITIONS, WIDTH, edit_json, embed, notes, tiny_encoder, with_modules

TEXT = "the patient seems calm"


def token_states(folder):
    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
    return AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[0].detach()


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        (None, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda states: torch.cat([states.amax(0), states.mean(0)]),
        ),
    ],
)
def test_tokens_are_pooled_as_the_models_own_configuration_says(copy, settings, pool):
    if settings:
        with_modules(copy, "Pooling", "Normalize")
        edit_json(copy / "1_Pooling" / "config.json", **settings)
    expected = pool(token_states(copy))
    assert embed(copy, [TEXT])[0] == pytest.approx((expected / expected.norm()).numpy(), abs=1e-5)


def test_a_dense_layer_after_the_pooling_is_applied_and_digested(copy):
    with_modules(copy, "Pooling", "Dense")
    edit_json(copy / "1_Pooling" / "config.json", pooling_mode_cls_token=True)
    edit_json(copy / "2_Dense" / "config.json", activation_function="torch.nn.modules.activation.Tanh")
    before, weight = model_digest(copy), torch.linspace(-1, 1, 3 * WIDTH).reshape(3, WIDTH)
    safetensors.torch.save_file({"linear.weight": weight}, copy / "2_Dense" / "model.safetensors")
    expected = torch.tanh(weight @ token_states(copy)[0])
    assert embed(copy, [TEXT])[0] == pytest.approx((expected / expected.norm()).numpy(), abs=1e-5)
    assert model_digest(copy) != before


def test_a_texts_vector_is_the_same_to_the_last_bit_whatever_is_embedded_with_it(encoder, monkeypatch):
    monkeypatch.setenv("ALPHATUNE_CACHE", "")
    texts = [*dict.fromkeys(notes(0).note)]
    together = embed(encoder, texts)
    assert np.array_equal(together[::-3], embed(encoder, texts[::-3]))
    assert np.array_equal(together[7], embed(encoder, texts[7:8])[0])


def test_an_empty_text_gives_zeros_and_a_long_one_is_read_from_its_start_with_a_warning(encoder, caplog):
    empty, long, cut, foreign = embed(
        encoder, ["", "pain " * POSITIONS + "calm " * 10**6, "pain " * 20, "头痛"]
    )
    assert not empty.any() and np.array_equal(long, cut) and np.linalg.norm(foreign) == pytest.approx(1)
    assert "reads only the first 22 tokens of 2 texts" in caplog.text and "pain" not in caplog.text


def test_no_text_is_embedded_twice_unless_its_kept_vector_is_damaged(encoder, cache, monkeypatch):
    first = embed(encoder, [TEXT])
    with monkeypatch.context() as patch:
        patch.setattr(embedding, "_loaded", None)
        assert np.array_equal(embed(encoder, [TEXT]), first)
    (path,) = cache.glob("embeddings/*")
    assert TEXT.encode() not in path.read_bytes() and path.parent.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE vectors SET vector = zeroblob(length(vector))")
    assert np.array_equal(embed(encoder, [TEXT]), first)
    path.write_bytes(b"not a database" * 100)
    assert np.array_equal(embed(encoder, [TEXT]), first)


def test_the_digest_follows_the_weights_and_the_tokenizer_and_not_how_they_were_saved(encoder, copy):
    tensors = safetensors.torch.load((copy / "model.safetensors").read_bytes())
    (copy / "model.safetensors").unlink()
    for shard in (0, 1):
        safetensors.torch.save_file(dict([*tensors.items()][shard::2]), copy / f"model-{shard}.safetensors")
    edit_json(copy / "config.json", transformers_version="0.1")
    vocabulary = (copy / "vocab.txt").read_bytes()
    (copy / "vocab.txt").write_bytes(vocabulary.replace(b"\n", b"\r\n"))
    assert model_digest(copy) == model_digest(Path(encoder))
    (copy / "vocab.txt").write_bytes(vocabulary.replace(b"calm", b"cool"))
    assert model_digest(copy) != model_digest(Path(encoder))


def test_the_member_whose_encoder_differs_is_named_and_refuses_the_others_schema(encoder, tmp_path):
    task = TaskTerms(text="note", encoder="model")
    held = {"a": tiny_encoder(tmp_path, seed=1), "b": encoder, "c": encoder}
    profiles = {}
    for name, folder in held.items():
        profile = hold(notes(0), name, text="note", encoder=str(folder)).profile
        named = profile.encoder.model_copy(update={"name": task.encoder})
        profiles[name] = profile.model_copy(update={"encoder": named})
    with pytest.raises(InputError, match="settings at a differ from the others"):
        agree(profiles, task)
    schema = agree({"b": profiles["b"]}, task).schema
    assert schema.is_plausible_for(profiles["c"]) and not schema.is_plausible_for(profiles["a"])
    with pytest.raises(InputError, match=r"^member a: the digest of its encoder[^\n]*$"):
        agree(profiles, task.model_copy(update={"pinned_schema": schema}))


def test_a_pinned_schema_never_makes_a_member_load_the_encoder_that_it_names(encoder):
    schema = agreed(notes(0), text="note", encoder=encoder).schema
    assert "which `task.encoder` must name" in refusal(notes(0), pinned_schema=schema)


def with_own_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_json(folder / "config.json", auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})


def of_another_architecture(folder):
    with_own_code(folder)
    edit_json(folder / "config.json", model_type="own")


def with_an_activation_of_its_own(folder):
    with_own_code(folder)
    with_modules(folder, "Pooling", "Dense")
    edit_json(folder / "2_Dense" / "config.json", activation_function="own.Activation")
    safetensors.torch.save_file({"linear.weight": torch.eye(WIDTH)}, folder / "2_Dense" / "model.safetensors")


def without_a_tensor(folder):
    tensors = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    del tensors["encoder.layer.0.output.dense.weight"]
    safetensors.torch.save_file(tensors, folder / "model.safetensors")


FAULTS = {
    "such code is never run": of_another_architecture,
    "Activation, is not one of torch's": with_an_activation_of_its_own,
    "pytorch_model.bin is never opened": lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"),
    "it has no tokenizer": lambda folder: (folder / "vocab.txt").unlink(),
    "would draw at random": without_a_tensor,
    "it cannot be read": lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"),
    "its modules are Transformer, Pooling, Router": lambda folder: with_modules(folder, "Pooling", "Router"),
    "there is no folder": shutil.rmtree,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_folder_that_cannot_be_used_safely_is_refused_with_the_cause(copy, cause):
    FAULTS[cause](copy)
    assert cause in refusal(notes(0), text="note", encoder=str(copy))
    assert not (copy / "ran").exists()


def test_a_folder_that_offers_its_own_code_is_read_with_the_librarys_class(encoder, copy):
    with_own_code(copy)
    edit_json(copy / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", None]})
    edit_json(copy / "config.json", _attn_implementation="some/kernel")
    assert np.array_equal(embed(copy, [TEXT]), embed(encoder, [TEXT])) and not (copy / "ran").exists()


@pytest.mark.parametrize(("stated", "read"), [({"model_max_length": 8}, 8), ({}, 512)])
def test_a_model_without_a_limit_of_positions_reads_as_much_as_its_tokenizer(copy, caplog, stated, read):
    from transformers import XLNetConfig, XLNetModel

    with seeded(0):
        XLNetModel(XLNetConfig(vocab_size=19, d_model=8, n_layer=1, n_head=1, d_inner=8)).save_pretrained(
            copy
        )
    edit_json(copy / "tokenizer_config.json", tokenizer_class="BertTokenizer", **stated)
    assert embed(copy, ["pain " * 600]).shape == (1, 8) and f"the first {read} tokens" in caplog.text


@pytest.mark.parametrize("package", ["transformers", "sentence_transformers"])
def test_without_a_library_the_message_has_the_command_that_installs_it(encoder, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    message = refusal(notes(0), text="note", encoder=encoder)
    assert message.startswith(f"task.encoder needs the package {package}") and '[pretrained]"' in message


@pytest.mark.slow
def test_minilm_from_the_hub_gives_the_vectors_of_its_model_card():
    try:
        folder = find_model("sentence-transformers/all-MiniLM-L6-v2", Path(), "task.encoder")
    except InputError as error:
        pytest.skip(str(error))
    states = token_states(folder).mean(0)
    assert embed(folder, [TEXT])[0] == pytest.approx((states / states.norm()).numpy(), abs=1e-5)
