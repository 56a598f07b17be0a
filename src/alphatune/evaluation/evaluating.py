"""Making an evaluation: opening the member's models, reading the rows, and putting the findings together."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from alphatune import torch_runtime
from alphatune.errors import InputError
from alphatune.evaluation import calibration, drift, importance, selection, subgroups, trade_offs
from alphatune.evaluation.comparison import Comparison, Scored
from alphatune.evaluation.findings import Findings, OutcomeFindings, Subject
from alphatune.evaluation.labelled_rows import LabelledRows, read_labelled
from alphatune.evaluation.selection import Selection
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.model_file import open_model
from alphatune.learners.network.scoring import outputs_for
from alphatune.mechanism.randomness import derive_seed
from alphatune.member import sold_rows, training_record
from alphatune.member.baseline import BaselineModel
from alphatune.member.training_record import LEARNT_LATER, TrainingRecord
from alphatune.records import files, member_log
from alphatune.records.model_card import OwnerData, read_card
from alphatune.records.state import BASELINE, LedgerState
from alphatune.records.store import read_state
from alphatune.report.models import FINAL, OWN
from alphatune.schema import Schema, fold
from alphatune.serving.stored_models import model_path, owner_data_in, require_settled
from alphatune.serving.trained_model import Factory
from alphatune.tasks import KINDS, headline
from alphatune.tasks.baseline import Stated, is_filled, of_rows
from alphatune.tasks.evidence import evidence_for
from alphatune.tasks.measurement import Predictions
from alphatune.terms import MemberConfig
from alphatune.terms.database import as_source
from alphatune.terms.plugins import Plugins

_MOST_OUTCOMES = 8


@dataclass(frozen=True)
class Holding:
    """What one member has of a finished market."""

    state: LedgerState
    member: str
    home: Path
    models: Mapping[str, Path]
    own: OwnerData
    record: TrainingRecord | None

    @staticmethod
    def open(folder: Path, member: str | None) -> "Holding":
        state, pinned = read_state(folder), member_log.read_pinned(folder)
        require_settled(folder, state)
        if (member := member or (pinned.member if pinned else None)) is None:
            raise InputError(
                "each member has its own final model; name one with --member or the member argument"
            )
        if not KINDS[kind := state.agreed.data_schema.kind].has_evidence:
            raise InputError(f"a model of the kind {kind} cannot be evaluated; its statement has its scores")
        shared = "delivered" if member in state.cleared.took_part else "fedavg"
        models = {
            FINAL: model_path(folder, state, "personal" if state.terms.personal.enabled else shared, member)
        }
        home = folder if pinned else files.home_of(folder, member)
        # A solo model that diverged has an empty file, and the page then says that there is none.
        if not home.is_dir() or any(path.stat().st_size for path in home.glob("solo-*.safetensors")):
            models[OWN] = model_path(folder, state, "solo", member)
        own = owner_data_in(folder, member) or OwnerData()
        return Holding(state, member, home, models, own, training_record.read(home))

    def own_rows(self) -> tuple[Path, dict[str, Any]]:
        """The file that holds the member's test rows, and how it is read."""
        source = self.record.source if self.record else None
        if not (source and Path(source.path).exists()):
            lost = (
                f"{source.path} is no longer there" if source else f"the run names no file of {self.member}"
            )
            raise InputError(
                f"{lost}, so give a labelled file. If that is the member's whole data, the rows that the "
                "models learnt from are left out"
            )
        return Path(source.path), source.model_dump(exclude={"path"}, exclude_none=True)


@torch_runtime.reporting_memory()
def find(
    holding: Holding,
    data: Any,
    baseline: str | Mapping[str, str] | None,
    by: Sequence[str],
    period: str | None,
    factory: Factory | None,
    folder: Path,
    options: Mapping[str, Any],
) -> Findings:
    state, record, card = holding.state, holding.record, read_card(holding.models[FINAL])
    options = {key: value for key, value in options.items() if value is not None}
    if data is None:
        data, remembered = holding.own_rows()
        options = remembered | options
    titles = {"": baseline} if isinstance(baseline, str) else dict(baseline or {})
    titles = titles or (record.baseline_columns if record else {})
    rows = read_labelled(
        card, state.terms.task, data, holding.own, [*titles.values()], folder=folder, **options
    )
    columns = {*rows.table.titles, *map(fold, rows.table.own_titles.values())}
    has_baseline = baseline or (titles and columns >= {*map(fold, titles.values())})
    selected = _select(holding, rows, data, options)
    stated = rows.baseline(titles) if has_baseline else None
    chosen = _with_baseline(rows, selected.rows, stated)

    schema, seed = rows.schema, derive_seed(state.terms.seed, "bootstrap", "test", holding.member)
    paths = {**holding.models, **({FINAL: holding.home / files.TESTED} if selected.is_before_latest else {})}
    factory = Plugins(Path.cwd()).find(factory) if isinstance(factory, str) else factory
    networks = {name: open_model(path, factory, folder)[0] for name, path in paths.items()}
    loss = Loss.of(
        state.terms.model_copy(update={"task": rows.task}), schema, Plugins(folder), torch_runtime.CPU
    )
    targets, kind, models = rows.targets(chosen), KINDS[schema.kind], {}
    metrics = [name for name in kind.metrics if name not in kind.undefined_metrics(schema)]
    for name, network in networks.items():
        outputs, decision = outputs_for(network, rows.inputs(chosen)), read_card(paths[name]).decision
        if broken := (~outputs.isfinite()).any(dim=1).nonzero().flatten().tolist():
            raise InputError(
                f"{rows.table.place(chosen[broken[0]])}: the {name} gives no finite output; check its values"
            )
        predictions = replace(
            loss.predictions(outputs, targets, schema), thresholds=decision.thresholds if decision else None
        )
        models[name] = _scored(outputs, predictions, schema, metrics)
    known = record.baseline if record and stated and titles == record.baseline_columns else None
    today = known
    if stated:
        stated, aim = of_rows(stated, chosen), card.decision.aim if card.decision else None
        today = (
            known
            if known and known.reads(stated, schema)
            else BaselineModel.fit(stated, targets, loss, schema, aim)
        )
        predictions = today.predict(stated, targets, loss, schema)
        models[BASELINE] = _scored(
            today.outputs(stated, schema), predictions, schema, today.defined_among(metrics)
        )

    comparison = Comparison.of(models, loss.kind, seed, rows.units[chosen])
    subject = Subject(
        state=state,
        member=holding.member,
        time=datetime.now(UTC),
        model_files={name: files.sha256(path.read_bytes()) for name, path in paths.items()},
        source=rows.table.origin,
        source_digest=_digest_of(data),
        selection=replace(selected, rows=chosen),
        unlabelled=rows.unlabelled,
        without_baseline=len(selected.rows) - len(chosen),
        has_record=record is not None,
        has_learnt_latest=bool(record and LEARNT_LATER in record.uses and not selected.is_before_latest),
        is_own_model=OWN in models
        and np.allclose(models[OWN].predictions.outputs, comparison.final.predictions.outputs),
        lacks_weights=bool(state.terms.task.weight and not rows.task.weight),
        private_columns=[
            rows.title_of(each.name) for each in schema.features[len(card.shared_schema.features) :]
        ],
        baseline_columns=[*titles.values()],
        baseline=today,
        is_baseline_fitted_here=today is not known,
        widening=comparison.widening,
        has_enough_rows=comparison.has_enough_rows,
    )
    ranked = importance.importances(networks[FINAL], loss, rows, chosen, seed)
    dated = rows.period(period) if period else rows.roles.time
    taken = [*titles.values(), *([dated.name] if dated else [])]
    grouping = [rows.other_column(title, "a subgroup") for title in by] or subgroups.usual_columns(
        rows, chosen, [each.column for each in ranked], taken
    )
    by_value = {rows.title_of(column.name): subgroups.by_value(column, chosen) for column in grouping}
    by_period = {rows.title_of(dated.name): subgroups.by_period(dated, chosen)} if dated else {}
    shown = _commonest_outcomes(comparison)
    return Findings(
        subject,
        *comparison.scores_and_gaps(),
        outcomes=[_of_outcome(comparison, index, len(shown)) for index in shown],
        outcomes_left_out=len(comparison.final.outcomes) - len(shown),
        importance=ranked,
        subgroups=subgroups.compare(comparison, headline(schema), by_value),
        periods=subgroups.compare(comparison, headline(schema), by_period),
        drift=drift.drifts(rows, chosen, [comparison.final.outcomes[index] for index in shown], record),
    )


def _select(holding: Holding, rows: LabelledRows, data: Any, options: Mapping[str, Any]) -> Selection:
    if record := holding.record:
        return selection.by_record(rows.identity, record, sold_rows.sold_before(holding.member, holding.home))
    how = {key: options.get(key) for key in ("encoding", "delimiter", "decimal", "dates", "sheet")}
    own = holding.own.model_dump(include={"rename", "missing", "decimal", "dates"})
    config = MemberConfig(data=as_source(data, options.get("query")), **how | own)
    return selection.by_fingerprint(holding.state, holding.member, config, len(rows.table))


def _with_baseline(rows: LabelledRows, chosen: NDArray[Any], stated: Stated | None) -> NDArray[Any]:
    """Models are compared on the same rows, so one that the baseline lacks is left out for all."""
    kept = chosen[is_filled(stated)[chosen]] if stated else chosen
    if len(kept) < 2:
        raise InputError(f"{rows.table.origin}: the baseline is empty. Fill it in, or remove its column.")
    return np.asarray(kept)


def _scored(outputs: Tensor, predictions: Predictions, schema: Schema, metrics: Sequence[str]) -> Scored:
    return Scored(predictions, evidence_for(schema).outcomes(outputs, predictions, schema), metrics)


def _commonest_outcomes(comparison: Comparison) -> list[int]:
    outcomes = comparison.final.outcomes
    known = [index for index, each in enumerate(outcomes) if np.count_nonzero(each.weights) > 1]
    return sorted(sorted(known, key=lambda i: -np.count_nonzero(outcomes[i].observed))[:_MOST_OUTCOMES])


def _of_outcome(comparison: Comparison, index: int, count: int) -> OutcomeFindings:
    by_model = {name: model.outcomes[index] for name, model in comparison.models.items()}
    final, shares = by_model[FINAL], np.arange(101) / 100
    found = {
        n: trade_offs.found_by(o, shares).tolist() for n, o in by_model.items() if trade_offs.has_total(final)
    }
    bands = calibration.bands(final, count, comparison.widening)
    cases = int(np.count_nonzero(final.observed * final.weights))
    return OutcomeFindings(final.title, final.is_chance, cases, bands, trade_offs.trade_offs(by_model), found)


def _digest_of(data: Any) -> str | None:
    """The SHA-256 of a source that is one file."""
    with suppress(OSError):
        if isinstance(data, str | os.PathLike) and Path(data).is_file():
            with Path(data).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None
