"""Counting a member's repeated rows as the model sees them, and finding those that were slightly changed.

Among points that fill d dimensions, the nearest neighbour is within r times the distance to the K-th with
chance about K·r^d. A row has a near-copy if a row with its label is so near that this chance is under 1%.
d is estimated from the neighbours K/2 to K (Levina and Bickel 2004), which a few copies do not disturb.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from alphatune.inputs.table.text import HashedWords
from alphatune.inputs.tokens.reading import PADDING
from alphatune.learners.network.learner import Learner
from alphatune.mechanism.randomness import stream
from alphatune.tasks import KINDS
from alphatune.torch_runtime import seeded

_AT_ONCE = 512

_NEIGHBOURS = 32
_CHANCE = 0.01
_FARTHEST = 0.25
"""In many dimensions honest look-alikes are common too, so a near-copy is never farther than this ratio."""
_MOST_DIMENSIONS = 128
_MOST_SEARCHED = 2_000


class Survey(NamedTuple):
    rows: int
    repeats: int
    near_share: float


def survey_copies(learner: Learner) -> Survey:
    """All of a member's rows as the model sees them, so that a new record number hides nothing."""
    inputs, targets = _rows(learner)
    distinct = np.unique(np.hstack([inputs, targets]), axis=0)
    width = inputs.shape[1]
    share = near_share(distinct[:, :width], distinct[:, width:], stream(learner.terms.seed, "near-copies"))
    return Survey(len(inputs), len(inputs) - len(distinct), share)


def near_share(inputs: NDArray[Any], targets: NDArray[Any], rng: np.random.Generator) -> float:
    """The share of these distinct rows that have a near-copy. Of many rows a sample is searched for."""
    count = min(_NEIGHBOURS, len(inputs) - 1)
    if count < 4:
        return 0.0
    chosen = rng.permutation(len(inputs))[:_MOST_SEARCHED]
    search = NearestNeighbors(n_neighbors=count + 1, algorithm="brute").fit(inputs)
    distances, places = search.kneighbors(inputs[chosen])
    reach = np.maximum(distances[:, -1:], np.finfo(np.float32).tiny)
    spread = -np.log(np.maximum(distances[:, count // 2 :] / reach, 1e-6)).mean(axis=1)
    # Between the neighbours K/2 and K, the mean of log(K / k) is 1 − log 2.
    dimensions = (1 - np.log(2)) / max(float(np.median(spread)), 1e-6)
    ratio = min(_FARTHEST, (_CHANCE / count) ** (1 / dimensions))
    is_alike = (np.abs(targets[places] - targets[chosen, None]) <= _FARTHEST).all(axis=2)
    return float(((distances < ratio * reach) & is_alike & (places != chosen[:, None])).any(axis=1).mean())


def _rows(learner: Learner) -> tuple[NDArray[Any], NDArray[Any]]:
    """Wide rows are projected at random, which keeps their distances and lets images fit in memory."""
    inputs, targets, projection = [], [], None
    has_labels = not KINDS[learner.schema.kind].labels_are_inputs
    as_points = _AS_POINTS.get(learner.schema.form, _flattened)
    for split in learner.data.splits:
        rows = learner.data.rows(learner.schema, split, learner.network.device)
        labels = learner.loss.take_apart(rows.targets)[0].cpu().numpy().reshape(len(rows), -1)
        targets.append(labels[:, : None if has_labels else 0].astype(np.float32))
        with seeded(0):
            for start in range(0, len(rows), _AT_ONCE):
                batch = rows.take(slice(start, start + _AT_ONCE)).cpu().float().numpy()
                flat = as_points(batch)
                if projection is None and flat.shape[1] > _MOST_DIMENSIONS:
                    projection = stream(0, "projection").standard_normal((flat.shape[1], _MOST_DIMENSIONS))
                inputs.append(flat if projection is None else (flat @ projection).astype(np.float32))
    return np.vstack(inputs), np.vstack(targets)


def _flattened(batch: NDArray[Any]) -> NDArray[Any]:
    return batch.reshape(len(batch), -1)


def _hashed_tokens(batch: NDArray[Any]) -> NDArray[Any]:
    """A token's number is no quantity, so texts are near if they share their tokens and pairs of tokens."""
    texts = [" ".join(map(str, row[row != PADDING])) for row in batch.astype(int)]
    return np.asarray(HashedWords().vectors(texts, _MOST_DIMENSIONS).toarray())


_AS_POINTS = {"tokens": _hashed_tokens}
"""How rows become points, for each form whose inputs are not quantities."""
