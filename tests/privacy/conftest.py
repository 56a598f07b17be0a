import hashlib
import itertools

import pytest


@pytest.fixture(autouse=True, scope="module")
def seeded_secrets():
    """Members draw different secrets, and the same ones each time that the tests run."""
    drawn = (hashlib.sha256(bytes([number])).digest() for number in itertools.cycle(range(256)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alphatune.member.member.new_secret", lambda: next(drawn))
        yield
