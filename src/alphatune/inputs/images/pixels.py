"""Decoding one image into pixels on a scale of 0 to 255: bytes, or floats where bytes would be too coarse."""

import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from alphatune.inputs.images.depths import bits_of
from alphatune.schema import MAX_IMAGE_PIXELS, PixelType

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_WIDE_SPREAD = 4_096
"""A 16-bit image whose pixels have this deviation loses nothing of note when it is cut to 8 bits."""
_DEEP_LAYOUT = re.compile(r"\b(RGB[AXa]?|LA);16([BLN])")
"""The names that Pillow gives to pixels with several samples of 16 bits."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An upright image, whose depth may not be known yet."""

    pixels: NDArray[Any]
    """They have the shape (height, width, 1 or 3). The 255 of integers is 65,535, and that of floats is 1."""
    pixel_type: PixelType
    bits: float
    """The bits that the brightest pixel needs, as the file holds it."""
    opacity: NDArray[Any] | None = None

    def at(self, gain: float) -> NDArray[Any]:
        """The pixels times `gain`, on white wherever they are transparent."""
        pixels = self.pixels if gain == 1 else self.pixels * np.float32(gain)
        return pixels if self.opacity is None else pixels * self.opacity + 255 * (1 - self.opacity)


def decode(cell: Any) -> Picture:
    if isinstance(cell, Picture):
        return cell
    if isinstance(cell, np.ndarray):
        return _picture(Image.fromarray(cell)) if cell.shape[2:] == (4,) else _of_bytes(cell)
    with warnings.catch_warnings(action="ignore"):
        content = cell.get("bytes") if isinstance(cell, dict) else cell
        if isinstance(cell, Image.Image) and not (content := _unread_file(cell)):
            return _picture(_upright(cell))
        if not isinstance(content, bytes | Path):
            raise ValueError("the cell holds no image")
        return _from_file(content)


def fit(pixels: NDArray[Any], depth: int, height: int, width: int) -> NDArray[Any]:
    """The pixels, stretched to this size and with this number of colours."""
    if pixels.shape == (height, width, depth):
        return pixels
    if pixels.dtype == np.uint8:
        image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
        planes = [image.convert("L" if depth == 1 else "RGB")]
    else:  # Pillow holds floats in one colour only.
        colours = pixels.mean(axis=2, keepdims=True) if depth == 1 else pixels
        planes = [Image.fromarray(colours[:, :, colour % colours.shape[2]]) for colour in range(depth)]
    return np.dstack(
        [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes]
    )


def _unread_file(image: Any) -> bytes | None:
    """The file of a PNG or TIFF that is only opened. Pillow would cut its depth, or scramble its turn."""
    if image.format not in ("PNG", "TIFF") or not (image.tile and image.fp) or image.tell():
        return None
    image.fp.seek(0)
    return bytes(image.fp.read())


def _from_file(content: bytes | Path) -> Picture:
    # Given a path, Pillow maps the file into memory, and gets the shape of a turned TIFF wrong.
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        image: Any = Image.open(file, formats=FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise ValueError(
                f"{image.width} by {image.height} is past the limit of {MAX_IMAGE_PIXELS:,} pixels"
            )
        if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name == "ppm":
            return _from_ppm(image, file)
        if image.format == "TIFF" and _has_deep_planes(image):
            return _from_planes(image)
        if not (deep := _DEEP_LAYOUT.search(str(image.tile))):
            return _picture(_upright(image))
        layout, order = deep.groups()
        samples = _deep_samples(file, layout, order)
    if layout in ("RGB", "RGBX"):
        return _of_integers(samples[:, :, :3], _opacity_by_colour(image, samples[:, :, :3]))
    colours, opacity = samples[:, :, :-1], np.asarray(samples[:, :, -1:] / 65_535, np.float32)
    if layout == "RGBa":  # Its colours have been multiplied by their opacity.
        colours = (colours / opacity.clip(min=1 / 65_535)).round().astype(np.int64)
    return _of_integers(colours, opacity)


def _deep_samples(file: Any, layout: str, order: str) -> NDArray[Any]:
    """Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it keeps the low ones."""

    def read_as(raw_mode: str) -> NDArray[Any]:
        image: Any = Image.open(file, formats=FORMATS)
        image.tile = [
            tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
            for tile in image.tile
        ]
        return np.asarray(_upright(image), np.int32)

    if layout == "LA":  # Its four bytes can be read as four colours.
        both = read_as("RGBA")
        return np.asarray(256 * both[:, :, ::2] + both[:, :, 1::2])
    high, low = (read_as(f"{layout.upper()};16{each}") for each in (order, "L" if order == "B" else "B"))
    return np.asarray(256 * high + low)


def _from_ppm(image: Any, file: Any) -> Picture:
    """A colour PPM states which value is white. Pillow rounds it to 8 bits, which is too few if it is dim."""
    start, white = image.tile[0].offset, image.tile[0].args[-1]
    rounded = _picture(image)
    if white <= 255 or 257 * rounded.pixels.std() >= _WIDE_SPREAD:
        return rounded
    file.seek(start)
    values = np.frombuffer(file.read(2 * rounded.pixels.size), ">u2").reshape(rounded.pixels.shape)
    return _of_integers((values * (65_535 / white)).round().astype(np.int64), None)


def _has_deep_planes(tiff: Any) -> bool:
    is_planar = tiff.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2
    return is_planar and len(tiff.getbands()) > 1 and 16 in tiff.tag_v2.get(ExifTags.Base.BitsPerSample, ())


def _from_planes(tiff: Any) -> Picture:
    """Pillow gives only the high bytes of such planes, and scrambles them unless they are compressed."""
    if tiff.tile[0].codec_name != "raw":
        picture = _picture(_upright(tiff))
        if 257 * picture.pixels.std() >= _WIDE_SPREAD:
            return picture
    raise ValueError("its colours of 16 bits are stored in separate planes")


def _upright(image: Image.Image) -> Image.Image:
    return ImageOps.exif_transpose(image) or image


def _picture(image: Image.Image) -> Picture:
    if image.mode == "F":
        values = np.atleast_3d(np.asarray(image))
        if not (brightest := float(np.abs(values).max())) < 1e15:
            raise ValueError("some of its pixels are NaN, infinite or huge")
        return Picture(255 * values, "floats", bits_of(brightest))
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and turn nearly every pixel white.
        values = np.atleast_3d(np.asarray(image))
        return _of_integers(values, _opacity_by_colour(image, values))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return _of_bytes(np.asarray(image.convert(mode)))


def _opacity_by_colour(image: Image.Image, values: NDArray[Any]) -> NDArray[Any] | None:
    """A PNG without an alpha channel may name one colour as transparent."""
    if (colour := image.info.get("transparency")) is None:
        return None
    return np.asarray((values != colour).any(axis=2, keepdims=True), np.float32)


def _of_bytes(pixels: NDArray[Any]) -> Picture:
    return Picture(np.atleast_3d(pixels), "bytes", bits_of(float(pixels.max(initial=0))))


def _of_integers(values: NDArray[Any], opacity: NDArray[Any] | None) -> Picture:
    """Scanners and microscopes often use a small part of the range, which the high byte alone would lose."""
    opacity = None if opacity is None or opacity.min() == 1 else opacity
    seen = values if opacity is None else values * (opacity > 0)
    bits = bits_of(max(float(seen.max()), -float(seen.min())))
    in_range = values.min() >= 0 and values.max() <= 65_535
    was_bytes = in_range and not (values % 257).any()
    if not (was_bytes or (in_range and seen.std() >= _WIDE_SPREAD)):
        return Picture(np.asarray(values / 257, np.float32), "integers", bits, opacity)
    high = np.asarray(values >> 8, np.uint8)
    if was_bytes:  # It was widened from 8 bits, so its scale is not in doubt.
        return Picture(high, "bytes", bits_of(float(seen.max()) / 257), opacity)
    return Picture(high, "integers", bits, opacity)
