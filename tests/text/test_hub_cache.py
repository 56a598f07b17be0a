"""Models in the Hugging Face cache, which other programs fill too."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from alphatune.errors import InputError
from alphatune.inputs.pretrained import find_model, model_digest
from alphatune.inputs.table.embedding import Embeddings
from alphatune.schema import TextEncoder
from tests.text.notes import with_modules

REVISION = "a" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch):
    library = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(library.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return library


@pytest.fixture
def requests(hub, copy, tmp_path, monkeypatch):
    """The hub is a mock that holds `copy`, of which the cache has only what `AutoModel` fetches."""
    with_modules(copy, "Pooling")
    cached, made = tmp_path / "hub" / "models--some--model", []
    snapshot = cached / "snapshots" / REVISION
    shutil.copytree(copy, snapshot, ignore=shutil.ignore_patterns("vocab.txt", "modules.json", "1_*"))
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(REVISION)

    def list_files(_, revision, **__):
        made.append(revision)
        paths = [path.relative_to(copy).as_posix() for path in copy.rglob("*.*")]
        return [hub.RepoFile(path=path, size=1, oid="0" * 40) for path in paths]

    def download(_, filename, **__):
        made.append(filename)
        (snapshot / filename).parent.mkdir(exist_ok=True)
        return shutil.copy(copy / filename, snapshot / filename)

    monkeypatch.setattr(hub.HfApi, "repo_info", lambda *_, **__: SimpleNamespace(sha="b" * 40))
    monkeypatch.setattr(hub.HfApi, "list_repo_tree", lambda api, repo_id, **keys: list_files(api, **keys))
    monkeypatch.setattr("huggingface_hub._snapshot_download.hf_hub_download", download)
    return made


def test_the_cached_revision_gets_the_files_that_it_lacks_and_then_the_hub_is_not_asked(copy, requests):
    folder = find_model("some/model", Path(), "task.encoder")
    assert folder.name == requests[0] == REVISION and model_digest(folder) == model_digest(copy)
    requests.clear()
    assert find_model("some/model", Path(), "task.encoder") == folder and not requests


@pytest.mark.parametrize("name", ["some/model", "some/other"])
def test_a_model_never_downloads_the_encoder_that_it_names(requests, name):
    with pytest.raises(InputError, match="--encoder"):
        Embeddings.for_model(TextEncoder(name=name, digest="0" * 64, width=3), Path())
    assert not requests


@pytest.mark.slow
def test_minilm_reads_its_own_settings_after_another_program_fetched_only_its_weights(hub, caplog):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        for file in ("config.json", "model.safetensors"):
            hub.hf_hub_download(name, file)
    except Exception as error:
        pytest.skip(f"the hub did not give {name}: {error}")
    from sentence_transformers import SentenceTransformer

    texts = ["My card is lost.", "The parcel was late. " * 200]
    found = Embeddings.named(name, Path(), "cpu").vectors(texts, 384)
    assert "the first 256 tokens" in caplog.text
    assert found == pytest.approx(SentenceTransformer(name, device="cpu").encode(texts), abs=1e-5)
