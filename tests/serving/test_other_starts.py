"""Every form and kind continues from an earlier model, and so does a market between real processes."""

import shutil

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune.engines import pool
from alphatune.member import own_models
from tests.deployed.processes import Namespace
from tests.language import tiny
from tests.market.test_task_kinds import market, masks, only, rows
from tests.markets import command, market_file, outcome

pytestmark = pytest.mark.slow


def photos(seed):
    pixels = np.random.default_rng(seed).integers(256, size=(40, 8 + seed, 8, 3), dtype=np.uint8)
    return pd.DataFrame({"image": list(pixels), "label": np.arange(40) % 2})


def notes(seed):
    return tiny.texts(seed).assign(label=lambda frame: frame.text.str.len() % 2)


MASKS = {"model": "tests.market.test_task_kinds:segmenter", "loss": "torch.nn:BCELoss"}
TASKS = {
    "survival": (
        lambda seed: only(rows(seed), "days", "died"),
        {"kind": "survival", "label": "days", "event": "died"},
        {},
    ),
    "multilabel": (
        lambda seed: only(rows(seed), "fever", "rash"),
        {"kind": "multilabel", "label": ["fever", "rash"]},
        {},
    ),
    "images": (photos, {}, {}),
    "text": (notes, {"text": "text", "buckets": 64}, {}),
    "masks": (masks, MASKS, MASKS),
}


def assert_continues(first, following, tmp_path):
    """At a rate of almost nothing, the later market delivers the earlier model."""
    earlier = alphatune.run(first, tmp_path / "q1")
    later = alphatune.run(following(earlier).replace({"training.lr": 1e-9}), tmp_path / "q2")
    was, now = (list(result.model().parameters()) for result in (earlier, later))
    assert all(old.allclose(new, atol=1e-5) for old, new in zip(was, now, strict=True))


@pytest.mark.parametrize("name", TASKS)
def test_each_task_continues_from_the_keys_that_name_code(name, tmp_path):
    data, task, code = TASKS[name]
    few = {"rounds": 2, "appraisal": {"folds": 2}}
    assert_continues(
        market([data(0), data(1)], task, **few),
        lambda earlier: market([data(2), data(3)], {"start_from": earlier, **code}, **few),
        tmp_path,
    )


def test_adapters_continue(tmp_path):
    pytest.importorskip("peft", reason="language models need the extra `pretrained`")
    (tmp_path / "base").mkdir()
    first = tiny.market(tiny.save_base(tmp_path / "base"))
    assert_continues(first, lambda earlier: first.replace({"task.start_from": earlier}), tmp_path)


def test_a_rehearsal_continues_and_its_node_is_audited_once_the_earlier_run_has_gone(tmp_path, capsys):
    file, start = market_file(tmp_path, members="ab"), "--set=task.start_from=q1"
    assert command(capsys, "run", file, "--out", tmp_path / "q1")[0] == 0
    assert command(capsys, "run", file, "--out", tmp_path / "plain", start)[0] == 0
    with Namespace() as namespace:
        namespace.alphatune(tmp_path, "rehearse", file, "--out", "q2", start).ends()
    assert outcome(tmp_path / "q2")[1:] == outcome(tmp_path / "plain")[1:]
    shutil.rmtree(tmp_path / "q1")
    assert command(capsys, "audit", tmp_path / "q2/members/a", file, start)[0] == 0


def test_a_worker_that_is_not_a_fork_finds_the_start(tmp_path, monkeypatch):
    file = market_file(tmp_path, members="ab")
    alphatune.run(alphatune.Market.from_toml(file), tmp_path / "q1", workers=1)
    trained_here, train = [], own_models.train_solo
    monkeypatch.setattr(pool, "can_fork", lambda: False)
    monkeypatch.setattr(
        own_models, "train_solo", lambda *given: trained_here.append(given[0].name) or train(*given)
    )
    alphatune.appraise(
        alphatune.Market.from_toml(file, {"task.start_from": "q1"}), tmp_path / "q2", workers=2
    )
    assert len(trained_here) == 1
