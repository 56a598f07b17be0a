"""Images of every depth, transparency and orientation reach the model as the picture that they show."""

import io
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, TiffImagePlugin

import alphatune
from alphatune.inputs.images.pixels import decode
from alphatune.schema import ImageBits, Schema
from alphatune.serving.prediction import prepare_inputs
from tests.data.consortium import agreed, refusal, whole
from tests.privacy import private_markets

LABELS = np.arange(20) % 2
PICTURES = np.random.default_rng(0).integers(0, 150, (20, 8, 6)) + 100 * LABELS[:, None, None]
UPRIGHT = np.add.outer(12 * np.arange(16), 5 * np.arange(8)).astype(np.uint8)


def table(pictures):
    return pd.DataFrame({"image": pd.Series(list(pictures), dtype=object), "label": LABELS})


def stored(depth, pictures=PICTURES):
    """The pictures at a depth in bits, or as floats whose white is `depth`."""
    if isinstance(depth, float):
        return table(map(Image.fromarray, (pictures * depth / 255).astype(np.float32)))
    return table(map(Image.fromarray, (pictures << (depth - 8)).astype(np.uint16 if depth > 8 else np.uint8)))


def png(samples, transparent=b""):
    """A PNG of 16 bits with one to four channels, which Pillow cannot write."""
    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    chunks = [b"IHDR" + header, *([b"tRNS" + transparent] if transparent else []), b"IDAT" + data, b"IEND"]
    framed = (struct.pack(f">I{len(each)}sI", len(each) - 4, each, zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def assert_alike(first, second):
    torch.testing.assert_close(first, second, atol=0.03, rtol=0)


def prepared(source, schema):
    return prepare_inputs(source, schema).take(slice(None))


@pytest.mark.parametrize(
    "depths",
    [(8, 12), (8, 10), (8, 14), (8, 16), (12, 16), (8, 10, 12), (8, 255.0), (1.0, 255.0), (12, 4095.0)],
)
def test_like_pictures_of_any_depths_are_like_inputs_in_training_and_one_by_one_in_use(depths):
    market, expected = agreed(*(whole(stored(depth)) for depth in depths)), agreed(whole(stored(8))).inputs()
    for name, depth in zip("abc", depths, strict=False):
        assert_alike(market.inputs(name), expected)
        assert torch.equal(prepared(stored(depth)[:1], market.schema), market.inputs(name)[:1])


def test_one_member_may_keep_images_of_several_types():
    mixed = pd.concat([stored(8)[:6], stored(12)[6:12], stored(255.0)[12:]], ignore_index=True)
    assert_alike(agreed(whole(mixed)).inputs(), agreed(whole(stored(8))).inputs())


@pytest.mark.parametrize(("trained", "given"), [(8, 12), (8, 16), (8, 255.0), (8, 1.0), (12, 8)])
def test_a_model_reads_a_type_of_image_that_no_member_had(trained, given):
    market = agreed(whole(stored(trained)))
    assert_alike(prepared(stored(given), market.schema), market.inputs())


def test_dark_images_stay_darker_than_bright_ones_of_the_same_depth():
    dark_and_bright = np.where(LABELS[:, None, None], PICTURES, PICTURES // 16)
    market = agreed(whole(stored(16, dark_and_bright)), whole(stored(16)))
    assert_alike(market.inputs(), agreed(whole(stored(8, dark_and_bright)), whole(stored(8))).inputs())


def test_dim_images_of_16_bits_beside_dim_ones_of_8_are_not_taken_for_12_bits():
    market = agreed(whole(stored(8, PICTURES // 16)), whole(stored(16, PICTURES // 16)))
    assert_alike(market.inputs("a"), market.inputs("b"))


def test_images_that_may_be_shallow_or_dark_are_refused_until_one_line_settles_it():
    members = whole(stored(12)), whole(stored(16, np.concatenate([PICTURES[:2] // 16, PICTURES[2:]])))
    message = refusal(*members)
    assert "depth (16 bits at b; 12 bits at a)" in message and "`task.image_bits = [12, 16]`" in message
    apart, as_written = agreed(*members, image_bits=[12, 16]), agreed(*members, image_bits=16)
    assert_alike(apart.inputs("a")[2:], apart.inputs("b")[2:])
    assert as_written.inputs("b").std() > 10 * as_written.inputs("a").std()


def test_a_schema_that_names_no_depths_reads_images_as_stored_and_refuses_a_member_of_another_depth():
    older = Schema.model_validate(agreed(whole(stored(16))).schema.model_dump(exclude={"image_bits"}))
    assert older.image_bits == ImageBits()
    deep, shallow = (prepared(stored(depth), older).std().item() for depth in (16, 12))
    assert deep == pytest.approx(16 * shallow, rel=0.01)
    assert "another depth" in refusal(whole(stored(12)), pinned_schema=older)


def test_a_private_member_reads_each_image_alone_and_declares_a_depth_that_is_in_doubt():
    def member(source, **task):
        task |= {"image_size": 8, "model": "linear", "classes": {"0": "0", "1": "1"}}
        members = {name: dict.fromkeys(("data", "validation", "test"), source) for name in "ab"}
        keys = {"privacy": {"epsilon": 8, "batch_size": 10}, "rules": {"reserve": "5"}, "rounds": 2}
        return private_markets.member(alphatune.Market(members=members, task=task, **keys))

    mixed = pd.concat([stored(12)[:10], stored(16)[10:]], ignore_index=True)
    with pytest.raises(alphatune.InputError, match=r"member a: .*`task.image_bits = 16`"):
        member(mixed)
    for profile in (member(mixed, image_bits=[12, 16]).profile, member(stored(12)).profile):
        assert not profile.images.groups


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("opened", [bytes, lambda content: Image.open(io.BytesIO(content))])
def test_an_opaque_alpha_channel_costs_a_dim_image_of_16_bits_nothing(colours, opened):
    samples = PICTURES[:colours].transpose(1, 2, 0)
    found = decode(opened(png(np.dstack([samples, np.full((8, 6), 65_535)]))))
    assert np.array_equal(found.at(1), decode(png(samples)).at(1))
    assert found.at(257) == pytest.approx(samples)


@pytest.mark.parametrize("white", [4_095, 65_535])
def test_a_dim_colour_ppm_keeps_its_range(white):
    samples = PICTURES[:3].transpose(1, 2, 0)
    found = decode(f"P6 6 8 {white}\n".encode() + samples.astype(">u2").tobytes())
    assert found.at(white / 255) == pytest.approx(samples, abs=0.05)


def test_a_tiff_with_separate_planes_of_16_bits_is_refused_and_not_scrambled():
    planes = PICTURES[:3].astype("<u2").tobytes()
    tags = {
        256: [6],
        257: [8],
        258: [16] * 3,
        262: [2],
        273: [8, 104, 200],
        277: [3],
        279: [96] * 3,
        284: [2],
    }
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update({tag: tuple(values) for tag, values in tags.items()})
    tiff = b"II*\0" + struct.pack("<I", 8 + len(planes)) + planes + directory.tobytes(8 + len(planes))
    assert "stored in separate planes" in refusal(table([tiff] * 20))


def test_a_transparent_pixel_is_white_at_the_images_own_depth():
    samples, opacity = 16 * PICTURES[..., None], np.full((8, 6, 1), 65_535)
    samples[:, 0, 0], opacity[0, 0] = 60_000, 0
    by_alpha = table(png(np.dstack([each, opacity])) for each in samples)
    by_colour = table(png(each, struct.pack(">H", 60_000)) for each in samples)
    white = PICTURES.copy()
    white[:, 0, 0] = 255
    market = agreed(whole(stored(8, white)), whole(by_alpha), whole(by_colour))
    assert_alike(market.inputs("b"), market.inputs("a"))
    assert_alike(market.inputs("c"), market.inputs("a"))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_image_is_upright_as_a_file_as_bytes_and_as_an_opened_image(tmp_path, suffix, orientation):
    turns = [UPRIGHT, UPRIGHT[:, ::-1], UPRIGHT[::-1, ::-1], UPRIGHT[::-1]]
    turns += [each.T for each in turns]
    tags, path = Image.Exif(), tmp_path / f"photo{suffix}"
    tags[274] = orientation
    Image.fromarray(turns[orientation - 1].copy()).save(path, exif=tags)
    with Image.open(path) as opened, Image.open(io.BytesIO(path.read_bytes())) as loaded:
        loaded.load()
        for cell in (path, path.read_bytes(), opened, opened, loaded):
            assert np.abs(decode(cell).pixels[:, :, 0] - UPRIGHT.astype(int)).max() < 12
