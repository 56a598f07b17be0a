"""The console's routes. Requests are answered one at a time, each from a fresh look at the directory."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

from alphatune.console import access, drawing, offering, own_data, progress, results
from alphatune.console.address import Address
from alphatune.console.drawing import Page
from alphatune.console.standing import Follower, Standing
from alphatune.errors import AlphatuneError
from alphatune.mechanism import money
from alphatune.report import pages, term_sheet

View = Callable[[Standing, Mapping[str, str]], Page]

_MOST_POSTED_BYTES = 4096


class Site:
    def __init__(self, out: Path, address: Address) -> None:
        self.address, self.last_visit = address, time.monotonic()
        self.may_close = False
        """Whether the console is all that its process still does."""
        self.is_closed = False
        self._out, self._follower = out, Follower(out)

    def application(self) -> web.Application:
        shown: dict[str, View] = {
            "": self._overview,
            "offer": offering.try_offer,
            "confirm": offering.review,
            "withdraw": offering.review_withdrawal,
            "terms": lambda standing, _: Page("terms", {"in_short": term_sheet.in_short(standing.terms)}),
            "data": lambda standing, _: Page("data", {"check": own_data.check(standing)}),
            "sent": lambda standing, _: Page("sent", {"sent": own_data.sent(standing)}),
            "results": lambda standing, _: results.page(standing),
        }
        posted: dict[str, View] = {"confirm": offering.confirm, "withdraw": offering.withdraw}
        app = web.Application(middlewares=[self._guard], client_max_size=_MOST_POSTED_BYTES)
        app.on_response_prepare.append(_add_headers)
        app.add_routes(
            [
                *(web.get(f"/{{secret}}/{path}", partial(self._show, view)) for path, view in shown.items()),
                *(
                    web.post(f"/{{secret}}/{path}", partial(self._show, view))
                    for path, view in posted.items()
                ),
                web.get("/{secret}", self._add_slash),
                web.get("/{secret}/pulse", self._pulse),
                web.get("/{secret}/term-sheet", self._term_sheet),
                web.get("/{secret}/evaluation", self._evaluation),
                web.get("/{secret}/files/{name:.+}", self._file),
                web.post("/{secret}/close", self._close),
            ]
        )
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        access.require_member(request, self.address.secret)
        self.last_visit = time.monotonic()
        try:
            if not self.address.is_used:
                self.address = self.address.model_copy(update={"is_used": True})
                self.address.write(self._out)
            with money.exactly():
                return await handler(request)
        except web.HTTPException:
            raise
        except (AlphatuneError, OSError) as error:
            return drawing.respond(drawing.message("This page cannot be shown", str(error), 500))
        except Exception:
            logging.getLogger("alphatune").exception("A page of the console cannot be drawn")
            where = "The cause is in the output of the command that serves the console."
            return drawing.respond(drawing.message("This page cannot be shown", where, 500))

    async def _show(self, view: View, request: web.Request) -> web.Response:
        """The amounts come only from the address, which is what the page before it showed."""
        shown = str((await request.post()).get("shown", ""))
        standing = self._follower.standing()
        page = view(standing, {**request.query, "shown": shown})
        return drawing.respond(page, standing, self._pulse_of(standing))

    def _overview(self, standing: Standing, fields: Mapping[str, str]) -> Page:
        values = {
            "news": progress.news(standing),
            "steps": progress.steps(standing),
            "members": progress.members(standing),
            "may_close": self.may_close,
        }
        return Page("overview", values, "./")

    def _pulse_of(self, standing: Standing) -> str:
        return f"{drawing.pulse_of(standing)}{self.may_close:d}"

    async def _pulse(self, request: web.Request) -> web.Response:
        return web.Response(text=self._pulse_of(self._follower.standing()))

    async def _add_slash(self, request: web.Request) -> web.Response:
        raise web.HTTPSeeOther(f"{self.address.secret}/")

    async def _term_sheet(self, request: web.Request) -> web.Response:
        return drawing.document(pages.term_sheet(self._follower.standing().terms))

    async def _evaluation(self, request: web.Request) -> web.Response:
        drawn = await asyncio.to_thread(results.evaluation, standing := self._follower.standing())
        return drawing.respond(drawn, standing) if isinstance(drawn, Page) else drawing.document(drawn)

    async def _file(self, request: web.Request) -> web.StreamResponse:
        if not (path := results.offered_file(self._follower.standing(), request.match_info["name"])):
            raise web.HTTPNotFound(text="The console has no such file.")
        if path.suffix == ".html":
            return drawing.document(path.read_text("utf-8"))
        saved_as = quote(Path(request.match_info["name"]).name)
        headers = {
            "Content-Type": "application/octet-stream",
            "Content-Disposition": f"attachment; filename={saved_as}",
        }
        return web.FileResponse(path, headers=headers)

    async def _close(self, request: web.Request) -> web.Response:
        if not self.may_close:
            raise web.HTTPSeeOther("./")
        self.is_closed = True
        again = "To open it again, run “alphatune member console” with your node's --out."
        return drawing.respond(drawing.message("The console is closed", again))


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in access.HEADERS.items():
        response.headers.setdefault(name, value)
