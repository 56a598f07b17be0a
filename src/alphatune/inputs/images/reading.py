"""Images of mixed sizes and modes, brought to the one size, mode and scale of the schema."""

import hashlib
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from alphatune.data.readers import read_source
from alphatune.data.readers.memory import without_torch
from alphatune.data.table import Reading, Table, locate
from alphatune.errors import InputError
from alphatune.inputs.images.depths import gain, own_gain
from alphatune.inputs.images.pixels import Picture, decode, fit
from alphatune.inputs.reading import Features, FormReader, Indices, Sources, Take, left_out
from alphatune.problems import Problems
from alphatune.schema import COMMON, ImageGroup, ImageProfile, Moments, PixelType, Profile, Schema, fold
from alphatune.terms import TaskTerms
from alphatune.wording import gist, listed, quoted

_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"BM", b"GIF8", b"II*\0", b"MM\0*", b"RIFF")
_KEPT_PIXELS = 64 * 64


class ImageReader:
    reads_cells = False

    def holds(self, table: Table, ignored: Collection[str]) -> bool:
        return image_column(table, ignored) is not None

    def read(self, sources: Sources, task: TaskTerms) -> Features:
        ignored = [fold(name) for name in task.ignore]
        others = set(sources.names) - {image_column(sources.tables[0], ignored)}
        return Images.read(sources.tables, ignored, others)

    def read_new(self, source: Any, reading: Reading, schema: Schema) -> tuple[Table, Features]:
        table = read_source(without_torch(source), reading)
        if not self.holds(table, ()):
            raise InputError(f"{table.origin}: the model was trained on images, and this holds none.")
        return table, Images.read([table])


def image_column(table: Table, ignored: Collection[str] = ()) -> str | None:
    frame = table.frame
    candidates = [name for name in frame.columns[frame.dtypes == np.dtype(object)] if name not in ignored]
    found = [name for name in candidates if any(map(_is_image, frame[name].iloc[:20]))]
    if len(found) > 1:
        raise InputError(
            f"{table.origin}: {listed(map(quoted, found))} all hold images. "
            "List all but one in `task.ignore`."
        )
    return found[0] if found else None


def _is_image(cell: Any) -> bool:
    if isinstance(cell, dict):
        return "bytes" in cell
    if isinstance(cell, np.ndarray):
        return bool(cell.dtype == np.uint8 and cell.ndim in (2, 3))
    return isinstance(cell, Path | Image.Image) or (isinstance(cell, bytes) and cell.startswith(_SIGNATURES))


@dataclass(frozen=True, eq=False)
class Images:
    """Small images are kept decoded. A large one is decoded again when its size in the schema is known."""

    pictures: list[Any]
    shapes: NDArray[Any]
    powers: NDArray[Any]
    """For each image and colour, the mean of the pixels and the mean of their squares."""
    types: list[PixelType]
    bits: NDArray[Any]
    """For each image, the bits that its brightest pixel needs."""
    signatures: list[bytes]
    """For each image, a hash that its copies share, even if they are mirrored or turned."""
    digest: bytes
    others: Collection[str]
    """The columns beside the images, which the model does not see."""
    has_floats: bool
    lazy = False

    @staticmethod
    def read(
        tables: Sequence[Table], ignored: Collection[str] = (), others: Collection[str] = ()
    ) -> "Images":
        pictures = [cell for table in tables for cell in table.frame[image_column(table, ignored)]]
        shapes, powers = np.zeros((len(pictures), 3), int), np.zeros((len(pictures), 2, 3))
        types, bits, signatures = [], np.zeros(len(pictures)), []
        digest, faults, has_floats = hashlib.sha256(), {}, False
        for row, cell in enumerate(pictures):
            try:
                picture = decode(cell)
            except Exception as error:  # Pillow's decoders raise many kinds of exception on a damaged file.
                faults[row] = "unknown format" if isinstance(error, UnidentifiedImageError) else gist(error)
                continue
            pixels = picture.at(1)
            shapes[row], powers[row], bits[row] = pixels.shape, _powers(picture), picture.bits
            types.append(picture.pixel_type)
            has_floats |= pixels.dtype != np.uint8
            digest.update(repr(pixels.shape).encode() + pixels.tobytes())
            signatures.append(_signature(pixels))
            if pixels.shape[0] * pixels.shape[1] <= _KEPT_PIXELS:
                pictures[row] = picture
        problems = Problems()
        problems.add_rows(
            list(faults),
            lambda row: (
                f"{Table.place(*locate(tables, row))}: the image cannot be read ({faults[row]}). "
                "Remove it, or save it as PNG or JPEG."
            ),
        )
        problems.refuse()
        return Images(pictures, shapes, powers, types, bits, signatures, digest.digest(), others, has_floats)

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        heights, widths, depths = self.shapes[train].T.tolist()
        types = np.array(self.types)[train]
        profile = ImageProfile(
            height=statistics.median_low(heights),
            width=statistics.median_low(widths),
            colour=max(depths) > 1,
            groups={name: self._group(train[types == name]) for name in sorted(set(types.tolist()))},
        )
        return {"images": profile, "columns": left_out(self.others, "the model is given only the images")}

    def _group(self, rows: NDArray[Any]) -> ImageGroup:
        """Black images show no depth, and the brightest few may have a stuck pixel, so neither counts."""
        bits = self.bits[rows][self.bits[rows] > 0].tolist() or [0.0]
        least, usual, most = np.quantile(bits, [0, 0.5, 0.95], method="nearest").tolist()
        red, green, blue = (
            Moments(count=len(rows), mean=mean, variance=max(0.0, square - mean**2))
            for mean, square in self.powers[rows].mean(axis=0).T
        )
        channels = (red, green, blue) if len(rows) >= COMMON else None
        return ImageGroup(least_bits=least, usual_bits=usual, most_bits=most, channels=channels)

    def warnings(self, profile: Profile) -> list[str]:
        return []

    def prepare(self, schema: Schema, rows: NDArray[Any]) -> Take:
        gains = [gain(self.types[row], self.bits[row], schema.image_bits) for row in rows]
        has_floats = self.has_floats or any(each != 1 for each in gains)
        stack = np.empty((len(rows), *schema.input_shape), np.float32 if has_floats else np.uint8)
        for slot, row in enumerate(rows):
            pixels = decode(self.pictures[row]).at(gains[slot])
            stack[slot] = fit(pixels, *schema.input_shape).transpose(2, 0, 1)
        means = 255 * np.array(schema.channel_means or (0.0,), np.float32).reshape(-1, 1, 1)
        scales = 255 * np.array(schema.channel_scales or (1.0,), np.float32).reshape(-1, 1, 1)

        def take(indices: Indices) -> NDArray[Any]:
            batch: NDArray[Any] = stack[indices] - means
            batch /= scales
            return batch

        return take


def _signature(pixels: NDArray[Any]) -> bytes:
    """A hash of the sums along the rows and the columns, in whichever direction and order is the lesser."""
    whole = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32).view(np.uint32)
    sums = (whole.sum(axis=axis, dtype=np.uint64).astype("<u8") for axis in (0, 1))
    sides = sorted(min(each.tobytes(), each[::-1].tobytes()) for each in sums)
    return hashlib.sha256(b"".join(sides)).digest()


def _powers(picture: Picture) -> NDArray[Any]:
    # What shows through a transparent pixel is white at the image's own depth.
    factor = 1 if picture.opacity is None else own_gain(picture.pixel_type, picture.bits)
    pixels, step = picture.at(factor), 1 + max(picture.pixels.shape) // 256
    values = pixels[::step, ::step].reshape(-1, pixels.shape[2]).T.astype(np.float64, order="C") / factor
    sums = np.stack([values.sum(axis=1) / 255, (values * values).sum(axis=1) / 255**2])
    return np.asarray(sums / values.shape[1])


READER: FormReader = ImageReader()
