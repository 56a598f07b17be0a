"""Refusing a model that cannot fit in memory, before it is built."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import psutil

from alphatune.errors import InputError
from alphatune.inputs import FORMS, options_for
from alphatune.learners.network.sizes import Size, planned_size
from alphatune.methods import workloads_of
from alphatune.methods.workload import Workload
from alphatune.terms import TaskTerms, Terms
from alphatune.terms.plugins import Plugins

_MEMBER_COPIES = 6
"""A member holds the network, its initial weights, the model sent, a gradient, the result and the update."""
_FEW_ROWS = 8
"""At least so many rows pass through a network together when it is scored."""
_BYTES_PER_NUMBER = 4
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_room_for_terms(terms: Terms, plugins: Plugins) -> None:
    """Refuse a model that the operator could not hold even for one input, before any data is read."""
    workload = largest_workload(terms, plugins)
    for form in FORMS:
        require_room(terms.task, form, planned_size(terms.task, form, (1,), 1), workload)


def largest_workload(terms: Terms, plugins: Plugins) -> Workload:
    workloads = workloads_of(terms, plugins)
    return max(workloads.appraisal, workloads.tuning, key=lambda workload: workload.models_held)


def require_room(task: TaskTerms, form: str, size: Size, workload: Workload | None = None) -> None:
    """Refuse a model that does not fit at a member, or at the operator of a `workload`."""
    keys = [f"task.model_options.{name}" for name in task.model_options]
    if options_for(task, form) != task.model_options:
        keys.insert(0, "task.hidden")
    widening = {
        "task.ramps": task.ramps,
        "task.buckets": task.text and not task.encoder,
        "task.image_size": task.image_size,
    }
    first, *others = [*(keys or ["task.model"]), *filter(widening.get, widening)]
    if workload:
        require_memory(size, first, round(workload.models_held), [*others, *workload.sized_by])
    else:
        require_memory(size, first, other_keys=others)


def require_memory(
    size: Size, key: str, copies: int = _MEMBER_COPIES, other_keys: Sequence[str] = ()
) -> None:
    """Raise `InputError` unless the copies fit. `key` sizes the model, and `other_keys` add to the need."""
    needed = _BYTES_PER_NUMBER * (copies * size.parameters + _FEW_ROWS * size.activations)
    if needed > (usable := usable_memory()):
        others = f". These keys can add to it: {', '.join(other_keys)}" if other_keys else ""
        raise InputError(
            f"{key}: a model of at least {size.parameters:,} parameters needs about {_gigabytes(needed)} of "
            f"memory, for {copies:,} copies of it and its layers' outputs, and this machine allows "
            f"{_gigabytes(usable)}. Make the model smaller{others}"
        )


def usable_memory() -> int:
    """The most bytes that this process could come to hold, whatever other programs hold now."""
    return max(0, min(_limits()))


def _limits() -> Iterator[int]:
    yield psutil.virtual_memory().total + psutil.swap_memory().total
    with suppress(OSError, ValueError):  # Outside a container the file is absent, or says "max".
        yield int(_CONTAINER_LIMIT.read_text())
    if psutil.LINUX:
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield cap - process.memory_info().vms


def _gigabytes(count: int) -> str:
    return f"{Decimal(count) / 10**9:,.1f} GB"
