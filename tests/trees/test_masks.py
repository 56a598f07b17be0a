"""What one member sends is noise, and only the sum over all of them means anything."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from alphatune.enrolment import keys
from alphatune.enrolment.key_ring import RosterKeyRing
from alphatune.member import masks

MARKET, ASKED = "a" * 64, "b" * 64
NAMES = [f"m{index:02}" for index in range(12)]


@pytest.fixture(scope="module")
def roster(tmp_path_factory):
    folder, signers = tmp_path_factory.mktemp("keys"), {}
    for name in (*NAMES, "operator"):
        keys.create_signing_key(folder / name)
        signers[name] = keys.read_signing_key(folder / name)
    public = {name: signers[name].public_key for name in NAMES}

    def keys_of(name, members=NAMES, market=MARKET, public=public):
        ring, home = RosterKeyRing(signers[name], public, "{}"), tmp_path_factory.mktemp("home")
        return masks.keys_for(name, members, market, ring, home)

    held = {count: {name: keys_of(name, NAMES[:count]) for name in NAMES[:count]} for count in (3, 9, 12)}
    return SimpleNamespace(keys_of=keys_of, held=held, public=public, operator=signers["operator"])


def is_uniform(message):
    """The keys are drawn afresh, so the test allows all but one chance in a billion."""
    by_byte = message.view(np.uint8).reshape(-1, 4).T
    return all(stats.chisquare(np.bincount(byte, minlength=256)).pvalue > 1e-9 for byte in by_byte)


def summed(messages):
    return np.sum(messages, axis=0, dtype=np.uint32)


VALUES = np.arange(10_000, dtype=np.int32) % 7 - 3


def test_one_members_message_is_uniform_noise_and_so_is_a_sum_that_lacks_one(roster):
    sent = [masks.masked(VALUES, name, own, ASKED) for name, own in roster.held[3].items()]
    assert all(map(is_uniform, sent)) and is_uniform(summed(sent[1:]))
    assert not is_uniform(summed(sent))


@settings(max_examples=20, deadline=None)
@given(st.sampled_from([3, 9, 12]), st.lists(st.integers(-(2**27), 2**27), min_size=12, max_size=12))
def test_the_sum_is_exact_in_any_order(roster, count, numbers):
    parts = np.outer(numbers[:count], [1, -1, 0]).astype(np.int32)
    held = roster.held[count].items()
    sent = [masks.masked(part, name, own, ASKED) for part, (name, own) in zip(parts, held, strict=True)]
    assert summed(sent).view(np.int32).tolist() == parts.sum(axis=0).tolist()
    assert np.array_equal(summed(sent), summed(sent[::-1]))


def test_no_mask_serves_another_request_or_another_market(roster):
    name, own = NAMES[0], roster.held[12][NAMES[0]]
    sent = masks.masked(VALUES, name, own, ASKED)
    assert np.array_equal(sent, masks.masked(VALUES, name, own, ASKED))
    assert is_uniform(sent - masks.masked(VALUES, name, own, "c" * 64))
    assert is_uniform(sent - masks.masked(VALUES, name, roster.keys_of(name, market="c" * 64), ASKED))


def test_a_member_with_a_false_key_for_its_neighbour_spoils_the_sum(roster):
    false = roster.public | {NAMES[1]: roster.operator.public_key}
    held = roster.held[3] | {NAMES[0]: roster.keys_of(NAMES[0], NAMES[:3], public=false)}
    assert is_uniform(summed([masks.masked(VALUES, name, own, ASKED) for name, own in held.items()]))


def test_outputs_that_another_processor_rounds_otherwise_stay_as_they_were_and_false_ones_do_not(tmp_path):
    first = np.linspace(-3, 3, 50)[:, None]
    assert np.array_equal(masks.as_first_found(first, ASKED, tmp_path), first)
    assert np.array_equal(masks.as_first_found(first + 1e-6, ASKED, tmp_path), first)
    assert np.array_equal(masks.as_first_found(first + 1, ASKED, tmp_path), first + 1)


def test_among_many_members_each_has_eight_neighbours_who_have_it_too():
    names = [str(index) for index in range(40)]
    around = {name: masks.neighbours(name, names, MARKET) for name in names}
    assert all(len(others) == 8 and all(name in around[o] for o in others) for name, others in around.items())
