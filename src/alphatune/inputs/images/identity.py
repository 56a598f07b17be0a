"""The part by which images are told apart."""

import numpy as np

from alphatune.data.identity import Part, digests_of
from alphatune.inputs.images.reading import Images


def parts(inputs: Images) -> list[Part]:
    """Two pictures of one size whose colours have the very same moments are taken as one picture."""
    summaries = np.hstack([inputs.shapes, inputs.powers.reshape(len(inputs.shapes), -1)])
    return [Part(digests_of(summary.tobytes() for summary in summaries))]
