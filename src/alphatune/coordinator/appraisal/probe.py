"""A shadow's merge, estimated from the reference's updates and those of a few probes P.

    Σ_j q_j Δ_j(w) + Σ_{j∈P} (q_j / Σ_P q) · (Δ_j(s) − Δ_j(w))

The unbiased factor (N−1)/|P| in place of 1/Σ_P q diverges when one member holds most of the rows.
"""

from collections.abc import Mapping

import numpy as np

from alphatune.coordinator.aggregation import WeightedMean
from alphatune.protocol.model import Update


def without_member(everyone: Update, own: Update, share: float) -> Update:
    """Take a member with `share` of the weight out of a merge: Σ_j q_j Δ_j(w), in one step for any N."""
    return Update(
        delta=(everyone.delta - share * own.delta.astype(np.float64)) / (1 - share),
        buffers=(everyone.buffers - share * own.buffers.astype(np.float64)) / (1 - share),
        counters=everyone.counters,
    )


def estimate(
    others: Update,
    on_reference: Mapping[str, Update],
    on_shadow: Mapping[str, Update],
    rows: Mapping[str, int],
) -> Update:
    """`others` is the first sum, `on_reference` has every other member's Δ(w), and `on_shadow` P's Δ(s)."""
    before, after = WeightedMean(), WeightedMean()
    for name, update in on_shadow.items():
        before.add(on_reference[name], rows[name])
        after.add(update, rows[name])
    reference, shadow = before.mean(), after.mean()
    buffers = others.buffers + shadow.buffers - reference.buffers
    if buffers.size:
        # Kept between values that members really sent, each entry is a convex average of them.
        sent = np.stack([update.buffers for update in (*on_reference.values(), *on_shadow.values())])
        buffers = np.clip(buffers, sent.min(axis=0), sent.max(axis=0))
    return Update(
        delta=others.delta + shadow.delta - reference.delta, buffers=buffers, counters=shadow.counters
    )
