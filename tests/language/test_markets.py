"""Markets in which adapters on a language model are trained from text."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

import alphatune
from alphatune.errors import InputError
from alphatune.records import files
from tests.language.tiny import learner, market, save_base, texts
from tests.records.stopping import stop_at


def three_members(base):
    data = [{"data": texts(0), "test": texts(9)}, texts(1), texts(2, shuffled=True)]
    return market(base, data, rounds=3)


@pytest.fixture(scope="module")
def result(base, tmp_path_factory):
    return alphatune.run(three_members(base), tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def brief(base, tmp_path_factory):
    """A short market on a copy of the base, and its result."""
    folder = tmp_path_factory.mktemp("brief")
    keys = {"rounds": 2, "appraisal": {"folds": 1}, "personal": {"enabled": False}}
    the_market = market(shutil.copytree(base, folder / "base"), **keys)
    return the_market, alphatune.run(the_market, folder / "run")


def test_ordered_words_earn_and_the_same_words_shuffled_earn_nothing(result):
    assert result.payments["b"] < -20 and result.payments["c"] == 0
    alphatune.verify(result.directory)


def test_predict_gives_each_texts_loss_and_their_mean_by_token_is_the_score(result):
    said = result.predict(texts(9), member="a")
    assert list(said) == ["tokens", "loss", "perplexity"]
    assert said.tokens.tolist() == [len(text.split()) + 1 for text in texts(9).text]
    mean = np.average(said.loss, weights=said.tokens)
    assert result.scores["a"]["personal"] == pytest.approx(
        {"loss": mean, "perplexity": np.exp(mean)}, rel=1e-5
    )
    assert result.predict(texts(9, shuffled=True), member="a").loss.mean() > said.loss.mean() + 0.3


def test_a_text_longer_than_the_model_reads_is_scored_whole_and_a_blank_one_has_no_score(result):
    said = result.predict(["w0 w1 w2 w3 w4 w5 " * 20, " ", "w0 w1"])
    assert said.tokens.tolist() == [121, 0, 3]
    assert said.loss.isna().tolist() == [False, True, False]
    assert said.loss[2] == pytest.approx(result.predict(["w0 w1"]).loss[0], rel=1e-5)


def test_a_blank_line_keeps_its_place_among_the_predictions(result, tmp_path):
    (tmp_path / "new.txt").write_text("w0\n\nw0 w1\n\n")
    assert result.predict(tmp_path / "new.txt").tokens.tolist() == [2, 0, 3]


def test_only_adapters_are_stored_or_travel(result, base):
    stored = safetensors.torch.load_file(result.directory / files.MODEL)
    assert all(".lora_" in name for name in stored)
    assert sum(tensor.numel() for tensor in stored.values()) == alphatune.check(market(base)).parameters
    frozen = safetensors.torch.load_file(base / "model.safetensors")["transformer.wte.weight"][0]
    every_file = (path for path in result.directory.rglob("*") if path.is_file())
    assert not any(frozen.numpy().tobytes() in path.read_bytes() for path in every_file)


def test_a_resumed_market_equals_an_unbroken_one_and_passes_an_audit(brief, tmp_path):
    the_market, unbroken = brief
    stop_at(the_market, tmp_path, "appraise", 1)
    resumed = alphatune.run(the_market, tmp_path)
    assert (resumed.payments, resumed.scores) == (unbroken.payments, unbroken.scores)
    assert alphatune.audit(tmp_path, the_market, "b", tasks=3, challenge="one").passed


def test_exported_adapters_load_in_peft_and_continue_a_text(result, base, tmp_path):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    for _ in range(2):  # An export replaces an earlier one.
        result.export(tmp_path / "adapters", member="a")
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), tmp_path / "adapters")
    tokens = torch.tensor([[0, 3, 4, 5, 0]])
    ours = result.predict(["w1 w2 w3"], member="a").loss[0]
    assert model(input_ids=tokens, labels=tokens).loss.item() == pytest.approx(ours, rel=1e-5)
    assert model.generate(input_ids=tokens[:, :3], max_new_tokens=2)[0].tolist() == [0, 3, 4, 5, 6]
    assert model.peft_config["default"].base_model_name_or_path == str(base)
    with pytest.raises(InputError, match="holds other files"):
        result.export(base)
    with pytest.raises(InputError, match="name a folder"):
        result.export(tmp_path / "model.onnx")


def test_a_later_market_continues_from_the_adapters(result, base, tmp_path):
    data, task = [{"data": texts(0), "test": texts(9)}, texts(1)], {"start_from": result.directory}
    keys = {"rounds": 1, "appraisal": {"folds": 1}, "training": {"lr": 1e-6}, "personal": {"enabled": False}}
    later = alphatune.run(market(base, data, task, **keys), tmp_path)
    assert later.scores["a"]["delivered"] == pytest.approx(result.scores["a"]["delivered"], rel=1e-3)


def test_the_statement_speaks_of_perplexity(result):
    assert "perplexity" in (result.directory / "statements" / "a.html").read_text("utf-8")


def test_every_network_of_a_process_uses_one_copy_of_the_frozen_weights(base):
    first, second = (learner(base, texts(seed)).network.module for seed in (0, 1))
    for ours, theirs in zip(first.parameters(), second.parameters(), strict=True):
        assert (ours.data_ptr() == theirs.data_ptr()) != ours.requires_grad


def with_biases(base):
    from peft import LoraConfig, get_peft_model

    return get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", bias="all", fan_in_fan_out=True))


def with_a_prompt(base):
    from peft import PromptTuningConfig, get_peft_model

    return get_peft_model(base, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4))


def with_its_own_base(folder):
    from peft import IA3Config, get_peft_model
    from transformers import AutoModelForCausalLM

    config = IA3Config(task_type="CAUSAL_LM", fan_in_fan_out=True)
    return get_peft_model(AutoModelForCausalLM.from_pretrained(folder), config)


@pytest.mark.parametrize(
    "factory",
    [with_biases, *(pytest.param(f, marks=pytest.mark.slow) for f in (with_a_prompt, with_its_own_base))],
)
def test_the_users_own_adapters_train_and_leave_the_shared_base_as_it_was(base, tmp_path, factory):
    before = learner(base, texts(0)).network.digest
    options = {"folder": str(base)} if factory is with_its_own_base else {}
    task = {"model": factory, "model_options": options, "max_tokens": 16}
    result = alphatune.run(market(base, task=task, rounds=1, appraisal={"folds": 1}), tmp_path)
    scores = result.scores["a"]
    assert scores["personal"]["loss"] < scores["fedavg"]["loss"]
    assert result.predict(["w0 w1 w2"]).loss.notna().all()
    assert learner(base, texts(0)).network.digest == before


def test_a_model_file_refuses_a_base_that_has_changed_and_takes_one_that_has_moved(brief, base, tmp_path):
    result = brief[1]
    weights = result.directory.parent / "base" / "model.safetensors"
    (save_base(tmp_path, seed=1) / "model.safetensors").replace(weights)
    try:
        with pytest.raises(InputError, match=r"not those of the .* that the members agreed on"):
            result.predict(["w0 w1"])
        assert alphatune.load_model(result.directory, base_model=base).predict(["w0 w1"]).tokens[0] == 3
    finally:
        shutil.copy(base / "model.safetensors", weights)


@pytest.mark.slow
def test_a_deployed_market_gives_the_payments_and_personal_models_of_a_plain_one(base, tmp_path):
    from tests.deployed.test_deployed_kinds import compare_with_a_plain_run

    compare_with_a_plain_run(tmp_path, market(base), {"a": "100", "b": "0"})


@pytest.mark.slow
def test_on_distilgpt2_relevant_text_earns_most_and_shuffled_words_earn_nothing(base, tmp_path):
    from alphatune.inputs.pretrained import find_model
    from examples import language_model

    try:
        find_model("distilbert/distilgpt2", tmp_path, "task.base_model")
    except InputError as error:
        pytest.skip(str(error))
    payments = language_model.main(tmp_path, seed=1).payments
    assert payments["relevant"] < payments["irrelevant"] <= payments["shuffled"] == 0
