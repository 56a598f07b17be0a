"""What the member has at the end: its documents, its models and the records, and the files that hold them."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from alphatune.console import progress
from alphatune.console.drawing import Page, message
from alphatune.console.standing import Standing
from alphatune.errors import AlphatuneError, InputError
from alphatune.records import files, verification
from alphatune.records.state import LedgerState
from alphatune.records.store import read_state
from alphatune.report import models
from alphatune.report.advice import advice
from alphatune.report.models import FINAL, FREE, OWN
from alphatune.report.notation import amount
from alphatune.report.tables import Cell, Table
from alphatune.report.view import MarketView
from alphatune.serving.stored_models import model_path
from alphatune.tasks import KINDS

_EVALUATION = "evaluation.html"
_RECORDS = {
    files.INVOICE_LINES: "The lines of your invoices, for a spreadsheet or an accounting system",
    files.PAYMENTS: "What every member pays or receives",
    files.LEDGER: "The signed record of the market, which every member holds",
    files.SENT: "The log of every answer that left this machine",
}
_MEANINGS = {
    OWN: "It was trained on your rows alone.",
    FREE: "Every member gets it for nothing.",
    FINAL: "It is what your licence brings, made to suit your rows.",
}


@dataclass(frozen=True)
class Download:
    title: str
    meaning: str
    file: str
    problem: str = ""


def page(standing: Standing) -> Page:
    if standing.state.phase:
        ahead = "Your statement, invoices, evaluation and models will be here once the market has settled."
        if standing.has_withdrawn or standing.name in standing.state.withdrawn:
            ahead = (
                "You have left the market, so you will have no invoice and no final model. Your own model "
                "and the free sample, if you got that far, stay in your node's directory."
            )
        return Page("message", {"heading": "There are no results yet", "text": ahead}, "results")
    state, name, documents = read_state(standing.out), standing.name, _documents(standing.out)
    view = MarketView(state) if state.settled else None
    own = view.scores.get(name) if view and state.is_latest else None
    values = {
        "news": progress.news(standing),
        "fault": _fault(standing.out),
        "documents": documents,
        "invoices": view and _invoices(view, name, documents),
        "verdict": own and KINDS[state.agreed.data_schema.kind].has_evidence and own.title,
        "advice": own and advice(own, name),
        "models": [
            _download(standing, state, title, stored) for title, stored in _models(state, name).items()
        ],
        "records": {file: meaning for file, meaning in _RECORDS.items() if file in documents},
    }
    return Page("results", values)


def offered_file(standing: Standing, name: str) -> Path | None:
    """The name is only looked up among the files that are offered, and never becomes a path."""
    if standing.state.phase or not name.endswith(".safetensors"):
        return _documents(standing.out).get(name)
    state = read_state(standing.out)
    stored = {_file_of(title): stored for title, stored in _models(state, standing.name).items()}.get(name)
    return model_path(standing.out, state, stored, standing.name) if stored else None


def evaluation(standing: Standing) -> str | Page:
    """The page that was saved for the console, or else one on the member's test rows, which is slow."""
    if saved := _documents(standing.out).get(_EVALUATION):
        return saved.read_text("utf-8")
    from alphatune.api.evaluation import evaluate  # It imports torch, which no other page needs.

    try:
        return evaluate(standing.out, member=standing.name).html()
    except InputError as error:
        remedy = (
            "Ask whoever runs your node to write it with “alphatune evaluate”, as "
            f"{standing.out / _EVALUATION}."
        )
        return message("The evaluation needs more than the console has", f"{remedy} The cause: {error}", 409)


def _documents(out: Path) -> dict[str, Path]:
    """A link is not followed, since it could lead to any file."""
    named = [out / name for name in (files.PREVIEW, files.STATEMENT, _EVALUATION, *_RECORDS)]
    paths = [*named, *(out / files.INVOICES).glob("*.html")]
    return {
        path.relative_to(out).as_posix(): path
        for path in paths
        if path.is_file() and path.resolve() == out.resolve() / path.relative_to(out)
    }


def _fault(out: Path) -> str:
    try:
        verification.verify(out)
    except AlphatuneError as error:
        return str(error)
    return ""


def _invoices(view: MarketView, name: str, documents: dict[str, Path]) -> Table | None:
    rows = []
    for due in view.dues.get(name, []):
        file, is_payer = f"{files.INVOICES}/{due.reference}.html", due.payer == name
        rows.append(
            (
                Cell(due.reference, link=f"files/{file}" * (file in documents)),
                f"You pay {due.payee}" if is_payer else f"{due.payer} pays you",
                Cell(
                    f"{amount(due.amount)} {view.summary.currency}", style="pays" if is_payer else "receives"
                ),
            )
        )
    return Table("invoices", ("invoice", "who pays", "amount"), rows, words=("who pays",)) if rows else None


def _models(state: LedgerState, name: str) -> dict[str, str]:
    """By its name on the pages, each stored model. A licensed member's free sample is the shared file."""
    if not (assessment := state.assessments.get(name) or state.previews.get(name)):
        return {}
    shown = models.shown(assessment.scores if state.settled else ("solo", "fedavg"))
    return {title: "fedavg" if stored == "unpaid" else stored for title, stored in shown.items()}


def _download(standing: Standing, state: LedgerState, title: str, stored: str) -> Download:
    meaning = _MEANINGS[title]
    if title == FREE and stored == "fedavg" and standing.terms.personal.enabled:
        meaning += " This file is from before it was fitted to your rows."
    with suppress(AlphatuneError):
        model_path(standing.out, state, stored, standing.name)
        return Download(title, meaning, _file_of(title))
    return Download(title, meaning, "", "Its file has not arrived, or is missing or damaged.")


def _file_of(title: str) -> str:
    return f"{title.replace(' ', '-')}.safetensors"
