import pytest

from alphatune.records.files import slug
from tests.report import browser
from tests.report.reading import ODD_NAMES, rewritten, statement

pytestmark = pytest.mark.skipif(not browser.CHROMIUM, reason="neither Chromium nor Chrome is installed")

MARKS = {
    "#benefit": "td",
    "#flow": ".ribbon",
    "#intervals": ".mark",
    "#steering": "polyline",
    "#learning": "polyline",
    "#cost": ".bar span",
}


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser.launch(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def drawn(tab, selector):
    """How many such elements take up room on the page."""
    boxes = f"[...document.querySelectorAll('{selector}')].map(e => e.getBoundingClientRect())"
    return tab.evaluate(f"{boxes}.filter(box => box.width > 0).length")


@pytest.mark.parametrize(
    ("run", "more"), [("impartial", {}), ("paper", {"#bracket": ".bar span", "#fedex": "polyline"})]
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


@pytest.mark.parametrize(("width", "media"), [(400, "screen"), (680, "print")], ids=["phone", "A4"])
def test_nothing_runs_off_the_page(width, media, tab, paper, odd):
    for page in (paper.directory / "report.html", min((odd.directory / "statements").iterdir())):
        tab.open(page, width, media)
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, page


def test_a_statement_of_millions_prints_with_no_word_broken(tab, impartial, tmp_path):
    benefit = [[0.1 / 3] * 4, [0.1 / 7] * 4, [0.001 / 3] * 4, [0.001 / 7] * 4]
    page = statement(rewritten(impartial, benefit, 0.015, [987_654_321] * 4), "a")
    (path := tmp_path / "a.html").write_text(page.html, encoding="utf-8")
    tab.open(path, 680, "print")
    lines = """[...document.querySelectorAll('.standing')].map(cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length - cell.textContent.split(' ').length;
    })"""
    assert max(tab.evaluate(lines)) <= 0 and tab.evaluate("document.documentElement.scrollWidth") <= 680
