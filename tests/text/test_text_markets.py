"""Whole markets on text: proposed, run, resumed, audited, private, deployed and used."""

import io
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune.errors import InputError
from alphatune.inputs.table.embedding import Embeddings
from alphatune.records import files
from tests.markets import command
from tests.privacy import private_markets
from tests.records.stopping import stop_at
from tests.text.notes import SIGNS, market, notes, tiny_encoder, write_members

PRIVATE = {"classes": {name: name for name in SIGNS}, "ranges": {"age": [0, 110]}}
BRIEF = {"rounds": 2, "appraisal": {"rounds": 1, "folds": 1}, "personal": {"enabled": False}}


def private_market(folder, encoder):
    return market(
        folder, encoder, PRIVATE, "ab", privacy={"epsilon": 8, "batch_size": 40}, training={}, **BRIEF
    )


@pytest.fixture(params=["hashed words", "an encoder"])
def either(request):
    return request.getfixturevalue("encoder") if request.param == "an encoder" else None


def test_a_resumed_market_learns_from_text_pays_for_useful_text_and_replays_exactly(tmp_path, either):
    """The audit trains again from the ledger, so it passes only if the texts always give one input."""
    the_market, new = market(tmp_path, either), notes(9)
    stop_at(the_market, tmp_path / "run", "tune", 2)
    result = alphatune.run(the_market, tmp_path / "run", workers=1)
    assert result.payments["b"] < 2 * result.payments["c"] <= 0
    said = alphatune.load(tmp_path / "run").predict(new.drop(columns="label"), member="a")
    assert (said.prediction == new.label).mean() > 0.9
    stored = b"".join(path.read_bytes() for path in result.directory.rglob("*") if path.is_file())
    assert b"cough" not in stored
    assert alphatune.audit(result.directory, the_market, "b", tasks=5).passed


def test_a_market_on_text_that_is_resumed_without_the_cache_equals_an_unbroken_one(
    tmp_path, either, monkeypatch
):
    the_market = market(tmp_path, either, names="ab", **BRIEF)
    stop_at(the_market, tmp_path / "resumed", "tune", 1)
    monkeypatch.setenv("ALPHATUNE_CACHE", "")
    runs = [alphatune.run(the_market, tmp_path / name, workers=1) for name in ("resumed", "unbroken")]
    assert len({(run.directory / files.MODEL).read_bytes() for run in runs}) == 1


def test_init_proposes_sentences_as_text_and_leaves_out_names_and_codes(tmp_path):
    for seed in (0, 1):
        table = notes(seed).assign(
            doctor=[f"Anna Maria Van Berg{'abcdefghij'[row % 10] * (row // 10)}" for row in range(120)],
            ticket=[f"T{row} X{seed} Y7 Z9" for row in range(120)],
            reason=np.resize(["sent by the family doctor", "came in with no referral"], 120),
            remark=[f"患者今天头痛并且发烧{row}" for row in range(120)],
        )
        table.to_csv(tmp_path / f"{seed}.csv", index=False)
    paths = sorted(tmp_path.glob("*.csv"))
    task = tomllib.loads(alphatune.init(paths, out=tmp_path / "m.toml").read_text("utf-8"))["task"]
    assert (task["text"], task["ignore"]) == (["note", "remark"], ["doctor", "ticket"])
    task = tomllib.loads(alphatune.init(paths, out=tmp_path / "n.toml", text=[]).read_text("utf-8"))["task"]
    assert "text" not in task and "note" in task["ignore"]
    private = alphatune.init(paths, out=tmp_path / "p.toml", text="note", epsilon=8)
    assert alphatune.check(alphatune.Market.from_toml(private)).agreed.data_schema.text_features


def test_from_the_command_line_an_encoders_folder_is_found_from_the_market_file_and_must_not_change(
    tmp_path, encoder, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(encoder, tmp_path / "model")
    paths = [*write_members(tmp_path).values()][:2]
    assert not command(
        capsys, "init", *paths, "--text", "note", "--encoder", "model", "--out", "terms/m.toml"
    )[0]
    assert 'encoder = "../model"' in (tmp_path / "terms" / "m.toml").read_text()
    run = ["run", "terms/m.toml", "--out", "run", "--workers", "1"]
    run += ["--set", "rounds=3", "--set", "appraisal.folds=1", "--set", "personal.trees=false"]
    assert not command(capsys, *run)[0]

    predict = ["predict", "run", "b.csv", "--member", "a"]
    assert "--encoder" in command(capsys, *predict)[2]
    said = pd.read_csv(io.StringIO(command(capsys, *predict, "--encoder", "model")[1]))
    assert (said.prediction == notes(1).label).mean() > 0.9

    tiny_encoder(tmp_path / "model", seed=1)
    assert "was trained with" in command(capsys, *predict, "--encoder", "model")[2]
    assert "the files of task.encoder have changed" in command(capsys, *run)[2]


@pytest.mark.parametrize(
    "either", [pytest.param("hashed words", marks=pytest.mark.slow), "an encoder"], indirect=True
)
def test_a_private_market_settles_and_its_profiles_do_not_show_an_empty_note(tmp_path, either):
    the_market = private_market(tmp_path, either)
    assert sum(alphatune.run(the_market, tmp_path / "run", workers=1).payments.values()) == 0
    before = private_markets.member(the_market).profile
    notes(0).assign(note=["", *notes(0).note[1:]]).to_csv(tmp_path / "a.csv", index=False)
    after = private_markets.member(the_market).profile
    assert before.model_dump(exclude={"fingerprint"}) == after.model_dump(exclude={"fingerprint"})


def test_a_private_run_is_bound_to_its_schemas_encoder_and_to_how_that_rounds(tmp_path, encoder, monkeypatch):
    the_market = private_market(tmp_path, encoder)
    hashed = alphatune.check(market(tmp_path)).agreed.data_schema
    with pytest.raises(InputError, match="must be the encoder of task"):
        private_markets.member(the_market.replace({"task.schema": hashed}))
    before, exact = private_markets.member(the_market).profile, Embeddings.vectors
    monkeypatch.setattr(Embeddings, "vectors", lambda *given: np.nextafter(exact(*given), np.float32(2)))
    assert private_markets.member(the_market).profile.fingerprint != before.fingerprint


@pytest.mark.slow
def test_deployed_and_pooled_markets_give_the_payments_and_models_of_a_plain_one(tmp_path, either):
    from tests.deployed.bench import Bench

    the_market, bids = market(tmp_path, either), {"a": "50", "b": "0", "c": "0"}
    with Bench.of(the_market, bids, tmp_path) as bench:
        bench.settle()
    plain, pooled = (alphatune.run(the_market, tmp_path / str(count), workers=count) for count in (1, 2))
    assert alphatune.load(bench.run).payments == plain.payments == pooled.payments
    homes = bench.nodes["b"].out, *(files.home_of(each.directory, "b") for each in (plain, pooled))
    assert len({(home / files.PERSONAL).read_bytes() for home in homes}) == 1
