"""Turning a page of the console into HTML, with the templates and the stylesheet of the other pages."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files as resources

from aiohttp import web
from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup

from alphatune.console import access, progress
from alphatune.console.standing import Standing
from alphatune.mechanism import money
from alphatune.records import files
from alphatune.report import pages

_TABS = {
    "./": "Overview",
    "offer": "Your offer",
    "terms": "Terms",
    "data": "Your data",
    "sent": "What has left",
    "results": "Results",
}


@dataclass(frozen=True)
class Page:
    template: str
    values: Mapping[str, object]
    tab: str = ""
    """The link of its tab, if that is not the template's name."""
    status: int = 200


def message(heading: str, text: str, status: int = 200) -> Page:
    return Page("message", {"heading": heading, "text": text}, status=status)


@money.exactly()
def respond(page: Page, standing: Standing | None = None, pulse: str = "") -> web.Response:
    """A page without a standing has no tabs, and one without a pulse does not keep itself up to date."""
    style, script = _assets()
    html = (
        _environment()
        .get_template(f"{page.template}.html")
        .render(
            page.values,
            standing=standing,
            alerts=progress.alerts(standing) if standing else [],
            currency=standing and standing.terms.rules.currency,
            tab=page.tab or page.template,
            pulse=pulse,
            style=Markup(style),
            script=Markup(script),
            TABS=_TABS,
        )
    )
    return _html(html, access.page_policy(style, script), page.status)


def document(html: str) -> web.Response:
    """The response for a page that also stands alone, such as a statement."""
    return _html(html, access.DOCUMENT_POLICY)


def pulse_of(standing: Standing) -> str:
    """A value that changes whenever a page might."""
    out, log = standing.out, standing.out / files.SENT
    names = sorted(path.name for path in out.iterdir() if not path.name.startswith("."))
    node = standing.is_running, standing.bulletin, standing.node.messages, standing.node.stopped_by
    shown = standing.state.head, standing.stage, node, names, log.exists() and log.stat().st_size
    return files.sha256(repr(shown).encode())[:16]


def _html(html: str, policy: str, status: int = 200) -> web.Response:
    headers = {"Content-Security-Policy": policy}
    return web.Response(text=html, status=status, content_type="text/html", headers=headers)


@cache
def _assets() -> tuple[str, str]:
    """The stylesheet and the script, which each page holds so that it loads nothing."""
    shared, own = (resources(f"alphatune.{package}") / "templates" for package in ("report", "console"))
    sheets = (sheet.read_text("utf-8") for sheet in (shared / "style.css", own / "console.css"))
    return "".join(sheets), (own / "console.js").read_text("utf-8")


@cache
def _environment() -> Environment:
    loaders = [PackageLoader("alphatune.console"), PackageLoader("alphatune.report")]
    return pages.environment().overlay(loader=ChoiceLoader(loaders))
