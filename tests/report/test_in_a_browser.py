import re

import pytest

from alphatune.records.files import slug
from alphatune.report import pages
from alphatune.report.view import MarketView
from tests.report import browser
from tests.report.reading import ODD_NAMES, crowd

pytestmark = pytest.mark.skipif(not browser.CHROMIUM, reason="neither Chromium nor Chrome is installed")

MARKS = {
    "#benefit": "td",
    "#flow": ".ribbon",
    "#intervals": ".mark",
    "#steering": "polyline",
    "#learning": "polyline",
    "#cost": ".bar span",
}
LONG_NAMES = [f"St Mary's University Hospital, Campus {number}" for number in range(10, 30)]

OFF_SCREEN = """[...document.querySelectorAll('h1, pre, .verdict, .party, [data-label]')]
    .filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.innerText)"""
CUT_SHORT = """[...document.querySelectorAll('tbody th, .party, [data-label]')]
    .filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)"""
BROKEN = """[...document.querySelectorAll('th.bid, [data-label="role"], .better, .worse')].filter(e => {
    const range = document.createRange();
    range.selectNodeContents(e);
    return e.matches('th, td') && range.getBoundingClientRect().height > 30;
}).map(e => e.innerText)"""
CONTRAST = """(() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const light = colour => [.2126, .7152, .0722]
        .reduce((sum, weight, i) => sum + weight * ((channels(colour)[i] / 255 + .055) / 1.055) ** 2.4, 0);
    const behind = e => (colour => channels(colour)[3] === 0 ? behind(e.parentElement) : colour)
        (getComputedStyle(e).backgroundColor);
    const ratios = [...document.querySelectorAll('main :not(svg, svg *)')]
        .filter(e => [...e.childNodes].some(node => node.nodeType === 3 && node.data.trim()))
        .map(e => (light(getComputedStyle(e).color) + .05) / (light(behind(e)) + .05));
    return [light(behind(document.body)), Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)))];
})()"""
"""The page's luminance, and the least contrast of any text with its background, as WCAG defines them."""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser.launch(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def drawn(tab, selector):
    """How many such elements take up room on the page."""
    boxes = f"[...document.querySelectorAll('{selector}')].map(e => e.getBoundingClientRect())"
    return tab.evaluate(f"{boxes}.filter(box => box.width > 0).length")


@pytest.mark.parametrize(
    ("run", "more"), [("free", {}), ("paper", {"#bracket": ".bar span", "#fedex": "polyline"})]
)
@pytest.mark.parametrize("media", ["screen", "print"])
def test_the_report_draws_its_figures_and_no_others(run, more, media, request, tab):
    tab.open(request.getfixturevalue(run).directory / "report.html", media=media)
    for figure, mark in (MARKS | more).items():
        assert drawn(tab, f"{figure} {mark}") >= 2, figure
    assert drawn(tab, "#benefit td") == 4 * 4 and drawn(tab, "#intervals tbody .mark") % (4 * 3) == 0
    assert drawn(tab, "#bracket, #fedex") == len(more)


def test_no_page_complains_or_asks_for_anything_but_itself(tab, paper, odd, swept):
    previews = sorted((odd.directory / "previews").iterdir())
    reports = [result.directory / "report.html" for result in (paper, odd)]
    statements = [min((result.directory / "statements").iterdir()) for result in (paper, odd)]
    for page in (*reports, *statements, previews[0], swept[0] / "sweep.html"):
        tab.open(page)
        assert tab.complaints == [] and len(tab.requests) == 1, page
        assert tab.evaluate("document.scripts.length") == 0


def test_the_browser_would_notice_a_request_or_a_broken_figure(tab, tmp_path):
    (page := tmp_path / "page.html").write_text('<img src="missing.png"><svg><circle r="nan"/></svg>')
    tab.open(page)
    assert tab.requests == [page.as_uri(), (tmp_path / "missing.png").as_uri()]
    assert "nan" in str(tab.complaints)


def test_odd_names_are_shown_as_written(tab, odd):
    tab.open(odd.directory / "report.html")
    cells = "[...document.querySelectorAll('#payouts tbody th')].map(cell => cell.innerText)"
    assert tab.evaluate(cells) == sorted(ODD_NAMES)
    for name in ODD_NAMES:
        tab.open(odd.directory / "statements" / f"{slug(name)}.html")
        assert tab.evaluate("document.title") == f"Statement for {name}"
        assert tab.evaluate("document.querySelector('h1').innerText").startswith(name)


@pytest.fixture(scope="module")
def every_kind(sold, paper, swept, tmp_path_factory):
    """Each kind of page, for a small market and for 20 members with long names and amounts of millions."""
    view, folder = MarketView(crowd(sold, LONG_NAMES)), tmp_path_factory.mktemp("crowd")
    drawn = [pages.report(view), pages.shared_report(view)]
    drawn += [pages.statement(view, LONG_NAMES[0]), pages.preview(view, LONG_NAMES[1])]
    drawn += [pages.invoice(view, view.debts[0]), pages.term_sheet(view.terms)]
    for index, page in enumerate(drawn):
        (folder / f"{index}.html").write_text(page, encoding="utf-8")
    small = [sold.directory / "report.html", paper.directory / "statements/a.html", swept[0] / "sweep.html"]
    return [*sorted(folder.iterdir()), *small]


@pytest.mark.parametrize(
    ("width", "media", "scheme"),
    [
        (390, "screen", "light"),
        (390, "screen", "dark"),
        (1280, "screen", "light"),
        (1280, "screen", "dark"),
        (680, "print", "dark"),
    ],
)
def test_amounts_and_verdicts_are_on_screen_and_legible(width, media, scheme, tab, every_kind):
    for page in every_kind:
        tab.open(page, width, media, scheme)
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, page
        assert [tab.evaluate(faults) for faults in (OFF_SCREEN, CUT_SHORT, BROKEN)] == [[], [], []], page
        paper, least_contrast = tab.evaluate(CONTRAST)
        assert (paper < 0.1) == ((media, scheme) == ("screen", "dark")) and least_contrast >= 4.5, page


def test_a_statements_first_screen_on_a_phone_has_the_amount_and_the_verdict(tab, every_kind):
    tab.open(every_kind[2], 390)
    assert tab.evaluate("document.querySelector('.verdict').getBoundingClientRect().bottom") < 800
    assert re.search(r"pays [\d.]+ USD", tab.evaluate("document.querySelector('h1').innerText"))


def test_each_of_twenty_members_has_its_chief_helpers_named_in_text(tab, every_kind):
    tab.open(every_kind[1], 390)
    cells = """[...document.querySelectorAll('[data-label="helped most by"]')].map(cell => cell.innerText)"""
    helpers = [cell.split("\n") for cell in tab.evaluate(cells)]
    assert len(helpers) == 20 and all(len(three) == 3 and set(three) <= set(LONG_NAMES) for three in helpers)


def test_the_charts_of_twenty_members_fit_a_phone_and_no_ribbons_cross(tab, every_kind):
    tab.open(every_kind[0], 390)
    scrolling = (
        "[...document.querySelectorAll('.wide')].filter(e => e.scrollWidth > e.clientWidth + 1).length"
    )
    assert tab.evaluate(scrolling) == 0 and drawn(tab, "#benefit td") == 20 * 20
    assert LONG_NAMES[-1] in tab.evaluate("document.querySelector('#benefit').innerText")
    assert drawn(tab, "#flow .ribbon") == drawn(tab, "#flow .party") and drawn(tab, "#steering .chart") == 1


def test_a_small_markets_matrix_and_bracket_fit_a_phone(tab, paper):
    tab.open(paper.directory / "report.html", 390)
    tables = "[...document.querySelectorAll('.matrix, #bracket table')]"
    edges = f"{tables}.map(table => table.getBoundingClientRect().right)"
    assert [edge <= 390 for edge in tab.evaluate(edges)] == [True, True]
