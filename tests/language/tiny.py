"""A language model small enough to train in a test, and a made-up language for it to learn."""

import numpy as np
import pandas as pd
import torch

import alphatune
from alphatune.api.market import resolved
from alphatune.coordinator.agreement import agree
from alphatune.learners.network.builder import ModelBuilder
from alphatune.learners.network.learner import Learner
from alphatune.rows.member_data import open_data

WORDS = [f"w{number}" for number in range(12)]


def save_base(folder, seed=0, words=WORDS):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    vocabulary = {word: number for number, word in enumerate(["<end>", "<unknown>", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(folder)
    sizes = {"n_positions": 24, "n_embd": 32, "n_layer": 1, "n_head": 2, "initializer_range": 0.1}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        config = GPT2Config(vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=0, **sizes)
        GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


def texts(seed, count=40, shuffled=False):
    """Each text is two runs through the first six words, so few texts are equal. The others never occur."""
    rng = np.random.default_rng(seed)
    runs = [(rng.integers(6) + np.arange(rng.integers(4, 9))) % 6 for _ in range(2 * count)]
    rows = [np.concatenate(pair) for pair in zip(runs[::2], runs[1::2], strict=True)]
    rows = [rng.permutation(row) if shuffled else row for row in rows]
    return pd.DataFrame({"text": [" ".join(WORDS[number] for number in row) for row in rows]})


def market(base, data=None, task=None, **keys):
    """The first member bids."""
    data = [texts(0), texts(1)] if data is None else data
    members = {name: each if isinstance(each, dict) else {"data": each} for name, each in zip("abc", data)}  # noqa: B905
    members["a"]["bid"] = "100"
    usual = {"rounds": 2, "appraisal": {"folds": 2}, "training": {"lr": 0.01, "batch_size": 8}}
    task = {"kind": "language", "base_model": str(base)} | (task or {})
    return alphatune.Market(members=members, task=task, rules={"reserve": "5"}, **usual | keys)


def learner(base, data, task=None, **keys):
    """A member with these rows, once the schema is agreed."""
    parts = resolved(market(base, [data, texts(1)], task, **keys))
    own = open_data("a", parts.configs["a"], parts.terms.task, 0)
    schema = agree({"a": own.profile}, parts.terms.task).schema
    return Learner.of("a", own, ModelBuilder(parts.terms, parts.plugins), schema, torch.device("cpu"))
