"""Members whose notes decide the label, and an encoder small enough to build for a test."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import alphatune
from alphatune.inputs.table.embedding import Embeddings

SIGNS = {"ill": ["fever", "cough", "pain"], "well": ["rested", "calm", "strong"]}
FILLERS = ["the", "patient", "seems", "today", "and", "very", "again", "still"]
WIDTH, POSITIONS = 16, 24


def notes(seed, count=120):
    rng = np.random.default_rng(seed)
    labels = rng.choice([*SIGNS], count)
    words = ([*rng.choice(SIGNS[label], 3), *rng.choice(FILLERS, rng.integers(2, 5))] for label in labels)
    texts = [" ".join(rng.permutation(each)) for each in words]
    return pd.DataFrame({"age": rng.integers(20, 80, count), "note": texts, "label": labels})


def write_members(folder):
    """A buyer `a`, a seller `b` like it, and a seller `c` whose notes are in the wrong rows."""
    useless = notes(2)
    tables = {"a": notes(0), "b": notes(1), "c": useless.assign(note=useless.note.to_numpy()[::-1])}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in tables}


def market(folder, encoder=None, task=None, names="abc", **keys):
    members = {name: {"data": path} for name, path in write_members(folder).items() if name in names}
    members["a"]["bid"] = "50"
    task = {"text": "note"} | ({"encoder": encoder} if encoder else {"buckets": 256}) | (task or {})
    keys = {"rounds": 4, "appraisal": {"rounds": 3, "folds": 2}, "training": {"batch_size": 8}} | keys
    return alphatune.Market(members=members, task=task, rules={"reserve": "5"}, **keys)


def tiny_encoder(folder, seed=0):
    pytest.importorskip("sentence_transformers", reason="encoders need the extra `pretrained`")
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *SIGNS["ill"], *SIGNS["well"]]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=WIDTH,
        max_position_embeddings=POSITIONS,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = transformers.BertModel(config, add_pooling_layer=False)
        torch.nn.init.normal_(model.embeddings.word_embeddings.weight)
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words) + "\n")
    return folder


def with_modules(folder, *kinds):
    """Make the folder one of sentence-transformers, with these modules after its transformer."""
    kinds = ("Transformer", *kinds)
    paths = ["", *(f"{index}_{kind}" for index, kind in enumerate(kinds) if index)]
    modules = [
        {"name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate(zip(paths, kinds, strict=True))
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    edit_json(folder / "1_Pooling" / "config.json", embedding_dimension=WIDTH)


def embed(folder, texts):
    embeddings = Embeddings.named(str(folder), Path(), "cpu")
    return embeddings.vectors(texts, embeddings.encoder.width)


def edit_json(path, **changes):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))
