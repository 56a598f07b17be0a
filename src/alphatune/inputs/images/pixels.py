"""Decoding one image into pixels on a scale of 0 to 255: bytes, or floats where bytes would be too coarse."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from alphatune.schema import MAX_IMAGE_PIXELS

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_WIDE_SPREAD = 4_096
"""A 16-bit image whose pixels have this deviation loses nothing of note when it is cut to 8 bits."""


def decode(picture: Any) -> NDArray[Any]:
    """Pixels of shape (height, width, 1 or 3), the right way up."""
    if isinstance(picture, np.ndarray) and picture.shape[2:] != (4,):
        return np.atleast_3d(picture)
    if isinstance(picture, np.ndarray | Image.Image):
        return _pixels(Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture)
    content = picture.get("bytes") if isinstance(picture, dict) else picture
    if not isinstance(content, bytes | Path):
        raise ValueError("the cell holds no image")
    with warnings.catch_warnings(action="ignore"), _opened(content) as image:
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise ValueError(
                f"{image.width} by {image.height} is past the limit of {MAX_IMAGE_PIXELS:,} pixels"
            )
        is_deep_colour = image.mode == "RGB" and "RGB;16" in str(getattr(image, "tile", ""))
        pixels = _pixels(ImageOps.exif_transpose(image) or image)
        if is_deep_colour:
            return _from_16_bits(256 * pixels.astype(np.int32) + _low_bytes(content))
        return pixels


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


def _opened(content: bytes | Path) -> Any:
    return Image.open(io.BytesIO(content) if isinstance(content, bytes) else content, formats=FORMATS)


def _pixels(image: Image.Image) -> NDArray[Any]:
    if image.mode == "F":
        if not (np.abs(np.asarray(image)) < 1e15).all():
            raise ValueError("some of its pixels are NaN, infinite or huge")
        return np.atleast_3d(255 * np.asarray(image))
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and turn nearly every pixel white.
        return _from_16_bits(np.atleast_3d(np.asarray(image)))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert(mode)))


def _from_16_bits(values: NDArray[Any]) -> NDArray[Any]:
    """Scanners and microscopes often use a small part of the range, which the high byte alone would lose.

    Every image has the same scale, so that brightness can be compared between images and between members.
    """
    in_range = values.min() >= 0 and values.max() <= 65_535
    if not (in_range and (values.std() >= _WIDE_SPREAD or not (values % 257).any())):
        return np.asarray(values / 257, np.float32)
    return np.asarray(values.clip(0, 65_535) >> 8, np.uint8)


def _low_bytes(content: bytes | Path) -> NDArray[Any]:
    """Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it keeps the low ones."""

    def swapped(argument: Any) -> Any:
        if isinstance(argument, tuple):
            return (swapped(argument[0]), *argument[1:])
        return "RGB;16L" if argument == "RGB;16B" else "RGB;16B"

    with _opened(content) as image:
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
        return _pixels(ImageOps.exif_transpose(image) or image)
