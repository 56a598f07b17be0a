"""The loss per token, its gradients, and the offsets that keep word frequencies from being paid for."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from alphatune.learners.network import language_scoring
from alphatune.learners.network.language_scoring import frequency_offsets
from alphatune.learners.network.scoring import Scorer
from alphatune.torch_runtime import seeded
from tests.language.tiny import learner, texts


def trained(member):
    return (
        member.trainer()
        .train(member.initial, member.terms.training.hyperparameters(), 1)
        .update.applied_to(member.initial)
    )


def test_the_loss_per_token_is_that_of_transformers_with_padding_masked(base):
    member = learner(base, texts(0))
    scorer = member.scorer()
    predictions = scorer.predict(trained(member))
    tokens = scorer.rows.take(slice(None)).long()
    mask = tokens >= 0
    assert len(set(mask.sum(dim=1).tolist())) > 1
    theirs = member.network.module(
        input_ids=(tokens * mask)[:, :24],
        attention_mask=mask[:, :24],
        labels=tokens.where(mask, -100)[:, :24],
    ).loss.item()
    assert scorer.score("loss", predictions) == pytest.approx(theirs, rel=1e-5)
    assert scorer.score("perplexity", predictions) == pytest.approx(np.exp(theirs), rel=1e-5)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 40), min_size=12, max_size=12), st.integers(1, 24))
def test_each_token_of_a_long_text_is_predicted_once_and_a_text_stays_in_one_split(base, lengths, size):
    table = pd.DataFrame({"text": [f"w{number} " * length for number, length in enumerate(lengths)]})
    member, found = learner(base, table, {"max_tokens": size}), {}
    for split in ("train", "validation", "test"):
        tokens = member.data.rows(member.schema, split).take(slice(None))
        assert tokens.shape[1] == size + 1
        for token in tokens[:, 1:][tokens[:, 1:] > 0].tolist():
            found.setdefault(token - 2, []).append(split)
    assert [len(found[number]) for number in range(12)] == lengths
    assert all(len(set(splits)) == 1 for splits in found.values())


def test_the_gradient_taken_in_blocks_is_the_gradient_of_the_weighted_loss(base, monkeypatch):
    monkeypatch.setattr(language_scoring, "_BLOCK_TOKENS", 30)
    member = learner(base, texts(0).assign(cost=np.arange(40) % 2), {"weight": "cost"})
    scorer, model = member.scorer(), trained(member)
    (ours, gradient), (theirs, plain) = scorer.gradient(model, "loss"), Scorer.gradient(scorer, model, "loss")
    np.testing.assert_allclose(gradient, plain, atol=1e-6)
    np.testing.assert_allclose(ours.losses, theirs.losses, rtol=1e-5)
    assert set(np.round(ours.weights / ours.targets / (ours.weights / ours.targets).max(), 3)) == {0, 1}
    assert np.isfinite(scorer.gradient_with_offsets(model)).all()


def test_what_a_model_believes_of_word_frequencies_does_not_move_the_pilots_gradient(base):
    member = learner(base, texts(0))
    scorer, model = member.scorer(), trained(member)
    before = scorer.gradient_with_offsets(model), scorer.gradient(model, "loss")[1]
    bias = torch.linspace(-3, 3, 14)
    member.network.module.get_output_embeddings().register_forward_hook(lambda _, __, logits: logits + bias)
    after = scorer.gradient_with_offsets(model), scorer.gradient(model, "loss")[1]
    moved = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(after, before, strict=True)]
    assert moved[0] < 0.01 and moved[1] > 0.3


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(1, 30))
def test_under_the_offsets_each_token_is_expected_as_often_as_it_occurs(seed, vocabulary):
    generator = torch.Generator().manual_seed(seed)
    tokens = torch.cat(
        [torch.arange(vocabulary), torch.randint(min(3, vocabulary), (50,), generator=generator)]
    )
    logits = 3 * torch.randn(len(tokens), vocabulary, generator=generator)
    weights = 0.5 + torch.rand(len(tokens), generator=generator)
    expected = weights @ (logits + frequency_offsets(logits, tokens, weights)).softmax(dim=1)
    torch.testing.assert_close(expected, torch.bincount(tokens, weights), rtol=0.01, atol=0)


def test_a_model_with_rotary_positions_trains_in_half_precision_and_sends_no_buffer(base, tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    with seeded(0):
        model = LlamaForCausalLM(LlamaConfig(vocab_size=14, initializer_range=0.1, **sizes))
    model.save_pretrained(shutil.copytree(base, tmp_path / "llama"))
    member = learner(tmp_path / "llama", texts(0), {"model_options": {"dtype": "bfloat16"}})
    assert member.network.module.get_input_embeddings().weight.dtype == torch.bfloat16
    assert member.initial.nbytes == member.initial.parameters.nbytes
    before, after = (
        member.scorer().predict(each).losses.mean() for each in (member.initial, trained(member))
    )
    assert after < before


def test_dropout_is_off_even_in_a_base_that_applies_it_as_a_function(base, tmp_path):
    from transformers import OPTConfig, OPTForCausalLM

    sizes = {"hidden_size": 16, "ffn_dim": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    with seeded(0):
        model = OPTForCausalLM(OPTConfig(vocab_size=14, dropout=0.5, **sizes))
    model.save_pretrained(shutil.copytree(base, tmp_path / "opt"))
    for folder in (tmp_path / "opt", base):
        member = learner(folder, texts(0))
        member.network.load(member.initial, training=True)
        passages = member.trainer().rows.take(slice(4))
        assert torch.equal(member.network.forward(passages), member.network.forward(passages))


STATE_SPACE = {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 16}
ARCHITECTURES = {
    "mamba": STATE_SPACE,
    "falcon_mamba": STATE_SPACE,
    "mamba2": STATE_SPACE | {"num_heads": 4, "head_dim": 8, "n_groups": 1, "chunk_size": 8},
    "phi3": STATE_SPACE | HEADS | {"auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}},
}


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_the_default_adapters_train_on_each_base_as_transformers_saved_it(base, tmp_path, model_type):
    from transformers import AutoConfig, AutoModelForCausalLM

    tokens = {"vocab_size": 14, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    config = AutoConfig.for_model(model_type, **tokens, **ARCHITECTURES[model_type])
    with seeded(0):
        model = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    model.save_pretrained(shutil.copytree(base, tmp_path / "base"))
    member = learner(tmp_path / "base", texts(0))
    before, after = (
        member.scorer().predict(each).losses.mean() for each in (member.initial, trained(member))
    )
    assert after < before


def test_logits_are_held_for_a_few_rows_at_a_time_however_many_are_scored(base):
    member, held = learner(base, {"data": texts(0), "validation": texts(1, 400)}), []
    head = member.network.module.get_output_embeddings()
    head.register_forward_hook(lambda _, __, logits: held.append(logits.shape[0] * logits.shape[1]))
    member.scorer().predict(member.initial)
    member.scorer().gradient_with_offsets(member.initial)
    assert max(held) <= 512 and sum(held) > 6000
