"""What the accountant assumes of each sum, and of the parts that it is taken over."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from alphatune.errors import RunError
from alphatune.privacy import parts, sums
from alphatune.privacy.gradients import RowGradients
from alphatune.privacy.schedule import Use
from alphatune.privacy.sums import NoisySums, SecretStream, Units
from alphatune.protocol.messages import PilotGradient, ScoreForTuning, Train
from alphatune.rows.batches import Rows
from benchmarks import canaries
from tests.privacy.private_markets import SAMPLED, SECRET, ask, market, member, rows

seeded = settings(max_examples=40, derandomize=True, deadline=None)


def in_pieces(inputs, targets):
    return inputs.split(3, dim=1)


def noisy_sum(vectors, unit_of, rate=1.0, noise=0.0, clip=1.0, key=SECRET, by_row=in_pieces):
    are_groups = len(set(unit_of)) < len(vectors)
    units = Units(Rows(vectors.__getitem__, torch.zeros(len(vectors))), np.array(unit_of), are_groups)
    sums = NoisySums(units, Use(("all",), rows=1, rounds=1, rate=rate, noise=noise), SecretStream(key))
    return rate * sums.mean(by_row, vectors.shape[1], clip)


@seeded
@given(
    st.lists(st.integers(1, 7), min_size=1, max_size=6),
    st.sampled_from([0.01, 1e9, np.inf, np.nan]),
    st.data(),
)
def test_a_row_or_a_group_moves_a_sum_by_at_most_the_clip(sizes, wildness, data):
    unit_of = np.repeat(range(len(sizes)), sizes)
    vectors = torch.tensor(np.random.default_rng(0).normal(size=(len(unit_of), 5)), dtype=torch.float32)
    chosen = torch.tensor(unit_of == data.draw(st.integers(0, len(sizes) - 1)))[:, None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alphatune.privacy.sums._ROW_BLOCK", 2)  # so that groups span batches
        blank, wild = (
            noisy_sum(torch.where(chosen, value, vectors), unit_of, noise=3) for value in (0, wildness)
        )
    assert (wild - blank).norm() <= 1.0001


@pytest.mark.parametrize(("unit_of", "left"), [([0, 1, 2, 3], 3), ([0, 0, 1, 1], 2)])
def test_a_row_that_makes_the_users_code_raise_counts_as_zero_with_its_group(unit_of, left):
    def fails_on_a_large_row(inputs, targets):
        if inputs.max() > 1:
            raise RuntimeError("out of range")
        return inputs.split(3, dim=1)

    vectors = torch.full((4, 6), 0.1).index_fill(0, torch.tensor([1]), 12.0)
    total = noisy_sum(vectors, unit_of, by_row=fails_on_a_large_row)
    assert total.tolist() == pytest.approx([0.1 * left] * 6)


def test_every_batch_has_one_shape_so_that_no_row_changes_how_the_others_round():
    shapes = set()

    def fails_on_a_large_row(inputs, targets):
        shapes.add(inputs.shape)
        assert inputs.max() < 1
        return [inputs]

    for count, last in [(1, 0.1), (40, 0.1), (41, 0.1), (41, 12.0)]:
        vectors = torch.tensor([[0.1]] * (count - 1) + [[last]])
        total = noisy_sum(vectors, range(count), by_row=fails_on_a_large_row)
        assert total.item() == pytest.approx(0.1 * (count - (last > 1)))
    assert len(shapes) == 1


@pytest.mark.parametrize(("width", "batch"), [(10, 32), (70_000, 32), (700_000, 32), (2**20 + 1, 1)])
def test_a_batch_has_no_rows_left_over_from_its_blocks_which_would_round_in_another_way(width, batch):
    units = Units(Rows(torch.ones(3, 1).__getitem__, torch.zeros(3)), np.arange(3), are_groups=False)
    sums, sizes = NoisySums(units, Use(("all",), rows=3, rounds=1), SecretStream(SECRET)), set()
    sums.mean(lambda inputs, _: sizes.add(len(inputs)) or [inputs], 1, 1.0, width)
    assert sizes == {batch}


def test_a_groups_sum_rounds_alike_wherever_another_group_makes_a_batch_end():
    def beside_blanks(count):
        vectors = torch.tensor([[0.0]] * count + [[1e8], [-1e8], [0.5]])
        return noisy_sum(vectors, [0] * count + [1] * 3).item()

    assert {beside_blanks(count) for count in range(28, 34)} == {0.5}


def test_a_lack_of_memory_stops_a_sum_and_does_not_leave_noise_alone():
    def too_large(inputs, targets):
        raise torch.OutOfMemoryError

    with pytest.raises(RunError, match="ran out of memory"):
        noisy_sum(torch.ones(4, 1), range(4), by_row=too_large)


def test_the_noise_has_the_deviation_that_is_counted():
    noise = noisy_sum(torch.zeros(1, 30_000), [0], noise=3, clip=2)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 6), abs=0.1)


def test_each_row_is_sampled_on_its_own_so_that_batches_vary_in_size():
    sizes = [
        noisy_sum(torch.ones(400, 1), range(400), rate=0.25, key=bytes([k]) * 32).item() for k in range(200)
    ]
    assert np.mean(sizes) == pytest.approx(100, abs=2)
    assert np.var(sizes) == pytest.approx(75, rel=0.3)


@seeded
@given(st.lists(st.integers(0, 5), min_size=2, max_size=30), st.data())
def test_taking_a_row_away_moves_no_other_row_even_among_copies(contents, data):
    def dealt(values):
        drawn = parts.lots(
            [bytes([value]) for value in values], np.arange(len(values)), b"key", np.array(values) > 3
        )
        return Counter(zip(values, map(tuple, drawn), strict=True))

    gone = data.draw(st.integers(0, len(contents) - 1))
    assert dealt(contents[:gone] + contents[gone + 1 :]) < dealt(contents)


def test_a_group_stays_whole_and_another_group_does_not_move_it():
    frame = rows(0).assign(patient=np.arange(200) // 4)
    whole, fewer = (
        member(market({"task.group": "patient"}, a={"data": data})).learner.data.splits
        for data in (frame, frame[4:])
    )
    for split, indices in whole.items():
        assert set(np.bincount(indices // 4)) == {0, 4}
        assert set(indices[indices >= 4] - 4) == set(fewer[split])


def test_the_commitment_covers_the_groups_even_where_they_decide_no_split():
    def commitment(size):
        files = {split: rows(seed) for seed, split in enumerate(("data", "validation", "test"))}
        files = {
            key: frame.assign(patient=[f"{key}{i // size}" for i in range(200)])
            for key, frame in files.items()
        }
        return member(market({"task.group": "patient"}, a=files)).profile.fingerprint

    assert commitment(2) != commitment(4)


def test_the_commitment_changes_if_the_same_cells_are_prepared_otherwise_and_so_dealt_anew(monkeypatch):
    before = member(market())
    monkeypatch.setattr("alphatune.inputs.table.encoding.CLIP", 1.9)
    after = member(market())
    assert set(after.learner.data.splits["train"]) != set(before.learner.data.splits["train"])
    assert after.profile.fingerprint != before.profile.fingerprint


@pytest.mark.parametrize("weights", [None, {"yes": 3}])
def test_the_dense_models_short_cut_gives_each_row_the_gradient_that_vmap_does(weights, monkeypatch):
    keys = {"task.model": "mlp", "task.hidden": [5, 3], "training.class_weights": weights}
    learner = member(market(keys)).learner
    train = learner.trainer().rows
    inputs = train.take(slice(9)).index_fill(0, torch.tensor([4]), torch.nan)
    short_cut = RowGradients.of(learner, learner.loss.for_training).with_outputs(inputs, train.targets[:9])
    monkeypatch.setattr("alphatune.privacy.gradients.BUILT_IN_MODELS", ())
    by_vmap = RowGradients.of(learner, learner.loss.for_training).with_outputs(inputs, train.targets[:9])
    assert isinstance(short_cut[0][0], sums.Outer) and isinstance(by_vmap[0][0], torch.Tensor)
    torch.testing.assert_close(short_cut[1], by_vmap[1], equal_nan=True)
    for clip in (0.1, 100):
        torch.testing.assert_close(*(sums.clipped_sum(found[0], clip) for found in (short_cut, by_vmap)))


@seeded
@given(*[st.sampled_from([0, 1e-40, 1e-24, 1e-10, 1, 1e19, 1e24, 1e38, np.inf, np.nan])] * 2)
def test_no_outer_product_passes_the_clip_however_its_factors_are_scaled(left, right):
    piece = sums.Outer(torch.full((1, 3), float(left)), torch.full((1, 4), float(right)))
    assert sums.clipped_sum([piece], 0.5).norm() <= 0.5001


def test_a_long_gradient_does_not_pass_the_clip_by_rounding():
    """In single precision the small squares would vanish beside the large ones."""
    gradient = torch.full((1, 2**22), 0.024)
    gradient[0, :32] = 100
    assert sums.clipped_sum([gradient], 3.0).double().norm() <= 3.00001


def test_a_factor_too_small_for_single_precision_is_not_rounded_up():
    piece = sums.Outer(torch.tensor([[1e15]]), torch.tensor([[4e30]]))
    assert sums.clipped_sum([piece], 3.0).norm() <= 3


def with_dropout(input_shape, outputs):
    return nn.Sequential(nn.Linear(input_shape[0], 4), nn.Dropout(0.5), nn.Linear(4, outputs))


def test_every_message_carries_the_noise_of_its_line_in_the_log(tmp_path):
    """The model's weights for a column that is always zero get noise and nothing else."""
    width, still = 2000, {"lr": 1, "clip": 0, "weight_decay": 0}
    data = {"data": (torch.zeros(200, width), torch.arange(200) % 2)}
    one = member(market(SAMPLED | {"training": still, "task.classes": {"no": 0, "yes": 1}}, a=data))
    model, keys = one.learner.initial, one.learner.terms.privacy
    sent = [
        ask(one, Train(model=model), tmp_path).update.delta,
        ask(one, PilotGradient(model=model, pilot=1), tmp_path).gradient,
        ask(one, ScoreForTuning(model=model, gradient=True), tmp_path).gradient,
    ]
    logged = [line.sums[0] for line in one.private.account(tmp_path).lines() if line.round]
    clips = [keys.clip, keys.validation_clip, keys.validation_clip]
    for vector, line, clip, expected_rows in zip(sent, logged, clips, [120, 40, 40], strict=True):
        deviation = line.noise * clip * line.count**0.5 / (line.rate * expected_rows)
        assert vector[: 2 * width].std() == pytest.approx(deviation, rel=0.05)


def test_dropout_is_off_so_that_no_gradient_depends_on_a_rows_position(tmp_path):
    one = member(market({"task.model": with_dropout}))
    first = ask(one, Train(model=one.learner.initial), tmp_path).update.delta
    torch.manual_seed(1)
    assert np.array_equal(first, ask(one, Train(model=one.learner.initial), tmp_path).update.delta)


def test_canaries_are_found_without_privacy_and_hidden_with_it():
    plain, private = (canaries.measure(epsilon, seed=0, count=300, rounds=2) for epsilon in (None, 1))
    assert plain["bound"] > 1.5 and plain["auc"] > 0.85
    assert private["bound"] < 1 and private["auc"] < 0.65
