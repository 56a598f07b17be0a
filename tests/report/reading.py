"""Reading a page as a person would, and ledger states with figures of a test's own choosing."""

import re
from copy import deepcopy
from decimal import Decimal
from html.parser import HTMLParser

import numpy as np

from alphatune.consortium.client import Bookmark, excerpt
from alphatune.protocol.messages import Assessment, Personal
from alphatune.records import clearing
from alphatune.records.reader import LedgerReader
from alphatune.records.state import Appraisal
from alphatune.report import pages
from alphatune.report.view import MarketView
from alphatune.terms.offer import Offer
from tests.markets import ledger_state

ODD_NAMES = ["<b>x</b>", "=1+1", "../up", "[red]a", "Zürich 医院"]

_TOTALS = {"Spent", "Earned", "The pot", "Above the price"}
_INLINE = {"a", "b", "bdi", "code", "small", "span", "strong", "time"}


class Page(HTMLParser):
    """`text` is what is shown. Tables are found by their id."""

    def __init__(self, source):
        super().__init__()
        self.html = source if isinstance(source, str) else source.read_text(encoding="utf-8")
        self.text, self.flags, self.ids, self._grids = "", [], set(), {}
        self._grid, self._cell = [], None
        self.feed(re.sub(r"<style>.*?</style>", "", self.html, flags=re.DOTALL))
        self.text = " ".join(self.text.split())

    def rows(self, table):
        return self._grids[table]

    def column(self, table, title):
        """The column's cells by each row's first cell, without the total."""
        header, *rows = self.rows(table)
        return {row[0]: row[header.index(title)] for row in rows if row[0] not in _TOTALS}

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids |= {attributes.get("id")} - {None}
        self.flags += filter(None, [attributes.get("data-flag")])
        self.text += "" if tag in _INLINE else " "
        if tag == "table":
            self._grid = self._grids[attributes.get("id")] = []
        elif tag == "tr":
            self._grid.append([])
        elif tag in ("th", "td"):
            self._cell = len(self.text)

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self._grid[-1].append(" ".join(self.text[self._cell :].split()))

    def handle_data(self, data):
        self.text += data


def money(cell):
    return Decimal(cell.split()[0])


def rewritten(
    result,
    benefit=None,
    error=0.01,
    bids=None,
    losses=None,
    *,
    asks=None,
    limits=None,
    withdrawn=(),
    names=None,
):
    """A run's state with another benefit matrix, bids in cents, asks, members, or test losses by member."""
    changed = ledger_state(result)
    if names:
        _rename(changed, names)
    if asks is not None:
        changed.recorded.terms = changed.terms.model_copy(
            update={"asks": {name: f"{Decimal(ask):.2f}" for name, ask in asks.items()}}
        )
    terms = changed.terms
    if benefit:
        errors = [[error] * len(benefit)] * len(benefit)
        changed.recorded.appraisal = Appraisal({1: benefit}, {1: errors}, range(1, 2))
    if bids:
        changed.bids = dict(zip(terms.members, bids, strict=True))
    changed.offers = {name: Offer(bid="0.00", limit=limit) for name, limit in (limits or {}).items()}
    changed.withdrawn = withdrawn
    offers = clearing.offers_in(changed)
    changed.recorded.cleared = clearing.as_entry(terms, clearing.settle("rule", terms.rules.rule, offers))
    for name in terms.members:
        if name in withdrawn:
            del changed.assessments[name]
        elif name not in changed.cleared.took_part:
            changed.assessments[name].scores.pop("delivered", None)
    if not changed.cleared.took_part:
        changed.tuning_rounds = []
    for name, (solo, fedavg, delivered) in (losses or {}).items():
        fine_tuned = {"unpaid": fedavg, "personal": delivered} if terms.personal.enabled else {}
        changed.assessments[name] = assessment(solo=solo, fedavg=fedavg, delivered=delivered, **fine_tuned)
    return changed


def _rename(state, names):
    """Make every one of `names` a copy of member `a`."""

    def copies(table):
        return {name: deepcopy(table["a"]) for name in names}

    state.recorded.terms = state.terms.model_copy(update={"members": tuple(names)})
    state.recorded.agreed = state.agreed.model_copy(update={"rows": copies(state.agreed.rows)})
    state.previews, state.assessments = copies(state.previews), copies(state.assessments)
    state.appraisal_rounds = [r.model_copy(update={"lengths": {}}) for r in state.appraisal_rounds]
    equal = dict.fromkeys(names, 1 / len(names))
    state.tuning_rounds = [
        r.model_copy(update={"influence": equal, "weights": equal}) for r in state.tuning_rounds
    ]


def crowd(result, names):
    """A market of these members, of whom the first three bid and every other one asks a price."""
    rng, n = np.random.default_rng(0), len(names)
    asks = (
        {name: f"{index}.00" for index, name in enumerate(names) if index % 2}
        if any(result.asks.values())
        else {}
    )
    bids = [987_654_321] * 3 + [0] * (n - 3)
    return rewritten(result, rng.normal(0.1, 0.1, (n, n)).tolist(), bids=bids, asks=asks, names=names)


def assessment(**losses):
    """Every gap has a standard error of 0.01, and accuracy tells no model from another."""
    errors = {model: {"loss": 0.01, "accuracy": 0.01} for model in losses}
    scores = {model: {"loss": loss, "accuracy": 0.5} for model, loss in losses.items()}
    personal = (
        Personal(origin="delivered", file="0" * 64, gap_errors=errors) if "personal" in losses else None
    )
    return Assessment(scores=scores, errors=errors, gap_errors=errors, personal=personal)


def own_copy(result, name, lines=10**6):
    """The state that a deployed member would hold: every line, and only its own scores."""
    own, copy = LedgerReader(), excerpt(result.directory, name, Bookmark(), lines)
    own.read(copy.lines.encode().splitlines(keepends=True), copy.openings.encode().splitlines(keepends=True))
    return own.state


def statement(state, name):
    return Page(pages.statement(MarketView(state), name))


def preview(state, name):
    return Page(pages.preview(MarketView(state), name))


def report(state):
    return Page(pages.report(MarketView(state)))
