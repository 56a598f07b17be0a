"""What members disclose about their data, and the one schema that they agree from it."""

from alphatune.schema.agreed import DATE_CYCLES, Feature, ImageBits, Schema, Target
from alphatune.schema.limits import (
    COMMON,
    MAX_CATEGORIES,
    MAX_CLASSES,
    MAX_COLUMNS,
    MAX_FEATURES,
    MAX_HORIZONS,
    MAX_IMAGE_PIXELS,
    MAX_IMAGE_SIZE,
    MAX_PREPARED_BYTES,
    SMALL_VALIDATION,
)
from alphatune.schema.notation import Notation
from alphatune.schema.profile import (
    ColumnProfile,
    ImageGroup,
    ImageProfile,
    Moments,
    PixelType,
    Profile,
    RowCounts,
    TensorProfile,
    TextEncoder,
    TokenProfile,
)
from alphatune.schema.spelling import NO, YES, fold, is_number, natural

__all__ = [
    "COMMON",
    "DATE_CYCLES",
    "MAX_CATEGORIES",
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_FEATURES",
    "MAX_HORIZONS",
    "MAX_IMAGE_PIXELS",
    "MAX_IMAGE_SIZE",
    "MAX_PREPARED_BYTES",
    "NO",
    "SMALL_VALIDATION",
    "YES",
    "ColumnProfile",
    "Feature",
    "ImageBits",
    "ImageGroup",
    "ImageProfile",
    "Moments",
    "Notation",
    "PixelType",
    "Profile",
    "RowCounts",
    "Schema",
    "Target",
    "TensorProfile",
    "TextEncoder",
    "TokenProfile",
    "fold",
    "is_number",
    "natural",
]
