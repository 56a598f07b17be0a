"""A time to an event, which is censored where the event was not seen."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data import statistics
from alphatune.data.columns import Column
from alphatune.data.statistics import clip_outliers
from alphatune.data.table import cell_at
from alphatune.problems import Problems
from alphatune.schema import Schema
from alphatune.tasks.labels import LabelKind, Labels, bands_of, no_label_message
from alphatune.tasks.survival.events import read_events
from alphatune.terms import TaskTerms


class SurvivalLabels:
    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        time, event = columns
        return np.asarray(time.without_codes().cells.missing | event.cells.missing)

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        columns[0].refuse_doubtful_codes()
        time, event = columns[0].without_codes(), columns[1]
        problems, times = Problems(), time.cells.numbers
        problems.add_rows(np.flatnonzero(time.cells.missing), lambda row: no_label_message(time, row))
        problems.add_rows(
            np.flatnonzero(time.cells.worded | (times < 0)),
            lambda row: (
                f"{cell_at(time.tables, row, time.name)}, which is not a length of time. Give the time "
                "from the start to the event or to the last contact, as a number that is not negative."
            ),
        )
        with problems.gathering():
            events = read_events(event, task.event_values)
        problems.refuse()
        return Times(times, events, time.outlier_warnings("number", robust=True))


@dataclass(frozen=True, eq=False)
class Times:
    times: NDArray[Any]
    events: NDArray[Any]
    outliers: list[str]
    """The warnings about outliers."""

    @property
    def strata(self) -> NDArray[Any]:
        """Events and censored rows, each in a few bands of time."""
        bands = bands_of(self.times, min(3, 1 + int(self.events.sum()) // 20))
        return np.asarray(2 * bands + self.events.astype(int))

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        return [self.times, self.events.astype(np.uint64)]

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.times.tobytes() + self.events.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        seen = int(self.events[train].sum())
        counts = {"censored": len(train) - seen, "event": seen}
        return {"target": statistics.moments(clip_outliers(self.times)[train]), "classes": counts}

    def warnings(self) -> list[str]:
        return self.outliers

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        pairs = np.stack([self.times[rows] / schema.target_scale, self.events[rows]], axis=1)
        return np.asarray(pairs, np.float32)


LABELS: LabelKind = SurvivalLabels()
