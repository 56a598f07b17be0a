"""Reading a page as a person would, and books with figures of a test's own choosing."""

import re
from decimal import Decimal
from html.parser import HTMLParser
from itertools import dropwhile

from alphatune.protocol.messages import Assessment
from alphatune.records import clearing
from alphatune.records.benefit import Appraisal
from alphatune.records.summary import summarise
from alphatune.report import pages
from tests.markets import ledger_state

ODD_NAMES = ["<b>x</b>", "=1+1", "../up", "[red]a", "Zürich 医院"]

_INLINE = {"a", "b", "bdi", "code", "small", "span", "strong"}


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
        """By each row's first cell, without the total."""
        header, *rows = dropwhile(lambda row: title not in row, self.rows(table))
        return {row[0]: row[header.index(title)] for row in rows if len(row) == len(header)}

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


def rewritten(result, benefit=None, error=0.01, bids=None, losses=None):
    """A run's state with another benefit matrix, other bids in cents, or other test losses by member."""
    changed = ledger_state(result)
    terms = changed.terms
    if benefit:
        errors = [[error] * len(benefit)] * len(benefit)
        changed.recorded.appraisal = Appraisal({1: benefit}, {1: errors}, range(1, 2))
    if bids:
        changed.bids = dict(zip(terms.members, bids, strict=True))
    offers = clearing.offers(terms, changed.appraisal, changed.bids)
    changed.recorded.cleared = clearing.as_entry(terms, terms.rules.rule.settle(offers))
    for name, (solo, fedavg, delivered) in (losses or {}).items():
        changed.assessments[name] = assessment(solo=solo, fedavg=fedavg, delivered=delivered)
    return changed


def assessment(**losses):
    """Every gap has a standard error of 0.01, and accuracy tells no model from another."""
    errors = {model: {"loss": 0.01, "accuracy": 0.01} for model in losses}
    scores = {model: {"loss": loss, "accuracy": 0.5} for model, loss in losses.items()}
    return Assessment(scores=scores, errors=errors, gap_errors=errors)


def statement(state, name):
    return Page(pages.statement(state, summarise(state), name))


def report(state):
    return Page(pages.report(state, summarise(state)))
