import pytest

from tests.language.tiny import save_base


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    pytest.importorskip("peft", reason="language models need the extra `pretrained`")
    return save_base(tmp_path_factory.mktemp("base"))
