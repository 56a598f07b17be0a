"""The limits on data, which docs/data.md lists."""

COMMON = 5
"""A category, or a mean, is disclosed only when at least this many training rows stand behind it."""

MAX_COLUMNS = 10_000
MAX_CATEGORIES = 2_000
MAX_FEATURES = 50_000
MAX_CLASSES = 10_000
MAX_HORIZONS = 100
MAX_IMAGE_SIZE = 1_024
MAX_IMAGE_PIXELS = 80_000_000
MAX_PREPARED_BYTES = 2**35
MAX_UNPACKED_BYTES = 2**32

MAX_PACKING_RATIO = 2_000
"""A large file may unpack to this many times its size. It is twice what gzip can reach."""

MAX_DEPLOYED_MODEL_BYTES = 2 * 10**9
"""Each party holds several copies of the model in memory, though no message does."""

SMALL_VALIDATION = 30
"""A member with fewer validation rows is warned, and not refused."""


LARGEST_SCORE = 1e30
"""Beyond this a score counts as not finite, so that sums and squares of scores always are."""
