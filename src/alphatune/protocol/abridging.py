"""Leaving out of a member's tasks the arrays that it already holds, or can work out from those that it holds.

The model whose gradient a member gives in one round is the one that it trains in the next. A pilot's midpoint
and early stopping's average are each a blend of a model that it holds with one that it needs anyway. Arrays
are named by their fingerprints, so the member restores the very tasks that the coordinator made.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field

from alphatune.frozen import Frozen
from alphatune.protocol import codec
from alphatune.protocol.codec import Array
from alphatune.protocol.federation import Task
from alphatune.protocol.model import Blend, mix

HELD_BYTES = 2**29
"""The most that a member keeps of the arrays that it was last sent."""
_HELD_ARRAYS = 64


class NotHeld(Exception):
    """The member lacks an array that was left out, as it does after a restart."""


class Mix(Frozen):
    """How to work out an array from two others, which are named by their fingerprints."""

    mean: str
    latest: str
    share: Annotated[float, Field(gt=0, lt=1)]


class Abridged(Frozen):
    tasks: str
    """The tasks as JSON, with each array's fingerprint in its place."""
    used: tuple[str, ...]
    """Every array that is needed to restore them."""
    arrays: dict[str, Array]
    mixes: Annotated[dict[str, Mix], Field(max_length=_HELD_ARRAYS)]


class _Tasks(Frozen):
    tasks: tuple[Task, ...]


class Sender:
    """The coordinator's record of what one member holds. It keeps sizes, and no arrays."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    def forget(self) -> None:
        """Call this unless the member has confirmed the last tasks."""
        self._sizes = {}

    def abridge(self, tasks: Sequence[Task]) -> Abridged:
        known: codec.Fingerprints = {}
        text, needed = codec.spell_out(_Tasks(tasks=tuple(tasks)), known)
        mixes: dict[str, Mix] = {}
        for result, mean, latest, share in _blended(tasks):
            name = known[id(result)][0]
            how = Mix(mean=codec.fingerprint(mean), latest=codec.fingerprint(latest), share=share)
            is_new = name not in self._sizes and name not in (how.mean, how.latest)
            if is_new and how.mean in self._sizes and len(mixes) < _HELD_ARRAYS:
                mixes[name] = how
                needed |= {how.mean: mean, how.latest: latest}
        parts = {part for how in mixes.values() for part in (how.mean, how.latest)}
        mixes = {name: how for name, how in mixes.items() if name not in parts}
        new = {name: a for name, a in needed.items() if name not in self._sizes and name not in mixes}
        self._sizes = _most_recent(self._sizes, {name: array.nbytes for name, array in needed.items()})
        return Abridged(tasks=text, used=tuple(needed), arrays=new, mixes=mixes)


class Receiver:
    """A member's store of the arrays that it was last sent."""

    def __init__(self) -> None:
        self._held: dict[str, NDArray[Any]] = {}

    def restore(self, abridged: Abridged) -> tuple[Task, ...]:
        """Raises `NotHeld`, or ValueError for a message that no sender makes."""
        at_hand = self._held | abridged.arrays
        try:
            mixed = {name: _mixed(name, how, at_hand) for name, how in abridged.mixes.items()}
            used = {name: mixed[name] if name in mixed else at_hand[name] for name in abridged.used}
        except KeyError as error:
            raise NotHeld from error
        sizes = ({name: array.nbytes for name, array in each.items()} for each in (self._held, used))
        at_hand |= used
        self._held = {name: at_hand[name] for name in _most_recent(*sizes)}
        return codec.decode(_Tasks, abridged.tasks, used).tasks


def _blended(tasks: Sequence[Task]) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any], float]]:
    """Each array in the tasks that is a blend, with what it was made from."""
    for model in (model for task in tasks for model in task.request.models_sent):
        if isinstance(model, Blend):
            mean, latest, share = model.origin
            yield model.parameters, mean.parameters, latest.parameters, share
            yield model.buffers, mean.buffers, latest.buffers, share


def _mixed(name: str, how: Mix, at_hand: codec.Arrays) -> NDArray[Any]:
    """A platform that rounds a blend differently is sent it whole."""
    mean, latest = at_hand[how.mean], at_hand[how.latest]
    if mean.shape != latest.shape or codec.fingerprint(mixed := mix(mean, latest, how.share)) != name:
        raise NotHeld
    return mixed


def _most_recent(before: dict[str, int], used: dict[str, int]) -> dict[str, int]:
    """The sizes of the arrays to keep, oldest first. Both ends apply this, so they agree on what is held."""
    kept = {name: size for name, size in before.items() if name not in used} | used
    while len(kept) > _HELD_ARRAYS or sum(kept.values()) > HELD_BYTES:
        del kept[next(iter(kept))]
    return kept
