import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, TensorDataset

from alphatune.errors import InputError
from alphatune.serving.prediction import prepare_inputs
from tests.data.consortium import agreed, hold, patients, refusal, whole

LABELS = np.arange(20) % 2


def folder(root, pictures):
    for name, picture in pictures.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name)
    return root


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def unscaled(market):
    means, scales = (
        torch.tensor(part)[:, None, None]
        for part in (market.schema.channel_means, market.schema.channel_scales)
    )
    return (255 * (market.inputs() * scales + means)).round()


def test_mixed_sizes_and_modes_become_one_shape_with_their_own_colours(tmp_path):
    pictures = {
        "cat/1.png": Image.new("RGB", (8, 6), (255, 0, 0)),
        "cat/2.png": Image.new("L", (8, 6), 100),
        "cat/3.png": Image.new("RGBA", (3, 3), (0, 0, 0, 0)),
        "dog/4.png": Image.fromarray(np.full((90, 90), 128 * 257, np.uint16)),
        "dog/5.gif": Image.new("RGB", (8, 6), (0, 0, 255)),
    }
    (folder(tmp_path, pictures) / "cat" / "Thumbs.db").write_bytes(b"x")
    market = agreed(whole(tmp_path))
    assert (market.schema.input_shape, market.schema.classes) == ((3, 6, 8), ("cat", "dog"))
    assert unscaled(market)[:, :, 0, 0].tolist() == [
        [255, 0, 0],
        [100] * 3,
        [255] * 3,
        [128] * 3,
        [0, 0, 255],
    ]
    new = prepare_inputs(tmp_path / "dog", market.schema)
    assert new.names == ("4.png", "5.gif")
    assert torch.equal(new.take(slice(None)), market.inputs()[3:])


def test_parquet_and_arrays_of_the_same_images_are_the_same_data(tmp_path):
    def encoded(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        return {"bytes": file.getvalue(), "path": None}

    pixels = noise(20, 5, 7, 3)
    pd.DataFrame({"img": map(encoded, pixels), "label": LABELS}).to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", images=pixels.transpose(0, 3, 1, 2), labels=LABELS)
    markets = [agreed(whole(source)) for source in (*tmp_path.iterdir(), (pixels, LABELS))]
    assert len({market.profiles["a"].fingerprint for market in markets}) == 1
    assert torch.equal(unscaled(markets[0]), torch.tensor(pixels).permute(0, 3, 1, 2).float())
    torch.testing.assert_close(markets[0].inputs().std((0, 2, 3), correction=0), torch.ones(3))


def test_large_images_are_reduced_unless_a_size_is_set():
    source = noise(20, 100, 200), LABELS
    assert agreed(source).schema.input_shape == (1, 32, 64)
    assert agreed(whole(source), image_size=96).inputs().shape == (20, 1, 96, 96)
    assert "past the limit of 1,024" in refusal(source, image_size=5000)


def splits_of(member):
    return np.array([next(s for s, rows in member.splits.items() if row in rows) for row in range(120)])


def test_an_image_shares_a_split_with_its_mirrored_and_turned_copies():
    pictures = noise(30, 6, 6)
    copies = np.concatenate([pictures, pictures, pictures[:, ::-1], np.rot90(pictures, axes=(1, 2))])
    splits = splits_of(hold((copies, np.arange(120) % 2))).reshape(4, 30)
    assert (splits == splits[0]).all() and len(set(splits[0])) == 3


def test_images_that_differ_only_in_where_a_mark_lies_are_not_taken_for_copies():
    pictures = np.zeros((120, 24, 24), np.uint8)
    pictures[np.arange(120), np.arange(120) // 12, np.arange(120) % 12] = 255
    splits = splits_of(hold((pictures, np.arange(120) % 2)))
    assert len(set(splits[::2])) == len(set(splits[1::2])) == 3


def test_the_copies_of_a_row_share_a_split_though_a_data_set_transforms_them_at_random():
    class Jittered:
        def __len__(self):
            return 120

        def __getitem__(self, index):
            return torch.tensor(noise(30, 70)[index % 30]) + torch.rand(70), index % 2

    splits = splits_of(hold(Jittered())).reshape(4, 30)
    assert (splits == splits[0]).all() and len(set(splits[0])) == 3


def test_a_damaged_image_and_one_without_a_class_are_named(tmp_path):
    folder(
        tmp_path,
        {name: Image.new("L", (4, 4)) for name in ["stray.png", *(f"cat/{n}.png" for n in range(12))]},
    )
    (tmp_path / "cat" / "bad.jpg").write_bytes(b"not a picture")
    message = refusal(tmp_path)
    assert "cat/bad.jpg: the image cannot be read" in message
    assert "stray.png: the image has no class" in message


def test_folders_of_splits_are_not_taken_for_classes(tmp_path):
    folder(tmp_path, {f"{split}/cat/1.png": Image.new("L", (4, 4)) for split in ("train", "test")})
    assert "splits, not classes" in refusal(tmp_path)


def test_a_numpy_matrix_is_scaled_and_keeps_its_columns_in_order():
    matrix = np.random.default_rng(0).normal(50, 5, (20, 12))
    expected = torch.tensor((matrix - matrix.mean(0)) / matrix.std(0)).float()
    market = agreed(whole((matrix, LABELS)))
    torch.testing.assert_close(market.inputs(), expected)
    torch.testing.assert_close(
        prepare_inputs(torch.tensor(matrix), market.schema).take(slice(None)), expected
    )


@pytest.mark.parametrize("values", [torch.arange(120.0).reshape(20, 2, 3), torch.arange(80).reshape(20, 4)])
@pytest.mark.parametrize("wrap", [TensorDataset, lambda *pair: pair])
def test_tensors_reach_the_model_as_they_are(values, wrap):
    market = agreed(whole(wrap(values, torch.tensor(LABELS))))
    torch.testing.assert_close(market.rows().take(np.array([3, 1])), values[[3, 1]])
    torch.testing.assert_close(prepare_inputs(values.numpy(), market.schema).take(slice(None)), values)
    with pytest.raises(InputError, match="shape"):
        prepare_inputs(values[:, :1], market.schema)


class Augmented(Dataset):
    def __init__(self):
        self.fetched = []

    def __len__(self):
        return 20

    def __getitem__(self, index):
        self.fetched.append(index)
        return torch.rand(3), "ab"[index % 2]


def test_a_data_set_is_fetched_batch_by_batch():
    rows = agreed(whole(dataset := Augmented())).rows()
    dataset.fetched.clear()
    rows.take(np.array([7, 2]))
    assert dataset.fetched == [7, 2]


def test_random_augmentation_leaves_the_fingerprint_and_the_callers_generator_alone():
    first = hold(Augmented()).profile
    torch.rand(1)
    state = torch.get_rng_state()
    assert hold(Augmented()).profile == first
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("sources", "complaint"),
    [
        ([(torch.full((20, 2), torch.nan), LABELS)], "row 1: the input holds NaN"),
        ([(torch.ones(21, 2), LABELS)], "21 inputs have labels of shape (20,)"),
        ([[(torch.ones(1 + n % 2), n % 2) for n in range(20)]], "item 1"),
        ([(torch.ones(20, 2), LABELS), (torch.ones(20, 3), LABELS)], "(2,) at a; float32 of shape (3,) at b"),
        ([(torch.ones(20, 2), LABELS), patients(label=np.arange(60) % 2)], "tensors at a; table at b"),
        ([iter([])], "cannot be read"),
    ],
)
def test_unusable_arrays_are_refused(sources, complaint):
    assert complaint in refusal(*sources)
