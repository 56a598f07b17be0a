"""Who may use the console, and what a browser may do with its pages."""

import base64
import hashlib
import hmac
import re

from aiohttp import web

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
"""Every response has these. A page replaces the policy with one of the two below."""

_FOR_EVERY_PAGE = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; img-src data:"
DOCUMENT_POLICY = f"{_FOR_EVERY_PAGE}; form-action 'none'; style-src 'unsafe-inline'"
"""The policy of a statement or an invoice, which holds its own styles and can do nothing else."""

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
"""Any port will do, since a tunnel may have its own."""


def page_policy(style: str, script: str) -> str:
    """The policy of the console's own pages, under which only this stylesheet and this script apply."""
    return (
        f"{_FOR_EVERY_PAGE}; form-action 'self'; connect-src 'self'; "
        f"style-src {_source(style)}; script-src {_source(script)}"
    )


def require_member(request: web.Request, secret: str) -> None:
    """Refuse a request that lacks the secret, uses another host name, or comes from another site's page."""
    if not _LOOPBACK.fullmatch(request.headers.get("Host", "")):
        raise web.HTTPForbidden(text="This console answers only at 127.0.0.1 or localhost.")
    if _is_from_elsewhere(request):
        raise web.HTTPForbidden(text="This console answers only its own pages.")
    stated = request.raw_path.removeprefix("/").partition("/")[0]
    if not hmac.compare_digest(stated.encode(errors="replace"), secret.encode()):
        raise web.HTTPNotFound(text="There is nothing here. `alphatune member console` gives the address.")


def _is_from_elsewhere(request: web.Request) -> bool:
    """A link from anywhere may open a page, as one in an email does. Only our pages may do more."""
    origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
    # Under our referrer policy a browser sends a form with the origin "null".
    if origin not in (None, f"http://{request.headers['Host']}") and (origin, site) != (
        "null",
        "same-origin",
    ):
        return True
    opens_page = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    return site not in (None, "none", "same-origin") and not opens_page


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
