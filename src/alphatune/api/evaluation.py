"""The evaluation of a member's final model, as a page and as tables."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from alphatune import interrupts
from alphatune.errors import InputError
from alphatune.evaluation import conclusions, page
from alphatune.evaluation.evaluating import Holding, find
from alphatune.evaluation.findings import Findings
from alphatune.records import files
from alphatune.report import pages
from alphatune.serving.trained_model import Factory
from alphatune.terms.values import StrPath
from alphatune.wording import suggestion

TableName = Literal[
    "scores", "gaps", "calibration", "thresholds", "importance", "subgroups", "periods", "drift"
]


class Evaluation:
    """What an evaluation found. The page has nothing that is not here."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.verdict = conclusions.verdict(findings)
        """One sentence on how the final model compares with the member's own model and its baseline."""
        self.figures = [each.sentence for each in conclusions.comparisons(findings)]
        self.concerns = conclusions.concerns(findings)
        """What a reader should know before relying on the verdict."""
        self.rows = len(findings.subject.selection.rows)
        self.rows_learnt = findings.subject.selection.learnt
        """How many of the file's rows the models have learnt from. They are scored only if all are such."""

    def __repr__(self) -> str:
        return f"Evaluation({self.verdict!r}, rows={self.rows})"

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html())}" style="width: 100%; height: 80vh"></iframe>'

    def html(self) -> str:
        """The page, which needs no other file and has no script."""
        return page.draw(self._findings)

    def to_frame(self, table: TableName = "scores") -> pd.DataFrame:
        found = self._findings
        tables: dict[str, Sequence[Any]] = {
            "scores": found.scores,
            "gaps": found.gaps,
            "calibration": [band for each in found.outcomes for band in each.bands],
            "thresholds": [point for each in found.outcomes for point in each.trade_offs],
            "importance": found.importance,
            "subgroups": found.subgroups,
            "periods": found.periods,
            "drift": found.drift,
        }
        if table not in tables:
            raise InputError(f'there is no table "{table}"; {suggestion(table, tables)}')
        return pd.DataFrame(tables[table])


@interrupts.watched()
def evaluate(
    source: StrPath,
    data: Any = None,
    *,
    member: str | None = None,
    out: StrPath | None = None,
    baseline: str | Mapping[str, str] | None = None,
    by: str | Sequence[str] = (),
    period: str | None = None,
    factory: Factory | None = None,
    folder: StrPath = ".",
    **reading: Any,
) -> Evaluation:
    """Evaluate a member's final model on labelled rows, and write the page to `out` if that is given.

    `source` is a run directory or a deployed member's own. Without `data`, the rows are the member's test
    rows. Rows that the models learnt from are left out. `baseline` replaces the member's key of that name,
    `by` names the columns for subgroups, and `period` the one that dates the rows. `folder` is where a text
    encoder is looked for, and `reading` is as for `TrainedModel.predict`.
    """
    if out is not None:
        _require_page(Path(out))
    columns = [by] if isinstance(by, str) else by
    holding = Holding.open(Path(source), member)
    evaluation = Evaluation(find(holding, data, baseline, columns, period, factory, Path(folder), reading))
    if out is not None:
        files.write_atomically(Path(out), evaluation.html())
    return evaluation


def _require_page(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"{out}: the name of the page ends in .html, and is not that of a directory")
    pages.require_replaceable(out, "Model evaluation")
