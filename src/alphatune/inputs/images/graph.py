"""The preparation of images inside a graph."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from alphatune.inputs.graph import SAMPLE_ROWS, Graph, GraphForm, Sample, Value, where
from alphatune.inputs.images.pixels import fit
from alphatune.schema import Schema

_LUMA = np.array([19_595, 38_470, 7_471]) / 2**16
"""Pillow's weights of red, green and blue in grey."""
_PRECISION = 2.0**22
"""Pillow resamples bytes with weights that are multiples of one over this."""


class ImageGraph:
    """It repeats Pillow's integer arithmetic, since ONNX's own `Resize` rounds some pixels another way."""

    def prepare(self, graph: Graph, schema: Schema, titles: Mapping[str, str]) -> Value:
        depth, height, width = schema.input_shape
        meaning = "upright images of any one size, with 1 colour or with red, green and blue"
        images = graph.input("image", np.uint8, ("height", "width", "colours"), meaning)
        colours = _size(images, 3)
        graph.refuse(
            ~(colours.then("Equal", 1) | colours.then("Equal", 3)),
            "an image has 1 or 3 colours, on its last axis; flatten any transparency onto white",
        )
        planes = images.then("Gather", (colours - 1).then("Min", [0, 1, 2]), axis=3)
        pixels = planes.then("Transpose", perm=[0, 3, 1, 2]).cast(np.float64)
        if depth == 1:
            pixels = _rounded((pixels * _LUMA.reshape(3, 1, 1)).then("ReduceSum", [1]))
        pixels = _resized(pixels, height, width)
        means, scales = (
            255 * np.array(given, np.float32).reshape(-1, 1, 1)
            for given in (schema.channel_means or [0], schema.channel_scales or [1])
        )
        return (pixels.cast(np.float32) - means) / scales

    def sample(self, schema: Schema) -> Sample:
        _, height, width = schema.input_shape
        images = np.random.default_rng(0).integers(256, size=(SAMPLE_ROWS, height + 3, width + 5, 3))
        pixels = images.astype(np.uint8)
        return Sample(pd.DataFrame({"image": list(pixels)}), [pixels])

    def notes(self, schema: Schema) -> list[str]:
        return [
            "The graph resizes and scales pixels of 8 bits, and does not read image files. Decode each one, "
            "turn it as its EXIF data says, and flatten any transparency onto white. Images of 16 bits or of "
            "floats need `alphatune predict`."
        ]


def _size(images: Value, axis: int) -> Value:
    return images.then("Shape").then("Gather", axis)


def _resized(pixels: Value, height: int, width: int) -> Value:
    """Each of the two passes rounds to bytes, so their order matters."""
    rows, columns = _size(pixels, 2), _size(pixels, 3)
    down, across = _bilinear(rows, height, axis=1), _bilinear(columns, width, axis=0)
    usual = _rounded(down.then("MatMul", _rounded(pixels.then("MatMul", across))))
    if not _pillow_may_start_with_the_height():
        return usual
    height_first = _rounded(_rounded(down.then("MatMul", pixels)).then("MatMul", across))
    return where((rows > height) & (rows - height > (columns - width) * 2), height_first, usual)


def _pillow_may_start_with_the_height() -> bool:
    """Its later releases do, for an image that loses more than twice as many rows as columns."""
    tall = np.random.default_rng(0).integers(256, size=(40, 9, 1), dtype=np.uint8)
    return bool((fit(tall, 1, 13, 7) == fit(fit(tall, 1, 13, 9), 1, 13, 7)).all())


def _bilinear(size: Value, wanted: int, axis: int) -> Value:
    """The weight of each of `size` pixels in each of the `wanted`. In shrinking, the triangle widens.

    The pixels run along `axis`. Older runtimes cannot load a product of doubles with a transposed matrix.
    """
    graph, scale = size.graph, size.cast(np.float64) / float(wanted)
    centres = (scale * (np.arange(wanted) + 0.5)).then("Unsqueeze", [axis])
    places = graph.apply("Range", 0, size, 1).cast(np.float64).then("Unsqueeze", [1 - axis])
    distances = ((places - centres + 0.5) / scale.then("Max", 1.0)).then("Abs")
    weights = graph.apply("Sub", 1.0, distances).then("Max", 0.0)
    return _rounded(weights / weights.then("ReduceSum", [axis]) * _PRECISION) / _PRECISION


def _rounded(values: Value) -> Value:
    """A half goes up, where ONNX's `Round` would take the even number."""
    return (values + 0.5).then("Floor")


GRAPH: GraphForm = ImageGraph()
