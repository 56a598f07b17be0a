"""What a member notes of its own rows when a market ends, so that it can later evaluate its models.

The note stays in the member's folder. It holds digests and histograms, and no row.
"""

from pathlib import Path
from typing import Literal

import numpy as np

from alphatune.errors import InputError
from alphatune.frozen import Frozen, upgrade_advice
from alphatune.inputs.table.histograms import Histogram, histograms
from alphatune.inputs.table.reading import Columns
from alphatune.learners.network.learner import Learner
from alphatune.member.baseline import BaselineModel
from alphatune.member.own_models import latest_rows
from alphatune.protocol import codec
from alphatune.protocol.codec import Array
from alphatune.records import files
from alphatune.tasks.evidence import Outcome

_FILE = "rows-learnt.digests"
_MOST_OUTCOMES = 100
TRAINED, VALIDATED, TESTED, LEARNT_LATER = range(4)
"""What a row was used for. A spare row, which would flatter a score, counts as a validation row. The last is
a test row that the deployed model learnt from once it had been scored."""


class Source(Frozen):
    """The file that holds the member's test rows, and how it was read."""

    path: str
    encoding: str | None
    delimiter: str | None
    sheet: str | None


class TrainingRecord(Frozen):
    format: Literal[1] = 1
    digests: Array
    uses: Array
    is_distinctive: Array
    """Whether an equal row anywhere else would be a copy of it, and no coincidence."""
    columns: dict[str, Histogram]
    """The training rows."""
    predicted: dict[str, Histogram]
    observed: dict[str, Histogram]
    """The final model's predictions for the validation rows and their outcomes, by the outcome's title."""
    source: Source | None
    baseline_columns: dict[str, str]
    baseline: BaselineModel | None


def keep(learner: Learner, home: Path, outcomes: list[Outcome], baseline: BaselineModel | None) -> None:
    data, config, train = learner.data, learner.data.config, learner.data.splits["train"]
    identity, columns = data.records_under(learner.schema), {}
    uses = np.full(len(identity.content), TESTED, np.int8)
    if learner.terms.personal.enabled and (latest := latest_rows(learner)):
        uses[np.concatenate(latest)] = LEARNT_LATER
    uses[train], uses[np.union1d(data.splits["validation"], data.spare)] = TRAINED, VALIDATED
    if isinstance(data.features, Columns):
        columns = histograms(data.features, learner.schema.features, train)
    if private := data.own.private:
        columns |= histograms(private.columns, private.features, train)
    path = config.data if config.test is None else config.test
    how = {"encoding": config.encoding, "delimiter": config.delimiter, "sheet": config.sheet}
    record = TrainingRecord(
        digests=identity.digests,
        uses=uses,
        is_distinctive=identity.is_distinctive,
        columns=columns,
        predicted={each.title: Histogram.of(each.predicted) for each in outcomes[:_MOST_OUTCOMES]},
        observed={
            each.title: Histogram.of(each.observed[each.weights > 0], [0.5] if each.is_chance else None)
            for each in outcomes[:_MOST_OUTCOMES]
        },
        source=Source(path=str(path.absolute()), **how) if isinstance(path, Path) else None,
        baseline_columns=config.baseline_columns,
        baseline=baseline,
    )
    files.write_with_checksum(home / _FILE, codec.pack(record))


def read(home: Path) -> TrainingRecord | None:
    """It is None where an earlier release ran the market, or the member withdrew from it."""
    if not (path := home / _FILE).exists():
        return None
    try:
        return codec.unpack(TrainingRecord, files.read_if_intact(path) or b"")
    except ValueError as error:
        damaged = (
            f"{path} is damaged, so the rows that the models learnt from are not known. Put it back from a "
            "backup, or delete it to evaluate without it"
        )
        raise InputError(upgrade_advice(path, error) or damaged) from error
