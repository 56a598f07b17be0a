"""A member's part in growing shared trees: masked sums over its training rows, and scores of the result."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from alphatune.learners.network.learner import Learner
from alphatune.learners.trees.histograms import Bins
from alphatune.learners.trees.sample import Sample
from alphatune.mechanism import boosting
from alphatune.mechanism.randomness import stream
from alphatune.mechanism.vectors import Vector
from alphatune.member import masks, own_trees
from alphatune.member.overlap import KeyRing
from alphatune.protocol import codec
from alphatune.protocol.messages import BlendLosses, CountRows, GrowTrees, MaskedSums, ScoreTrees, Summands
from alphatune.protocol.model import Model
from alphatune.records.files import sha256
from alphatune.schema.limits import LARGEST_SCORE


class Booster:
    """What it keeps between requests only saves time, so each answer follows from its request alone."""

    _last_asked: ClassVar[tuple[object, str]] = None, ""
    """A request and its digest. The members in one process are all given the same one."""

    def __init__(self, learner: Learner, key_ring: KeyRing) -> None:
        self._learner, self._key_ring = learner, key_ring
        self._bins: Bins | None = None
        self._sample: tuple[str, Sample] | None = None
        self._network: tuple[Model, Vector] | None = None
        self._keys: dict[str, masks.MaskKeys] = {}

    def count(self, request: CountRows, home: Path) -> MaskedSums:
        return self._masked(Bins(self._summed(request.summands), request.cuts).counts(), request, home)

    def grow(self, request: GrowTrees, home: Path) -> MaskedSums:
        learner, train, summands = self._learner, self._summed(request.summands), request.summands
        if not (self._bins and self._bins.are_for(request.cuts)):
            self._bins = Bins(train, request.cuts)
        forest = request.earlier.followed_by(request.recent)
        rng = stream(learner.terms.seed, "rounding", self._secret, forest.size)
        outputs = train.outputs(forest) + self._network_part(train, request, home)
        values = boosting.in_whole_units(
            train.derivatives(outputs), summands.weights[learner.name], summands.coarseness, rng
        )
        return self._masked(self._bins.sums(request.growing, values), request, home)

    def score(self, request: ScoreTrees) -> BlendLosses:
        validation = self._validation
        network, losses = own_trees.outputs_on(self._learner, validation.rows, request.model), []
        for size in request.sizes:
            trees = validation.outputs(request.forest.part(0, size))
            losses.append([validation.losses((1 - s) * network + s * trees).mean() for s in boosting.SHARES])
        is_finite = (np.abs(losses) <= LARGEST_SCORE).all()
        return BlendLosses(losses=np.array(losses) if is_finite else None, scored=validation.count)

    def _network_part(self, train: Sample, request: GrowTrees, home: Path) -> Vector | float:
        if (network := request.network) is None:
            return 0.0
        if not (self._network and np.array_equal(self._network[0].parameters, network.parameters)):
            source = sha256(f"{request.summands.market} {codec.digest(network)}".encode())
            outputs = masks.as_first_found(
                own_trees.outputs_on(self._learner, train.rows, network), source, home
            )
            self._network = network, (1 - boosting.EVEN) * outputs
        return self._network[1]

    def _summed(self, summands: Summands) -> Sample:
        """The training rows, or after a dropout a sample of them that nobody else can work out."""
        if not (self._sample and self._sample[0] == summands.market):
            train = self._train
            if summands.kept < 1:
                rng = stream(self._learner.terms.seed, "summed rows", self._secret, summands.market)
                train = train.drawn(summands.rows_of(train.count), rng)[1]
            self._sample, self._bins, self._network = (summands.market, train), None, None
        return self._sample[1]

    @cached_property
    def _train(self) -> Sample:
        return own_trees.sample_of(self._learner, self._learner.trainer().rows)

    @cached_property
    def _secret(self) -> str:
        """The market's seed is public, so the rounding also rests on a digest of the member's inputs."""
        return sha256(self._train.values.tobytes())

    @cached_property
    def _validation(self) -> Sample:
        return own_trees.sample_of(self._learner, self._learner.scorer().rows)

    @classmethod
    def _digest(cls, request: CountRows | GrowTrees) -> str:
        last, digest = cls._last_asked
        if last is not request:
            cls._last_asked = request, (digest := codec.digest(request))
        return digest

    def _masked(self, values: NDArray[Any], request: CountRows | GrowTrees, home: Path) -> MaskedSums:
        name, market = self._learner.name, request.summands.market
        if market not in self._keys:
            self._keys = {
                market: masks.keys_for(name, request.summands.weights, market, self._key_ring, home)
            }
        return MaskedSums(sums=masks.masked(values, name, self._keys[market], self._digest(request)))
